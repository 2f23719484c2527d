/** The form that tries a call on the chosen pipeline. */

import { explain, pathOf, send, succeeded } from "./api.js";
import { find, make, onSubmit } from "./dom.js";
import { indentJson } from "./format.js";

/**
 * @typedef {{field: Field, box: HTMLInputElement, isNull: HTMLInputElement}} Input
 *
 * @typedef {object} Action
 * @property {string} name
 * @property {Field[]} fields
 * @property {(inputs: Input[]) => Call} call
 * @property {boolean} [isWrite]
 */

const OPS = ["upsert", "upsert_replace", "insert", "merge", "replace", "delete"];
const LONGEST_SHOWN = 100000;

/** @type {Field} */
const JOB_ID = { name: "job", type: "id", sql_type: "id", key: true, input: true, nullable: false };

const chooser = find("action", HTMLSelectElement);
const exchange = find("exchange", HTMLElement);

/** @type {Action[]} */
let actions = [];
/** @type {Input[]} */
let shownInputs = [];
let latestCall = 0;

/** @param {Field} field */
function takesJson(field) {
  return field.type === "json" || field.type === "array";
}

/**
 * The server converts text to the field's type, so a number goes as a string and keeps its digits.
 * @param {Input} input
 */
function toJson({ field, box, isNull }) {
  if (isNull.checked) {
    return "null";
  }
  return takesJson(field) ? box.value : JSON.stringify(box.value);
}

/** @param {Input[]} inputs */
function toObject(inputs) {
  const members = inputs.map((input) => `${JSON.stringify(input.field.name)}:${toJson(input)}`);
  return `{${members.join(",")}}`;
}

/** @param {Input} input */
function isFilled({ box, isNull }) {
  return isNull.checked || box.value !== "";
}

/**
 * A browser drops the segments "." and "..".
 * @param {Input} input
 */
function fitsInPath({ field, box, isNull }) {
  return !takesJson(field) && !isNull.checked && !/^\.\.?$/.test(box.value);
}

/**
 * @param {Pipeline} pipeline
 * @returns {Action}
 */
function readAction({ name, fields }) {
  return {
    name: "read",
    fields: fields.filter((field) => field.key),
    call: (key) => (key.length > 0 && key.every(fitsInPath)
      ? { method: "GET", path: pathOf(name, ...key.map(({ box }) => box.value)) }
      : { method: "POST", path: pathOf(name, "query"), body: `[${toObject(key)}]` }),
  };
}

/**
 * @param {Pipeline} pipeline
 * @returns {Action[]}
 */
function writeActions({ name, kind, fields }) {
  return (kind === "table" ? OPS : ["run"]).map((op) => ({
    name: op,
    isWrite: true,
    fields: fields.filter((field) => (op === "delete" ? field.key : field.input)),
    call: (inputs) => ({
      method: "POST",
      path: pathOf(name) + (kind === "table" ? `?op=${op}` : ""),
      body: toObject(inputs.filter(isFilled)),
    }),
  }));
}

/**
 * @param {Pipeline} pipeline
 * @returns {Action[]}
 */
function jobActions({ name, fields }) {
  /** @param {Input} id */
  const at = (id) => pathOf(name, id.box.value);
  return [
    {
      name: "submit",
      isWrite: true,
      fields: [JOB_ID, ...fields.filter((field) => field.input)],
      call: ([id, ...rest]) => (
        { method: "PUT", path: at(id), body: toObject(rest.filter(isFilled)) }
      ),
    },
    { name: "look", fields: [JOB_ID], call: ([id]) => ({ method: "GET", path: at(id) }) },
    { name: "cancel", fields: [JOB_ID], call: ([id]) => ({ method: "DELETE", path: at(id) }) },
  ];
}

/** @param {HTMLInputElement} box */
function checkJson(box) {
  try {
    JSON.parse(box.value || "null");
    box.setCustomValidity("");
  } catch (error) {
    box.setCustomValidity("Write JSON here, such as [1, 2] or \"text\".");
  }
}

/**
 * @param {Field} field
 * @param {number} index
 * @returns {Input}
 */
function makeInput(field, index) {
  const box = make("input", { id: `input-${index}`, autocomplete: "off", spellcheck: "false" });
  const isNull = make("input", { type: "checkbox", "aria-label": `${field.name} is null` });
  const earlier = shownInputs.find((input) => input.field === field);
  box.value = earlier ? earlier.box.value : "";
  isNull.addEventListener("change", () => {
    box.disabled = isNull.checked;
  });
  if (takesJson(field)) {
    box.addEventListener("input", () => checkJson(box));
    checkJson(box);
  }
  return { field, box, isNull };
}

/** @param {Input} input */
function layOut({ field, box, isNull }) {
  const label = make("label", { for: box.id }, field.name, " ", make("small", {}, field.sql_type));
  const extras = field.nullable ? [make("label", { class: "null" }, isNull, "null")] : [];
  return make("div", { class: "field" }, label, ...extras, box);
}

function showInputs() {
  const action = actions[chooser.selectedIndex];
  shownInputs = action.fields.map(makeInput);
  find("inputs", HTMLElement).replaceChildren(...shownInputs.map(layOut));
  find("try-hint", HTMLElement).textContent =
    action.isWrite ? "This is a real write. A field that is left empty is not sent." : "";
}

/**
 * @param {Call} call
 * @param {Answer} answer
 */
function showExchange(call, answer) {
  const tone = succeeded(answer) ? "good" : "bad";
  const verdict = answer.code ? `${answer.code} ${answer.status}`.trim() : explain(answer);
  const rest = answer.text.length > LONGEST_SHOWN ? "\n… and more" : "";
  const body = answer.text && `\n${indentJson(answer.text.slice(0, LONGEST_SHOWN))}${rest}`;
  exchange.replaceChildren(
    make("pre", { tabindex: "0" }, `${call.method} ${call.path} ${call.body || ""}`.trim()),
    make("pre", { id: "answer", tabindex: "0" }, make("b", { class: tone }, verdict), body),
  );
}

async function tryCall() {
  const call = actions[chooser.selectedIndex].call(shownInputs);
  const number = ++latestCall;
  exchange.replaceChildren(make("pre", {}, "Waiting…"));
  const answer = await send(call);
  if (number === latestCall) {
    showExchange(call, answer);
  }
}

/** @param {Pipeline} pipeline */
export function prepareForm(pipeline) {
  const reads = pipeline.readable ? [readAction(pipeline)] : [];
  const writes = pipeline.writable ? writeActions(pipeline) : [];
  actions = pipeline.jobs ? jobActions(pipeline) : [...reads, ...writes];
  shownInputs = [];
  latestCall++;
  chooser.replaceChildren(...actions.map(({ name }) => make("option", {}, name)));
  exchange.replaceChildren();
  showInputs();
}

chooser.addEventListener("change", showInputs);
onSubmit("try-form", tryCall);
