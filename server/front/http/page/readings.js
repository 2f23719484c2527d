/** A pipeline's counters at one moment, from /metrics and /_/describe, and what two of them say. */

/**
 * @typedef {object} Reading
 * @property {number} timeMs
 * @property {Pipeline} pipeline
 * @property {Sample[]} samples
 *
 * @typedef {{name: string, labels: Record<string, string>, value: number}} Sample
 * @typedef {"read" | "write"} Direction
 */

/** @param {string} text between a sample's braces */
function parseLabels(text) {
  const pairs = [...text.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)];
  return Object.fromEntries(pairs.map(([, name, value]) => [
    name,
    value.replace(/\\(.)/g, (_, escaped) => (escaped === "n" ? "\n" : escaped)),
  ]));
}

/**
 * @param {string} text in Prometheus's format
 * @returns {Map<string, Sample[]>} by pipeline; those of the whole server are under ""
 */
export function parseMetrics(text) {
  const groups = new Map();
  for (const [, name, labelText, value] of text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)) {
    const labels = parseLabels(labelText || "");
    const group = groups.get(labels.pipeline || "") || [];
    group.push({ name, labels, value: Number(value) });
    groups.set(labels.pipeline || "", group);
  }
  return groups;
}

/**
 * @param {Reading} reading
 * @param {string} metric without its prefix
 * @param {Direction} [direction] or both
 */
export function total(reading, metric, direction) {
  return reading.samples
    .filter(({ name }) => name === `carpool_${metric}`)
    .filter(({ labels }) => !direction || labels.direction === direction)
    .reduce((sum, { value }) => sum + value, 0);
}

/**
 * What happened between two readings, as a reading whose time is the span.
 * @param {Reading} before
 * @param {Reading} after
 * @returns {Reading}
 */
export function difference(before, after) {
  const undone = before.samples.map((sample) => ({ ...sample, value: -sample.value }));
  const pipeline = {
    ...after.pipeline,
    cache_hits: (after.pipeline.cache_hits || 0) - (before.pipeline.cache_hits || 0),
    cache_misses: (after.pipeline.cache_misses || 0) - (before.pipeline.cache_misses || 0),
  };
  return { timeMs: after.timeMs - before.timeMs, pipeline, samples: [...after.samples, ...undone] };
}

/**
 * @param {number} count
 * @param {Reading} span
 */
export function perSecond(count, span) {
  return (count * 1000) / span.timeMs;
}

/**
 * @param {Reading} reading
 * @param {Direction} [direction]
 */
export function meanBatch(reading, direction) {
  const batches = total(reading, "batch_size_count", direction);
  return batches > 0 ? total(reading, "batch_size_sum", direction) / batches : null;
}

/**
 * Each item would have been a statement of its own.
 * @param {Reading} reading
 */
export function statementsSaved(reading) {
  return total(reading, "batch_size_sum") - total(reading, "batch_size_count");
}

/** @param {Pipeline} pipeline */
export function hasCache(pipeline) {
  return pipeline.cache === "memory" || pipeline.cache === "redis";
}

/** @param {Reading} reading */
export function hitRate({ pipeline: { cache_hits: hits = 0, cache_misses: misses = 0 } }) {
  return hits + misses > 0 ? hits / (hits + misses) : null;
}

/**
 * Interpolated within its bucket, as Prometheus does.
 * @param {Reading} reading
 * @param {string} histogram
 */
export function percentile99(reading, histogram) {
  /** @type {Map<string, number>} */
  const buckets = new Map();
  for (const { name, labels, value } of reading.samples) {
    if (name === `carpool_${histogram}_bucket`) {
      buckets.set(labels.le, (buckets.get(labels.le) || 0) + value);
    }
  }
  const rank = 0.99 * (buckets.get("+Inf") || 0);
  let below = { bound: 0, count: 0 };
  for (const [label, count] of buckets) {
    const bound = label === "+Inf" ? below.bound : Number(label);
    if (rank > 0 && count >= rank) {
      return below.bound + ((bound - below.bound) * (rank - below.count)) / (count - below.count);
    }
    below = { bound, count };
  }
  return null;
}
