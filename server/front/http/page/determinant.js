/** Random matrices for the example plug-in, each followed from its ticket to its determinant. */

import { explain, pathOf, pause, send, succeeded } from "./api.js";
import { find, make, onSubmit, setText } from "./dom.js";
import { parseKeepingDigits } from "./format.js";

const LOOK_EVERY_MS = 250;
const MOST_ENDED_ROWS = 20;
/** A look that ends so may do better next time. */
const PASSING_CODES = [0, 429, 502, 503, 504];

const list = find("tickets", HTMLElement);
let pipelineName = "";

/** @param {number} size */
function randomMatrix(size) {
  const row = () => Array.from({ length: size }, () => Math.floor(Math.random() * 19) - 9);
  return Array.from({ length: size }, row);
}

function randomId() {
  return `page-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
}

/** @param {NonNullable<Ticket["result"]>} result */
function formatResult({ determinant, sign, log_abs: logarithm }) {
  if (determinant !== null) {
    return `determinant = ${determinant}`;
  }
  const decimalLogarithm = Number(logarithm) / Math.LN10;
  const exponent = Math.floor(decimalLogarithm);
  const mantissa = Number(sign) * 10 ** (decimalLogarithm - exponent);
  return `determinant ≈ ${mantissa.toFixed(6)}e${exponent}`;
}

/** @param {Ticket} ticket */
function formatTicket({ state, position, result, error }) {
  if (state === "queued") {
    return position === "0" ? "queued, next to run" : `queued, ${position} ahead`;
  }
  return result ? formatResult(result) : state + (error ? `: ${error}` : "");
}

class Job {
  /** @param {number} size */
  constructor(size) {
    const name = `${size} × ${size}`;
    this.size = size;
    this.path = pathOf(pipelineName, randomId());
    this.isSubmitted = false;
    this.wantsCancel = false;
    this.hasEnded = false;
    this.bar = make("progress", { value: "0", max: "2", "aria-label": `Progress of ${name}` });
    this.state = make("span", { role: "status" }, "sending");
    this.button = make("button", { class: "quiet", "aria-label": `Cancel ${name}` }, "Cancel");
    this.row = make("li", {}, make("b", {}, name), this.bar, this.state, this.button);
    this.button.addEventListener("click", () => {
      this.wantsCancel = true;
    });
  }

  /**
   * The bar has a step for each job that was ahead, one for starting and one for ending.
   * @param {Ticket} ticket
   */
  show(ticket) {
    const stepsLeft = { queued: Number(ticket.position) + 2, running: 1, done: 0 };
    if (ticket.state === "queued" || ticket.state === "running" || ticket.state === "done") {
      this.bar.max = Math.max(this.bar.max, stepsLeft[ticket.state]);
      this.bar.value = this.bar.max - stepsLeft[ticket.state];
    }
    setText(this.state, formatTicket(ticket));
    if (ticket.state !== "queued" && ticket.state !== "running") {
      this.end(ticket.state === "failed");
    }
  }

  /**
   * The button stays in place, so the keyboard's focus does too.
   * @param {boolean} hasFailed
   */
  end(hasFailed) {
    this.hasEnded = true;
    this.row.classList.add("ended");
    this.state.classList.toggle("bad", hasFailed);
    this.button.setAttribute("aria-disabled", "true");
  }

  /** @param {Answer} answer */
  take(answer) {
    if (succeeded(answer)) {
      this.isSubmitted = true;
      this.show(/** @type {Ticket} */ (parseKeepingDigits(answer.text)));
      return;
    }
    setText(this.state, explain(answer));
    if (!this.isSubmitted || !PASSING_CODES.includes(answer.code)) {
      this.end(true);
    }
  }

  async submit() {
    if (this.wantsCancel) {
      this.show({ state: "cancelled", position: null, result: null, error: null });
      return;
    }
    const body = JSON.stringify({ matrix: randomMatrix(this.size) });
    this.take(await send({ method: "PUT", path: this.path, body }));
  }

  /** A watch would hold one of the browser's few connections, and show no position. */
  async follow() {
    while (!this.hasEnded) {
      await pause(LOOK_EVERY_MS);
      this.take(await send({ method: this.wantsCancel ? "DELETE" : "GET", path: this.path }));
    }
  }
}

async function submitMatrices() {
  const size = find("matrix-size", HTMLInputElement).valueAsNumber;
  const count = find("matrix-count", HTMLInputElement).valueAsNumber;
  const jobs = Array.from({ length: count }, () => new Job(size));
  [...list.querySelectorAll(".ended")].slice(MOST_ENDED_ROWS).forEach((row) => row.remove());
  list.prepend(...jobs.map(({ row }) => row));
  for (const job of jobs) {
    await job.submit();
    job.follow();
  }
}

/** @param {Pipeline} pipeline */
export function prepareDeterminant({ name, jobs, fields }) {
  const names = fields.map((field) => field.name);
  const fits = jobs && ["matrix", "determinant", "sign", "log_abs"].every((n) => names.includes(n));
  find("determinant", HTMLElement).hidden = !fits;
  pipelineName = name;
}

onSubmit("determinant-form", submitMatrices);
