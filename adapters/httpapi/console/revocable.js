// A list of things that a button ends, such as grants and freezes. One that has ended
// keeps its room, so that the next one's button does not take the place of its own.

import { h, update } from "./dom.js";
import { Feedback } from "./feedback.js";
import { actionButton } from "./steady.js";

/** @import { Child } from "./dom.js" */

/**
 * @typedef {object} Revocable
 * @property {string} key
 * @property {Child[]} about
 * @property {() => Promise<unknown>} [end] Nothing, if this user cannot end it.
 */

let rowCount = 0;

export class RevocableList {
  /** @type {Map<string, {element: HTMLElement, about: HTMLElement}>} */
  #rows = new Map();
  #list = h("ul", { class: "revocable" });

  /** @param {{act: string, ended: string, none: string}} words */
  constructor(words) {
    this.words = words;
    this.element = h("div", {}, this.#list, h("p", { class: "muted none" }, words.none));
  }

  clear() {
    this.#rows.clear();
    this.#list.replaceChildren();
  }

  /** @param {Revocable[]} items */
  show(items) {
    for (const item of items) {
      const row = this.#rows.get(item.key) ?? this.#add(item);
      update(row.about, ...item.about);
    }
    for (const [key, { element }] of this.#rows) {
      if (!items.some((item) => item.key === key)) element.classList.add("ended");
    }
  }

  /** @param {Revocable} item */
  #add({ key, end }) {
    const feedback = new Feedback();
    const about = h("div", { class: "about", id: `revocable-${++rowCount}` });
    const act = async () => {
      if (element.ariaBusy) return;
      element.ariaBusy = "true";
      await end?.().then(() => element.classList.add("ended"), (error) => feedback.fail(error));
      element.ariaBusy = null;
    };
    const element = h("li", {}, about,
      h("div", { class: "end" }, end && actionButton(this.words.act, { class: "danger", "aria-describedby": about.id }, act), h("span", { role: "status" }, this.words.ended)),
      feedback.element);
    this.#list.append(element);
    this.#rows.set(key, { element, about });
    return { element, about };
  }
}
