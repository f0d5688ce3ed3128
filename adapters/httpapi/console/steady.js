// Makes sure that a press is meant for the button which it lands on.
//
// The pages are laid out so that buttons stay where they are. Where one appears or moves
// all the same, it takes no press for a moment. If it has come to lie under the pointer,
// it takes none until the pointer has left it, or the person has been told.

import { fill, h, part } from "./dom.js";

/** @typedef {{box: DOMRect, since: number, slidUnder: boolean}} Place */

/** Nothing tells where a finger is about to land. */
export const byFinger = () => matchMedia("(pointer: coarse)").matches;
const settleTime = () => (byFinger() ? 1200 : 500);
const hintTime = 6000;
/** A finger that has tapped counts as being there for this long. */
const touchTime = 5000;

/** @type {WeakMap<Element, Place>} */
const places = new WeakMap();
let pointer = { x: 0, y: 0, until: 0 };
let lastInput = Date.now();
let hintTimer = 0;

/**
 * A button that changes something on the server. A key needs no guard, since the focus moves with it.
 * @param {string} label
 * @param {Record<string, string | boolean | undefined>} attributes
 * @param {() => void} [act] Nothing, if it submits a form.
 */
export function actionButton(label, attributes, act) {
  const element = h("button", { type: act ? "button" : "submit", "data-acts": true, ...attributes }, label);
  element.addEventListener("click", (click) => {
    const clicks = click.detail;
    if (element.ariaDisabled === "true" || clicks > 1 || (clicks === 1 && !admit(element))) return click.preventDefault();
    act?.();
  });
  return element;
}

/**
 * Reports whether the pointer is over an element, so that nothing in it should move.
 * @param {Element} element
 */
export function underPointer(element) {
  return holdsPointer(element.getBoundingClientRect());
}

/** @param {Element} element */
export function belowPointer(element) {
  return element.getBoundingClientRect().top > pointer.y;
}

/** @param {Element} element */
export function inSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/** Reports whether a button that acts can be seen. */
export function buttonInSight() {
  return [...buttons()].some((element) => inSight(element) && element.checkVisibility({ visibilityProperty: true }));
}

/** Returns for how many milliseconds nobody has pointed, scrolled or typed. */
export function idleTime() {
  return Date.now() - lastInput;
}

export function watchButtons() {
  new MutationObserver(() => survey(true)).observe(document.body, { subtree: true, childList: true, attributes: true, characterData: true });
  addEventListener("scroll", () => survey(false), { capture: true, passive: true });
  addEventListener("resize", () => survey(true));
  addEventListener("pointermove", track);
  addEventListener("pointerdown", track);
  document.documentElement.addEventListener("pointerleave", ({ pointerType }) => {
    if (pointerType === "mouse") pointer.until = 0;
  });
  for (const input of ["pointermove", "pointerdown", "keydown", "wheel"]) {
    addEventListener(input, () => (lastInput = Date.now()), { passive: true });
  }
}

/** @param {DOMRect} box */
function holdsPointer(box) {
  const { x, y, until } = pointer;
  return Date.now() < until && x >= box.left && x < box.right && y >= box.top && y < box.bottom;
}

function buttons() {
  return document.querySelectorAll("[data-acts]");
}

/** @param {PointerEvent} event */
function track({ clientX, clientY, pointerType }) {
  const lapsed = Date.now() > pointer.until;
  pointer = { x: clientX, y: clientY, until: pointerType === "mouse" ? Infinity : Date.now() + touchTime };
  for (const element of buttons()) {
    const place = places.get(element);
    if (place && (lapsed || !holdsPointer(place.box))) place.slidUnder = false;
  }
}

/** @param {boolean} byItself Whether the page has changed, and has not merely been scrolled. */
function survey(byItself) {
  for (const element of buttons()) {
    const box = element.getBoundingClientRect();
    const before = places.get(element);
    if (before && Math.hypot(box.x - before.box.x, box.y - before.box.y, box.width - before.box.width) < 3) continue;
    const wasUnder = before && !before.slidUnder && holdsPointer(before.box);
    const since = byItself ? Date.now() : (before?.since ?? 0);
    places.set(element, { box, since, slidUnder: byItself && !wasUnder && holdsPointer(box) });
    if (byItself) element.animate([{ opacity: 0.4 }, {}], settleTime());
  }
}

/** @param {Element} element */
function admit(element) {
  const place = places.get(element);
  const settled = place && Date.now() - place.since >= settleTime();
  const admitted = settled && !place.slidUnder;
  if (settled) place.slidUnder = false;
  hint(admitted ? "" : "Nothing was sent, because that button had just moved there. Check what it belongs to, and then press it once.");
  return admitted;
}

/** @param {string} text */
function hint(text) {
  clearTimeout(hintTimer);
  fill(part("hint"), text);
  part("hint").hidden = !text;
  if (text) hintTimer = setTimeout(() => hint(""), hintTime);
}
