// Reads and prints JSON without changing its numbers, which JavaScript would round.

/** TypeScript's library lacks these, as do browsers from before 2025. */
const raw = /** @type {{rawJSON?: (text: string) => object, isRawJSON?: (value: unknown) => boolean}} */ (/** @type {unknown} */ (JSON));

/**
 * @param {string} text
 * @returns {unknown}
 */
export function parse(text) {
  return JSON.parse(text, (_key, value, /** @type {{source: string} | undefined} */ context = undefined) => {
    if (typeof value !== "number") return value;
    if (context && raw.rawJSON) return String(value) === context.source ? value : raw.rawJSON(context.source);
    return Number.isSafeInteger(value) ? value : `about ${value} (this browser cannot show the number exactly)`;
  });
}

/** @param {unknown} value */
export function pretty(value) {
  return JSON.stringify(value, null, 2);
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !raw.isRawJSON?.(value);
}

/**
 * What is no object has no fields.
 * @param {unknown} value
 */
export function fields(value) {
  return isObject(value) ? value : {};
}
