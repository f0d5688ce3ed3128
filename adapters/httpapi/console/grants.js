// The remembered answers of a session, each with the request that it was given for.

import { sessionLink } from "./address.js";
import { Alarm } from "./alarm.js";
import { ifFound, sessionPath } from "./api.js";
import { readRecord } from "./card.js";
import { changeOf } from "./change.js";
import { isChanged } from "./diff.js";
import { h, tag } from "./dom.js";
import { commandOf, wholeWords } from "./evidence.js";
import { actorName, clock, relative, shortened } from "./format.js";
import { RevocableList } from "./revocable.js";

/**
 * @import { Grant, Request, Session } from "./types.js"
 * @import { User } from "./user.js"
 */

/** @typedef {{what: string, author: string}} Origin */

export class Grants {
  /** @type {Map<string, Origin>} */
  #origins = new Map();
  #at = 0;
  #list = new RevocableList({ act: "Revoke", ended: "No longer holds", none: "None. Tick “Remember” on a request to answer its repeats too." });
  element = h("section", { class: "card grants" }, h("h2", {}, "Remembered answers"), this.#list.element);

  /**
   * @param {User} user
   * @param {() => void} refresh
   */
  constructor(user, refresh) {
    this.user = user;
    this.alarm = new Alarm(refresh);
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
    this.alarm.set(at ? [] : grants.map(({ expires }) => expires));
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
      what && h("code", {}, ...wholeWords(shortened(what))),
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
  return { what: gist(request), author: resolution ? actorName(resolution.actor) : "" };
}

/**
 * Returns what tells a request from others with its title.
 * @param {Request} request
 */
function gist(request) {
  const change = [request.content].flat().map(changeOf).find(Boolean);
  const lines = change?.lines.filter(isChanged).slice(0, 3).map(({ mark, text }) => mark + text.trim());
  return commandOf(request) || (change && [change.name, ...(lines ?? [])].join("\n")) || JSON.stringify(request.input) || (request.paths?.join(" ") ?? "");
}
