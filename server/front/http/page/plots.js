/** The last two minutes of every pipeline, and the plots of the chosen one. */

import { find, make, setText } from "./dom.js";
import { formatCount, formatPercent, formatSeconds } from "./format.js";
import {
  difference, hasCache, hitRate, meanBatch, percentile99, perSecond, statementsSaved, total,
} from "./readings.js";

/**
 * @typedef {import("./readings.js").Reading} Reading
 * @typedef {(number | null)[]} Values one for each series; null where there was nothing to measure
 *
 * @typedef {object} Chart
 * @property {string} title
 * @property {string} unit
 * @property {string[]} series
 * @property {(value: number) => string} format
 * @property {(span: Reading, now: Reading) => Values} measure
 * @property {boolean} [needsCache]
 *
 * @typedef {{chart: Chart, figure: HTMLElement, area: HTMLElement, legend: HTMLElement[],
 *            graph: Dygraph | null}} Plot
 */

const WINDOW_MS = 120000;

/** @type {import("./readings.js").Direction[]} */
const DIRECTIONS = ["read", "write"];

/** @type {Chart[]} */
const CHARTS = [
  {
    title: "Throughput",
    unit: "items a second",
    series: ["reads", "writes"],
    format: formatCount,
    measure: (span) => DIRECTIONS.map((way) => perSecond(total(span, "items_total", way), span)),
  },
  {
    title: "Batch size",
    unit: "mean",
    series: ["reads", "writes"],
    format: formatCount,
    measure: (span) => DIRECTIONS.map((way) => meanBatch(span, way)),
  },
  {
    title: "Queue depth",
    unit: "items unanswered",
    series: ["reads", "writes"],
    format: formatCount,
    measure: (_, now) => DIRECTIONS.map((way) => total(now, "queue_depth", way)),
  },
  {
    title: "Latency",
    unit: "99th percentile",
    series: ["batch", "queue"],
    format: formatSeconds,
    measure: (span) => ["database_seconds", "queue_wait_seconds"].map((h) => percentile99(span, h)),
  },
  {
    title: "Statements saved",
    unit: "a second",
    series: ["by batching"],
    format: formatCount,
    measure: (span) => [perSecond(statementsSaved(span), span)],
  },
  {
    title: "Cache hit rate",
    unit: "of reads",
    series: ["hits"],
    format: formatPercent,
    measure: (span) => [hitRate(span)],
    needsCache: true,
  },
];

// Its legend sets inline styles, which the security policy forbids.
Dygraph.PLUGINS.splice(Dygraph.PLUGINS.indexOf(Dygraph.Plugins.Legend), 1);

export class Timeline {
  /** @param {Reading} first */
  constructor(first) {
    this.latest = first;
    this.itemsPerSecond = 0;
    /** @type {{timeMs: number, values: Map<Chart, Values>}[]} */
    this.points = [];
  }

  /** @param {Reading} reading */
  add(reading) {
    const span = difference(this.latest, reading);
    const items = total(span, "items_total");
    const hasRestarted = items < 0 || total(span, "batch_size_count") < 0;
    this.latest = reading;
    if (!hasRestarted) {
      const values = new Map(CHARTS.map((chart) => [chart, chart.measure(span, reading)]));
      this.itemsPerSecond = perSecond(items, span);
      this.points = this.points.filter(({ timeMs }) => timeMs > reading.timeMs - WINDOW_MS);
      this.points.push({ timeMs: reading.timeMs, values });
    }
  }

  /**
   * @param {Chart} chart
   * @returns {Values[]} each starts with its seconds from now
   */
  rows(chart) {
    const rows = this.points.map(({ timeMs, values }) => [
      (timeMs - this.latest.timeMs) / 1000,
      ...(values.get(chart) || []),
    ]);
    return rows.length > 0 ? rows : [[0, ...chart.series.map(() => null)]];
  }
}

/** @param {string} name of a CSS variable */
function colour(name) {
  return getComputedStyle(document.body).getPropertyValue(name).trim();
}

/**
 * @param {Chart} chart
 * @param {Values[]} rows
 */
function graphOptions(chart, rows) {
  const highest = Math.max(0, ...rows.flatMap((row) => row.slice(1).map(Number)));
  const top = chart.needsCache || highest === 0 ? 1.08 : highest * 1.2;
  const secondsShown = Math.max(32, -Number(rows[0][0]));
  /** @param {number} seconds */
  const formatAge = (seconds) => (seconds === 0 ? "now" : `${-seconds} s`);
  /** @param {number} level */
  const formatLevel = (level) => (level === 0 ? "" : chart.format(level));
  return {
    labels: ["time", ...chart.series],
    colors: [colour("--accent"), colour("--second")],
    series: { [chart.series[1]]: { strokePattern: [5, 3], fillGraph: false } },
    strokeWidth: 1.75,
    pointSize: 2,
    fillGraph: true,
    fillAlpha: 0.12,
    gridLineColor: colour("--edge"),
    axisLineColor: colour("--edge"),
    axisLabelFontSize: 10,
    dateWindow: [-secondsShown, 0.01],
    valueRange: [0, top],
    interactionModel: {},
    highlightCircleSize: 0,
    axes: {
      x: { axisLabelFormatter: formatAge, drawGrid: false, pixelsPerLabel: 60 },
      y: { axisLabelFormatter: formatLevel, axisLabelWidth: 42, pixelsPerLabel: 24 },
    },
  };
}

/**
 * @param {Chart} chart
 * @param {Pipeline} pipeline
 * @returns {Plot}
 */
function makePlot(chart, pipeline) {
  const title = make("h3", {}, chart.title, " ", make("small", {}, chart.unit));
  const area = make("div", { class: "plot", "aria-hidden": "true" });
  const figure = make("figure", { class: "card" }, title);
  if (chart.needsCache && !hasCache(pipeline)) {
    figure.append(make("p", { class: "absent hint" }, "This pipeline has no cache"));
    return { chart, figure, area, legend: [], graph: null };
  }
  const legend = chart.series.map(() => make("b", {}));
  const entries = chart.series.map((name, i) => make("li", {}, `${name} `, legend[i]));
  figure.append(make("ul", { class: "legend" }, ...entries), area);
  return { chart, figure, area, legend, graph: null };
}

/** @type {Plot[]} */
let plots = [];

/** @param {Pipeline} pipeline */
export function preparePlots(pipeline) {
  plots.forEach(({ graph }) => graph && graph.destroy());
  plots = CHARTS.map((chart) => makePlot(chart, pipeline));
  find("plots", HTMLElement).replaceChildren(...plots.map(({ figure }) => figure));
}

/** @param {Timeline} timeline */
export function drawPlots(timeline) {
  for (const plot of plots.filter(({ area }) => area.isConnected)) {
    const rows = timeline.rows(plot.chart);
    const options = graphOptions(plot.chart, rows);
    if (plot.graph) {
      plot.graph.updateOptions({ ...options, file: rows });
    } else {
      plot.graph = new Dygraph(plot.area, rows, options);
    }
    rows[rows.length - 1].slice(1).forEach((value, i) => {
      setText(plot.legend[i], value === null ? "–" : plot.chart.format(value));
    });
  }
}
