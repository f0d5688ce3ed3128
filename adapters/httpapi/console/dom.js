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
function visible(text) {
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
 * The element of index.html with an id.
 * @param {string} id
 */
export function part(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((child) => (!child ? [] : [typeof child === "string" ? new Text(visible(child)) : child]));
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const all = new DocumentFragment();
  for (const node of nodes(children)) all.append(node);
  element.replaceChildren(all);
}

/**
 * Makes an element's children look like these, and keeps the nodes that it has. So a click,
 * the focus, a selection and a scroll position outlast it. Listeners are not carried over.
 * @param {Element} element
 * @param {Child[]} children
 */
export function update(element, ...children) {
  patchChildren(element, nodes(children));
}

/**
 * @param {Element} element
 * @param {Node[]} wanted
 */
function patchChildren(element, wanted) {
  const present = [...element.childNodes];
  wanted.forEach((node, i) => (present[i] ? patch(present[i], node) : element.append(node)));
  for (const spare of present.slice(wanted.length)) spare.remove();
}

/**
 * @param {ChildNode} node
 * @param {Node} wanted
 */
function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (!(node instanceof Element && wanted instanceof Element && node.tagName === wanted.tagName)) return node.replaceWith(wanted);
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) node.setAttribute(name, value);
  patchChildren(node, [...wanted.childNodes]);
}

/**
 * Keeps an element as high as it is, whatever it comes to hold.
 * @param {HTMLElement} element
 */
export function keepHeight(element) {
  element.style.height = `${element.getBoundingClientRect().height}px`;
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
 * The terms and values of a list of facts. One without a value is left out.
 * @param {[string, ...Child[]][]} facts
 */
export function terms(...facts) {
  return facts.map(([term, ...value]) => value.some(Boolean) && h("div", {}, h("dt", {}, term), h("dd", {}, ...value)));
}

/**
 * @param {string} title
 * @param {string} text
 */
export function emptyState(title, text) {
  return h("div", { class: "empty" }, h("strong", {}, title), text);
}

/** @param {string} text */
export function pageTitle(text) {
  return h("h1", { tabindex: "-1" }, text);
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
