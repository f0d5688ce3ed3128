// A live list of requests. New ones join at the end, and settled ones stay until
// they can go without moving a button that somebody may be about to press.

import { Card } from "./card.js";
import { button, h } from "./dom.js";

/** @import { Request } from "./types.js" */

const maxSettled = 50;

export class Requests {
  /** @type {Map<string, Card>} */
  #cards = new Map();
  element = h("div", { class: "requests" });
  clearButton = button("Clear answered", { class: "quiet", hidden: true }, () => this.clear());

  /** @param {string} whyNot Why requests cannot be answered here, if they cannot. */
  constructor(whyNot) {
    this.whyNot = whyNot;
  }

  /** @param {Request[]} pending */
  async show(pending) {
    const fresh = new Map(pending.map((request) => [`${request.id} ${request.session}`, request]));
    const news = [...fresh].filter(([key]) => !this.#cards.has(key));
    if (news.length && [...this.#cards.values()].every((card) => card.settled)) this.clear();
    if (news.length) this.clear(document.hidden || !this.element.isConnected ? 0 : maxSettled);
    for (const [key, request] of news) {
      const card = new Card(request, this.whyNot, () => (this.clearButton.hidden = false));
      this.#cards.set(key, card);
      this.element.append(card.element);
    }
    for (const [key, request] of fresh) this.#cards.get(key)?.count(request);
    const ended = [...this.#cards].filter(([key, card]) => !fresh.has(key) && !card.settled);
    await Promise.all(ended.map(([, card]) => card.lookUp()));
  }

  /**
   * Moves the focus to a request, and reports whether it is here.
   * @param {string} session
   * @param {string} id
   */
  focus(session, id) {
    const element = this.#cards.get(`${id} ${session}`)?.element;
    for (const card of this.#cards.values()) card.element.classList.toggle("sought", card.element === element);
    element?.focus({ preventScroll: true });
    element?.scrollIntoView({ block: "nearest" });
    return Boolean(element);
  }

  /** @param {number} keep How many of the newest settled requests stay. */
  clear(keep = 0) {
    const settled = [...this.#cards].filter(([, card]) => card.settled);
    for (const [key, card] of settled.slice(0, Math.max(0, settled.length - keep))) {
      card.element.remove();
      this.#cards.delete(key);
    }
    this.clearButton.hidden = Math.min(keep, settled.length) === 0;
  }
}

/**
 * Moves the focus to the next or previous open request on the page.
 * @param {1 | -1} direction
 */
export function step(direction) {
  const cards = [...document.querySelectorAll(".request")];
  if (direction < 0) cards.reverse();
  const current = cards.findIndex((card) => card.contains(document.activeElement));
  const next = cards.slice(current + 1).find((card) => !card.hasAttribute("data-outcome"));
  if (!(next instanceof HTMLElement)) return;
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest" });
}
