// A live list of requests. New ones join at the end, and answered ones stay until they
// can go without moving a button that somebody may be about to press.

import { get, list, withQuery } from "./api.js";
import { Card } from "./card.js";
import { button, h } from "./dom.js";
import { changesCards, mayHide } from "./news.js";
import { buttonInSight, idleTime, inSight } from "./steady.js";

/**
 * @import { List, News, Request } from "./types.js"
 * @import { User } from "./user.js"
 */

/** An answered request goes by itself once it and the person have been still for this long, if no button is in sight. */
const lingerTime = 20_000;
const maxAbove = 25;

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
  clearButton = button("Clear answered", { class: "quiet clear" }, () => {
    this.#remove((card) => card.ended > 0);
    document.querySelector("h1")?.focus({ preventScroll: true });
  });

  /** @param {User} user */
  constructor(user) {
    this.user = user;
    this.#linger();
  }

  /** @param {Request} request */
  has(request) {
    return this.#cards.has(keyOf(request));
  }

  /**
   * Reports whether the news may concern a request that is shown.
   * @param {News} news
   */
  hear(news) {
    const concerned = [...this.#cards.values()].filter(({ request }) => !news.session || request.session === news.session);
    if (mayHide(news)) concerned.forEach((card) => this.#doubted.add(card));
    return concerned.length > 0 && changesCards(news);
  }

  /**
   * @param {Request[]} pending
   * @param {AbortSignal} signal
   */
  async show(pending, signal) {
    const fresh = new Map(pending.map((request) => [keyOf(request), request]));
    for (const [key, request] of fresh) this.#cardFor(key, request).show(request);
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
   * @param {string} key
   * @param {Request} request
   */
  #cardFor(key, request) {
    const known = this.#cards.get(key);
    if (known && !known.wiped) return known;
    const card = new Card(request, this.user, true);
    if (known) {
      known.element.replaceWith(card.element); // Its session has come back within reach.
    } else {
      this.element.append(card.element);
    }
    this.#cards.set(key, card);
    return card;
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
    const unattended = document.hidden || (idleTime() > lingerTime && !buttonInSight());
    if (unattended) this.#remove((card) => card.ended > 0 && !card.late && Date.now() - card.ended > lingerTime);
    setTimeout(() => this.element.isConnected && this.#linger(), lingerTime / 4);
  }

  /** In a busy fleet, answered requests that are out of sight make room, so that they do not bury those that wait. */
  #trim() {
    const answered = [...this.#cards.values()].filter((card) => card.ended && !card.late);
    const below = answered.filter(({ element }) => element.getBoundingClientRect().top >= innerHeight);
    const above = answered.filter(({ element }) => element.getBoundingClientRect().bottom < 0).slice(0, -maxAbove);
    const anchor = [...document.querySelectorAll(".card")].find(inSight);
    const top = anchor?.getBoundingClientRect().top ?? 0;
    this.#remove((card) => below.includes(card) || above.includes(card));
    if (above.length) scrollBy(0, (anchor?.getBoundingClientRect().top ?? 0) - top);
  }
}

/**
 * A store that was restored from a backup gives out ids again, so the time is part of the key.
 * @param {Request} request
 */
function keyOf({ id, time, session }) {
  return `${id} ${time} ${session}`;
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
  next.scrollIntoView({ block: next.offsetHeight < innerHeight * 0.8 ? "nearest" : "start" });
}
