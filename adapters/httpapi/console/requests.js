// A live list of requests. New ones join at the end, and answered ones stay until they
// can go without moving a button that somebody may be about to press.

import { get, list, withQuery } from "./api.js";
import { Card } from "./card.js";
import { button, h } from "./dom.js";
import { mayHide } from "./news.js";
import { idleTime, underPointer } from "./steady.js";

/**
 * @import { List, News, Request } from "./types.js"
 * @import { User } from "./user.js"
 */

/** An answered request goes by itself once it, and the person, have been still for this long. */
const lingerTime = 20_000;
const maxAnswered = 50;

/**
 * Reads pending requests, with their sessions' facts and their total.
 * @param {Record<string, string>} filters
 * @param {number} count
 * @param {string} after
 * @param {AbortSignal} signal
 * @returns {Promise<Required<List<Request>>>}
 */
export function readPending(filters, count, after, signal) {
  return list((page) => get(withQuery("v1/pending", { ...filters, ...page, detail: "true" }), signal), count, after);
}

export class Requests {
  /** @type {Map<string, Card>} */
  #cards = new Map();
  /** Answered requests whose sessions may be gone. @type {Set<Card>} */
  #doubted = new Set();
  element = h("div", { class: "requests" });
  clearButton = button("Clear answered", { class: "quiet clear" }, () => this.#remove((card) => card.ended > 0));

  /** @param {User} user */
  constructor(user) {
    this.user = user;
    this.#linger();
  }

  get empty() {
    return this.#cards.size === 0;
  }

  /**
   * Reports whether the news may concern a request that is shown.
   * @param {News} news
   */
  hear(news) {
    const concerned = [...this.#cards.values()].filter(({ request }) => !news.session || request.session === news.session);
    if (mayHide(news)) concerned.forEach((card) => this.#doubted.add(card));
    return concerned.length > 0;
  }

  /**
   * @param {Request[]} pending
   * @param {AbortSignal} signal
   */
  async show(pending, signal) {
    const fresh = new Map(pending.map((request) => [keyOf(request), request]));
    for (const [key, request] of fresh) {
      const card = this.#cards.get(key) ?? new Card(request, this.user, true);
      if (!this.#cards.has(key)) this.element.append(card.element);
      this.#cards.set(key, card);
      card.show(request);
    }
    const unsure = [...this.#cards].filter(([key, card]) => !fresh.has(key) && (!card.ended || this.#doubted.has(card)));
    await Promise.all(unsure.map(([, card]) => this.#lookUp(card, signal)));
    this.#trim();
  }

  /**
   * Removes all but some requests, when the person has asked for another list.
   * @param {Request[]} pending
   */
  keepOnly(pending) {
    const keys = pending.map(keyOf);
    // Those that are kept must come first, since new ones join at the end.
    const kept = keys.slice(0, [...keys, ""].findIndex((key) => !this.#cards.has(key)));
    this.#remove(({ request }) => !kept.includes(keyOf(request)));
  }

  /**
   * @param {Card} card
   * @param {AbortSignal} signal
   */
  async #lookUp(card, signal) {
    const doubted = this.#doubted.delete(card);
    await card.lookUp(signal).catch((error) => {
      if (doubted) this.#doubted.add(card);
      throw error;
    });
  }

  /** @param {(card: Card) => boolean} goes */
  #remove(goes) {
    for (const [key, card] of this.#cards) {
      if (!goes(card)) continue;
      card.element.remove();
      this.#cards.delete(key);
      this.#doubted.delete(card);
    }
  }

  /** Somebody whose answer lost must get to read that, however long they look away. */
  #linger() {
    const unattended = document.hidden || (idleTime() > lingerTime && !underPointer(this.element));
    if (unattended) this.#remove((card) => card.ended > 0 && !card.late && Date.now() - card.ended > lingerTime);
    setTimeout(() => this.element.isConnected && this.#linger(), lingerTime / 4);
  }

  /** In a busy fleet, the answered requests that are out of sight make room. */
  #trim() {
    const answered = [...this.#cards.values()].filter((card) => card.ended && !card.late);
    const spare = answered.filter(({ element }) => !inSight(element)).slice(0, Math.max(0, answered.length - maxAnswered));
    const anchor = [...this.element.children].find(inSight);
    if (!spare.length) return;
    const top = anchor?.getBoundingClientRect().top ?? 0;
    this.#remove((card) => spare.includes(card));
    scrollBy(0, (anchor?.getBoundingClientRect().top ?? 0) - top);
  }
}

/** @param {Request} request */
function keyOf({ id, session }) {
  return `${id} ${session}`;
}

/** @param {Element} element */
function inSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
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
