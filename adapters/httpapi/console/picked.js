// The event that has been picked in a timeline: who did what, and the request that it is about.

import { linkHere, sessionLink } from "./address.js";
import { readSession } from "./api.js";
import { fill, h, update } from "./dom.js";
import { eventAuthor, eventName, requestName, requestOf } from "./events.js";
import { block } from "./evidence.js";
import { clock, shortened } from "./format.js";
import { pretty } from "./json.js";
import { RecordView } from "./record.js";

/**
 * @import { History } from "./history.js"
 * @import { LogEvent, Session } from "./types.js"
 * @import { User } from "./user.js"
 */

export class Picked {
  /** The past does not change, so it is read once. @type {{session: Session, record?: RecordView} | undefined} */
  #then;
  #notice = h("p", { class: "notice past" });
  element = h("div", { class: "picked" });

  /**
   * @param {History} history
   * @param {User} user
   */
  constructor(history, user) {
    this.history = history;
    this.user = user;
  }

  /**
   * Shows an event, and returns the session as that left it.
   * @param {number} version
   * @param {number} newest
   * @param {AbortSignal} signal
   */
  async show(version, newest, signal) {
    const known = this.#then?.session.version === version ? this.#then : undefined;
    await known?.record?.load(signal);
    this.#then = known ?? (await this.#read(version, signal));
    const { session } = this.#then;
    update(this.#notice, h("span", {}, `As it was at version ${version} of ${newest}`), h("a", { href: linkHere({ at: "" }) }, "Back to now"));
    return session;
  }

  reveal() {
    this.#notice.scrollIntoView({ block: "nearest" });
  }

  /**
   * @param {number} version
   * @param {AbortSignal} signal
   */
  async #read(version, signal) {
    const id = this.history.session;
    const [session, [event]] = await Promise.all([readSession(id, version, signal), this.history.read(version - 1, version, signal)]);
    const request = event.type === "grant_revoked" ? await this.#revokedRequest(event, signal) : requestOf(event);
    const record = request ? new RecordView(id, request, this.user, false) : undefined;
    await record?.load(signal);
    const others = session.pending.filter((pending) => pending.id !== request);
    fill(this.element, this.#notice,
      h("section", { class: "card event" }, h("h2", {}, eventName(event)),
        h("p", {}, `By ${eventAuthor(event)} at `, clock(event.time)),
        !record && h("p", { class: "muted" }, shortened(this.history.detail(event))),
        h("details", {}, h("summary", {}, "The event as it is stored"), block("JSON", pretty(event)))),
      record?.element,
      others.length > 0 && h("section", { class: "card others" }, h("h2", {}, "Other requests that were waiting"),
        ...others.map((other) => h("p", {}, h("a", { href: sessionLink(id, { request: other.id }) }, other.id), ` · ${shortened(requestName(other))}`))));
    return { session, record };
  }

  /**
   * @param {LogEvent} event
   * @param {AbortSignal} signal
   */
  async #revokedRequest({ session, version, data }, signal) {
    const before = await readSession(session, version - 1, signal);
    return before.grants.find(({ id }) => id === data.grant)?.permission ?? "";
  }
}
