// The requests that wait, on the page of their session.

import { button, h, update } from "./dom.js";
import { counted } from "./format.js";
import { Due } from "./reader.js";
import { Requests, readPending } from "./requests.js";

/**
 * @import { News } from "./types.js"
 * @import { User } from "./user.js"
 */

const maxShown = 25;
/** From this width down, pages.css puts the settings below the requests. */
const singleColumn = matchMedia("(max-width: 56rem)");

export class SessionRequests {
  #due = new Due();
  /** Whether the person has asked for the requests that are not yet shown. */
  #invited = true;
  #heading = h("h2");
  #rest = h("span");
  #requests;

  /**
   * @param {string} session
   * @param {User} user
   * @param {() => void} refresh
   */
  constructor(session, user, refresh) {
    this.session = session;
    this.#requests = new Requests(user);
    this.invite = button("", { class: "primary", hidden: true }, () => {
      this.#invited = true;
      this.#due.mark();
      refresh();
    });
    this.element = h("div", {}, h("div", { class: "heading" }, this.#heading, this.#requests.clearButton),
      this.#requests.element, h("div", { class: "empty rest" }, this.#rest, this.invite));
  }

  /** @param {News} news What may have changed the requests. */
  doubt(news) {
    this.#requests.hear(news);
    this.#due.mark();
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    await this.#due.run(() => this.#read(signal));
  }

  /** @param {AbortSignal} signal */
  async #read(signal) {
    const { items, total } = await readPending({ session: this.session }, maxShown, "", signal);
    // In one column, a new request's buttons would take the place of a setting's.
    const shown = singleColumn.matches && !this.#invited ? items.filter((request) => this.#requests.has(request)) : items;
    const held = items.length - shown.length;
    this.#invited = false;
    update(this.#heading, total ? `${counted(total, "request")} waiting` : "Requests");
    update(this.#rest, total > items.length ? `${total - items.length} more appear as these are answered.` : `Nothing ${total ? "else " : ""}is waiting.`);
    update(this.invite, `Show ${counted(held, "new request")}`);
    this.#rest.hidden = held > 0;
    this.invite.hidden = held === 0;
    await this.#requests.show(shown, signal);
  }
}
