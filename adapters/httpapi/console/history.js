// Reads a session's events, and knows what the requests that they mention were for.

import { get, list, sessionPath } from "./api.js";
import { eventDetail, requestName, requestOf } from "./events.js";

/** @import { AuditRow, List, LogEvent } from "./types.js" */

export class History {
  /** @type {Map<string, string>} */
  #requests = new Map();

  /** @param {string} session */
  constructor(session) {
    this.session = session;
  }

  /**
   * Returns the events past one version through another, oldest first.
   * @param {number} after
   * @param {number} through
   * @param {AbortSignal} signal
   */
  async read(after, through, signal) {
    /** @type {List<LogEvent>} */
    const { items } = await list((page) => get(sessionPath(this.session, ["history"], page), signal), through - after, String(after));
    for (const event of items) {
      const id = requestOf(event);
      if (event.type === "permission_requested") this.#requests.set(id, requestName(event.data));
      if (id && !this.#requests.has(id)) this.#requests.set(id, await this.#lookUp(id, signal));
    }
    return items;
  }

  /** @param {LogEvent} event */
  detail(event) {
    const id = requestOf(event);
    return id ? `${id} · ${this.#requests.get(id)}` : eventDetail(event);
  }

  /**
   * Names a request that was raised before the events that have been read. The audit has p7 in its seventh row.
   * @param {string} id
   * @param {AbortSignal} signal
   */
  async #lookUp(id, signal) {
    /** @type {List<AuditRow>} */
    const { items } = await get(sessionPath(this.session, ["audit"], { after: Number(id.slice(1)) - 1, limit: 1 }), signal);
    return requestName(items.find((row) => row.id === id) ?? {});
  }
}
