/** Asks carpoold for its pipelines and counters every second, and shows the chosen pipeline. */

import { explain, pause, send, setToken, succeeded } from "./api.js";
import { prepareDeterminant } from "./determinant.js";
import { find, make, onSubmit, setText } from "./dom.js";
import { formatCount, formatPercent } from "./format.js";
import { drawPlots, preparePlots, Timeline } from "./plots.js";
import { hasCache, hitRate, meanBatch, parseMetrics, statementsSaved, total } from "./readings.js";
import { prepareForm } from "./try.js";

const POLL_MS = 1000;

const tokenBox = find("token", HTMLInputElement);

/** @type {Map<string, {timeline: Timeline, link: HTMLElement, rate: HTMLElement}>} */
let entries = new Map();
/** What the list and the form were made from. */
let shownShape = "";
/** Each token has a loop of its own, which ends when the next begins. */
let latestLoop = 0;

/** @param {string} name */
function anchorOf(name) {
  return `#${encodeURIComponent(name)}`;
}

function chosenEntry() {
  const name = [...entries.keys()].find((each) => anchorOf(each) === location.hash);
  return entries.get(name || [...entries.keys()][0]);
}

/**
 * @param {string} health
 * @param {string} notice or "" if all is well
 */
function showHealth(health, notice) {
  setText(find("health", HTMLElement), health);
  find("health", HTMLElement).className = notice ? "bad" : "good";
  setText(find("notice", HTMLElement), notice);
  find("notice", HTMLElement).hidden = !notice;
}

/** @param {Pipeline} pipeline */
function showHeading(pipeline) {
  const traits = [
    `${pipeline.kind} ${pipeline.source}`,
    pipeline.jobs ? "jobs" : `batches of up to ${pipeline.batch_size}`,
    pipeline.kind === "table" && !pipeline.writable ? "read only" : "",
    hasCache(pipeline) ? `cached in ${pipeline.cache}` : "",
  ];
  setText(find("name", HTMLElement), pipeline.name);
  const items = traits.filter(Boolean).map((trait) => make("li", {}, trait));
  find("traits", HTMLElement).replaceChildren(...items);
}

/** @param {import("./readings.js").Reading} reading */
function showTotals(reading) {
  const [batch, hits] = [meanBatch(reading), hitRate(reading)];
  const totals = [
    ["Items answered", total(reading, "items_total").toLocaleString("en")],
    ["Statements saved", statementsSaved(reading).toLocaleString("en")],
    ["Mean batch", batch === null ? "–" : formatCount(batch)],
    ["Cache hit rate", hits === null ? "–" : formatPercent(hits)],
  ];
  find("totals", HTMLElement).replaceChildren(...totals.map(([name, value]) => (
    make("div", { class: "card" }, make("dt", {}, name), make("dd", {}, value))
  )));
}

function showNumbers() {
  entries.forEach(({ timeline, rate }) => {
    setText(rate, `${formatCount(timeline.itemsPerSecond)}/s`);
  });
  const chosen = chosenEntry();
  if (chosen) {
    showTotals(chosen.timeline.latest);
    drawPlots(chosen.timeline);
  }
}

function showChosen() {
  const chosen = chosenEntry();
  find("pipeline", HTMLElement).hidden = !chosen;
  entries.forEach((entry) => entry.link.setAttribute("aria-current", String(entry === chosen)));
  if (chosen) {
    const { pipeline } = chosen.timeline.latest;
    showHeading(pipeline);
    preparePlots(pipeline);
    prepareForm(pipeline);
    prepareDeterminant(pipeline);
  }
  showNumbers();
}

/** @param {import("./readings.js").Reading[]} readings */
function showList(readings) {
  entries = new Map(readings.map((reading) => {
    const { name } = reading.pipeline;
    const rate = make("small", {});
    const link = make("a", { href: anchorOf(name) }, make("span", {}, name), rate);
    return [name, { timeline: new Timeline(reading), link, rate }];
  }));
  const items = [...entries.values()].map(({ link }) => make("li", {}, link));
  find("pipelines", HTMLElement).replaceChildren(...items);
  showChosen();
}

/** @param {import("./readings.js").Reading[]} readings */
function takeReadings(readings) {
  const shape = JSON.stringify(readings.map(({ pipeline }) => [pipeline.name, pipeline.fields]));
  if (shape !== shownShape) {
    shownShape = shape;
    showList(readings);
    return;
  }
  [...entries.values()].forEach(({ timeline }, i) => timeline.add(readings[i]));
  showNumbers();
}

/**
 * @param {Pipeline[]} pipelines
 * @param {string} metrics
 */
function takeAnswers(pipelines, metrics) {
  const groups = parseMetrics(metrics);
  const timeMs = performance.now();
  const jobsLast = [...pipelines].sort((a, b) => Number(a.jobs) - Number(b.jobs));
  takeReadings(jobsLast.map((pipeline) => (
    { timeMs, pipeline, samples: groups.get(pipeline.name) || [] }
  )));
  const database = (groups.get("") || []).find(({ name }) => name === "carpool_database_up");
  if (database && database.value === 0) {
    showHealth("No database", "carpoold cannot reach PostgreSQL, and keeps trying.");
  } else {
    showHealth("Live", pipelines.length > 0 ? "" : "This token may use no pipeline.");
  }
}

/** @param {Answer} answer */
function takeFailure(answer) {
  if (answer.code === 401) {
    takeReadings([]);
    showHealth("Needs a token", `${explain(answer)}. Enter a token above.`);
  } else {
    showHealth("Not live", `${explain(answer)}. Trying again.`);
  }
}

async function poll() {
  const loop = ++latestLoop;
  setToken(tokenBox.value);
  while (loop === latestLoop) {
    const paths = ["/_/describe", "/metrics"];
    const answers = await Promise.all(paths.map((path) => send({ method: "GET", path })));
    const failure = answers.find((answer) => !succeeded(answer));
    if (loop === latestLoop && failure) {
      takeFailure(failure);
    } else if (loop === latestLoop) {
      takeAnswers(JSON.parse(answers[0].text), answers[1].text);
    }
    await pause(POLL_MS);
  }
}

onSubmit("token-form", poll);
window.addEventListener("hashchange", showChosen);
poll();
