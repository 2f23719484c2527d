/** Calls to the carpoold that served the page, with the visitor's token. */

const PATIENCE_MS = 60000;

let authorization = "";

/** @param {string} token or "" for none */
export function setToken(token) {
  // A header holds bytes, one for each character.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token.trim()));
  authorization = bytes && `Bearer ${bytes}`;
}

/** @param {string[]} segments */
export function pathOf(...segments) {
  return "/" + segments.map(encodeURIComponent).join("/");
}

/**
 * Never rejects.
 * @param {Call} call
 * @returns {Promise<Answer>}
 */
export async function send({ method, path, body }) {
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), PATIENCE_MS);
  try {
    const headers = new Headers(authorization ? { Authorization: authorization } : {});
    const response = await fetch(path, { method, body, headers, signal: patience.signal });
    const status = response.headers.get("Carpool-Status") || "";
    return { code: response.status, status, text: await response.text() };
  } catch (error) {
    return { code: 0, status: "", text: "" };
  } finally {
    clearTimeout(timer);
  }
}

/** @param {Answer} answer */
export function succeeded(answer) {
  return answer.code >= 200 && answer.code < 300;
}

/**
 * @param {Answer} answer that failed
 * @returns {string}
 */
export function explain(answer) {
  try {
    return `${answer.status}: ${JSON.parse(answer.text).detail}`;
  } catch (error) {
    return answer.code ? `HTTP ${answer.code}` : "carpoold does not answer";
  }
}

/** @param {number} ms */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
