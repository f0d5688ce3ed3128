// The remembered answers of a session, each with the request that it was given for.

import { sessionLink } from "./address.js";
import { ifFound, sessionPath } from "./api.js";
import { readRecord } from "./card.js";
import { h, tag } from "./dom.js";
import { commandOf, wholeWords } from "./evidence.js";
import { actorName, clock, relative } from "./format.js";
import { RevocableList } from "./revocable.js";

/**
 * @import { Grant, Session } from "./types.js"
 * @import { User } from "./user.js"
 */

/** @typedef {{what: string, author: string}} Origin */

const maxShown = 200;

export class Grants {
  /** @type {Map<string, Origin>} */
  #origins = new Map();
  #at = 0;
  #list = new RevocableList({ act: "Revoke", ended: "No longer holds", none: "None. Tick “Remember” on a request to answer its repeats too." });
  element = h("section", { class: "card grants" }, h("h2", {}, "Remembered answers"), this.#list.element);

  /** @param {User} user */
  constructor(user) {
    this.user = user;
  }

  /**
   * @param {Session} session
   * @param {number} at The version on view, or 0 for now.
   * @param {AbortSignal} signal
   */
  async show({ id, grants }, at, signal) {
    // One at a time, so that the browser keeps connections for answers.
    for (const grant of grants) {
      if (!this.#origins.has(grant.id)) this.#origins.set(grant.id, await originOf(id, grant, signal));
    }
    if (at !== this.#at) this.#list.clear();
    this.#at = at;
    this.#list.show(grants.map((grant) => ({
      key: grant.id,
      about: this.#about(id, grant),
      end: !at && this.user.mayAnswer ? () => this.user.change("DELETE", sessionPath(id, ["grants", grant.id])) : undefined,
    })));
  }

  /**
   * @param {string} session
   * @param {Grant} grant
   */
  #about(session, { id, effect, title, permission, cwd, given, expires }) {
    const { what = "", author = "" } = this.#origins.get(id) ?? {};
    return [
      h("div", {}, tag(effect, effect === "allow" ? "good" : "bad"), " ", title !== what && title),
      what && h("code", {}, ...wholeWords(what.length > maxShown ? what.slice(0, maxShown) + "…" : what)),
      h("small", {}, id, permission ? ", for " : ", from the session that this one was forked from",
        permission && h("a", { href: sessionLink(session, { request: permission }) }, `request ${permission}`),
        author && ` by ${author}`, given && " at ", given && clock(given), effect === "allow" && cwd && `, in ${cwd}`,
        expires && "; expires ", expires && relative(expires)),
    ];
  }
}

/**
 * @param {string} session
 * @param {Grant} grant
 * @param {AbortSignal} signal
 * @returns {Promise<Origin>}
 */
async function originOf(session, { permission }, signal) {
  const record = permission ? await ifFound(readRecord(session, permission, signal)) : undefined;
  if (!record) return { what: "", author: "" };
  const { request, resolution } = record;
  const what = commandOf(request) || request.paths?.join(" ") || (JSON.stringify(request.input) ?? "");
  return { what, author: resolution ? actorName(resolution.actor) : "" };
}
