// One request by itself, with all that became of it.

import { sessionLink } from "./address.js";
import { isLost, readSession } from "./api.js";
import { Card, readRecord } from "./card.js";
import { fill, h, pageTitle, update } from "./dom.js";
import { explain } from "./feedback.js";
import { governs } from "./news.js";
import { grounds } from "./outcome.js";

/**
 * @import { News, RequestRecord } from "./types.js"
 * @import { User } from "./user.js"
 */

export class RecordView {
  /** @type {Card | undefined} */
  #card;
  #grounds = h("dl", { class: "grounds" });
  element = h("div", { class: "record" });

  /**
   * @param {string} session
   * @param {string} id
   * @param {User} user
   * @param {boolean} answerable
   */
  constructor(session, id, user, answerable) {
    this.session = session;
    this.id = id;
    this.user = user;
    this.answerable = answerable;
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    try {
      const record = await readRecord(this.session, this.id, signal);
      // A store that was restored from a backup gives out ids again.
      if (record.request.time !== this.#card?.request.time) this.#card = undefined;
      if (!this.#card && record.resolution) record.request = await this.#asItWas(record, signal);
      this.#show(record);
      return record;
    } catch (error) {
      if (!isLost(error)) throw error;
      const why = error.code === "not_found" ? "The request that this address names is not here, or your token does not reach it." : explain(error);
      this.#card = undefined;
      fill(this.element, h("p", { class: "notice missed", role: "status" }, why));
    }
  }

  /**
   * A record has the session's agent, directory and labels of now, which may be others than the request's.
   * @param {RequestRecord} record
   * @param {AbortSignal} signal
   */
  async #asItWas({ request, version }, signal) {
    const { agent, cwd, labels } = await readSession(this.session, version, signal);
    return { ...request, agent, cwd, labels };
  }

  /** @param {RequestRecord} record */
  #show(record) {
    if (!this.#card) {
      this.#card = new Card(record.request, this.user, this.answerable && !record.resolution);
      this.#card.element.append(this.#grounds);
      fill(this.element, this.#card.element);
    }
    this.#card.show(record.request);
    if (record.resolution) this.#card.settle(record.resolution);
    update(this.#grounds, ...grounds(record));
  }
}

/** The page that a webhook links to. It has no other request, so none can be taken for this one. */
export class RequestPage {
  #more = h("p", { class: "muted more" });
  #view;

  /**
   * @param {string} session
   * @param {string} id
   * @param {User} user
   */
  constructor(session, id, user) {
    this.#view = new RecordView(session, id, user, true);
    this.element = h("div", { class: "narrow" }, h("div", { class: "heading" }, pageTitle(`Request ${id}`)), this.#view.element, this.#more);
  }

  open() {}

  /** @param {News} news */
  hear(news) {
    return news.session === this.#view.session || governs(news);
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    const record = await this.#view.load(signal);
    update(this.#more, record && h("a", { href: sessionLink(this.#view.session, { at: record.version }) }, "See it in the session's timeline"));
  }
}
