/** Numbers and JSON for people to read. JSON.parse would round a long number, so none sees it. */

const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} count */
export function formatCount(count) {
  return compact.format(count);
}

/** @param {number} fraction */
export function formatPercent(fraction) {
  return `${Number((fraction * 100).toFixed(1))}%`;
}

/** @param {number} seconds */
export function formatSeconds(seconds) {
  if (seconds === 0 || seconds >= 1) {
    return `${formatCount(seconds)} s`;
  }
  return seconds >= 1e-3 ? `${formatCount(seconds * 1e3)} ms` : `${formatCount(seconds * 1e6)} µs`;
}

/**
 * Each number becomes a string of its digits.
 * @param {string} json
 * @returns {unknown}
 */
export function parseKeepingDigits(json) {
  const quoted = json.replace(JSON_TOKEN, (token) => (/^[-\d]/.test(token) ? `"${token}"` : token));
  return JSON.parse(quoted);
}

/** @param {string} json on one line */
export function indentJson(json) {
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(depth);
  /** @param {string} token */
  const place = (token) => {
    if (token === "{" || token === "[") {
      depth++;
      return token + newLine();
    }
    if (token === "}" || token === "]") {
      depth = Math.max(depth - 1, 0);
      return newLine() + token;
    }
    return token + (token === "," ? newLine() : "") + (token === ":" ? " " : "");
  };
  return (json.match(JSON_TOKEN) || []).map(place).join("");
}
