// Builds the page. Strings become text nodes here, and nowhere become markup.

/** @typedef {Node | string | false | null | undefined} Child */

// Characters that are invisible or reorder their neighbours, with which a
// command could look like another. Emoji and some scripts keep their joiners,
// and their own spaces between their own letters.
const deceptive = /(?![\t\n ]|(?<=[^\p{ASCII}\p{Cf}\s])(?:[\u200c\u200d\ufe0f]|\p{Zs}[^\p{ASCII}\p{Cf}\s]))[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{16fe4}\u{1d159}]/gu;

/**
 * Spells out the characters of a text that cannot be seen.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(deceptive, (c) => `⟨U+${(c.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}⟩`);
}

/**
 * Makes an element. An attribute that is false or undefined is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, ...children);
  return element;
}

/**
 * Replaces an element's children. The focus moves to the new element with the
 * same data-key, so that a live update does not throw a keyboard user out.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  element.replaceChildren(...children.flatMap((child) => (!child ? [] : [typeof child === "string" ? visible(child) : child])));
  const again = key && element.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

/**
 * @param {string} label
 * @param {Record<string, string | boolean | undefined>} attributes
 * @param {(event: MouseEvent) => void} act
 */
export function button(label, attributes, act) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", act);
  return element;
}

/**
 * @param {string} text
 * @param {string} [tone] A class of the console's own, never an agent's text.
 */
export function tag(text, tone = "") {
  return h("span", { class: `tag ${tone}` }, text);
}

/**
 * A line for errors, which takes no room while it is empty.
 */
export function alertLine() {
  return h("p", { class: "error", role: "alert" });
}

/**
 * Returns a function that runs a task, and once more afterwards if it was called
 * in the meantime. So a burst of events costs few reads, and the last one is fresh.
 * @param {() => Promise<void>} task
 * @param {Element} errors Where a failure is shown.
 */
export function coalesce(task, errors) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    for (running = true; wanted; await sleep(150)) {
      wanted = false;
      await task().then(() => fill(errors), (error) => fill(errors, messageOf(error)));
    }
    running = false;
  };
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
