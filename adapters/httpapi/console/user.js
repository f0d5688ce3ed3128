// The person whom this tab shows, and in whose name it makes changes.

import { call, get } from "./api.js";
import { actorName } from "./format.js";

/** @import { Identity } from "./types.js" */

export class User {
  /** @param {Identity} identity */
  constructor(identity) {
    this.name = actorName(identity.actor);
    this.labels = identity.labels ?? {};
    this.mayAnswer = identity.access === "full" || identity.access === "admin";
    this.admin = identity.access === "admin";
    this.mayFreeze = this.admin || (this.mayAnswer && Object.keys(this.labels).length > 0);
    /** Users with the same key see the same and act as the same. */
    this.key = JSON.stringify(identity);
  }

  /**
   * Sends a change, unless the server has come to take this browser for somebody else.
   * Another tab can replace a cookie, and an operator the name of a token.
   * @template T
   * @param {string} method
   * @param {string} path
   * @param {object} [body]
   * @returns {Promise<T>}
   */
  async change(method, path, body) {
    const now = new User(await get("v1/me"));
    if (now.name !== this.name) throw new Error(`Nothing was sent, because this browser is now signed in as ${now.name}. Reload the page.`);
    return call(method, path, { body });
  }
}
