// The fragment of the URL, which holds all that decides what a page shows.

/** @typedef {Record<string, string | number>} Changes An empty value, or 0, takes a part out. */

export function currentAddress() {
  return new URLSearchParams(location.hash.slice(1));
}

/**
 * @param {string} page
 * @param {Changes} changes
 */
export function linkTo(page, changes) {
  const address = new URLSearchParams(page);
  for (const [name, value] of Object.entries(changes)) {
    if (value) {
      address.set(name, String(value));
    } else {
      address.delete(name);
    }
  }
  return "#" + address.toString().replace(/=(?=&|$)/g, "");
}

/**
 * A link to this page, with some parts of its address changed.
 * @param {Changes} changes
 */
export function linkHere(changes) {
  return linkTo(location.hash.slice(1) || "inbox", changes);
}

/**
 * @param {string} session
 * @param {Changes} [more] The version that it is `at`, or one `request` of it.
 */
export function sessionLink(session, more = {}) {
  return linkTo("", { session, ...more });
}

/**
 * Changes the address with no new step in the browser's history.
 * @param {Changes} changes
 */
export function amendAddress(changes) {
  history.replaceState(null, "", linkHere(changes));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
