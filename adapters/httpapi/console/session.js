// The page of one session, now or at a past version.

import { linkHere } from "./address.js";
import { isLost, readSession } from "./api.js";
import { fill, h, pageTitle, terms, update } from "./dom.js";
import { explain } from "./feedback.js";
import { fullStop, labelList, phaseTag } from "./format.js";
import { Grants } from "./grants.js";
import { History } from "./history.js";
import { changesCards, governs } from "./news.js";
import { Picked } from "./picked.js";
import { Settings } from "./picker.js";
import { Timeline } from "./timeline.js";
import { SessionRequests } from "./waiting.js";

/**
 * @import { News, Session } from "./types.js"
 * @import { User } from "./user.js"
 */

export class SessionPage {
  #address = new URLSearchParams();
  /** All that the page holds of the session, which goes if the session does. @type {SessionView | undefined} */
  #view;
  #phase = h("span");
  #body = h("div");

  /**
   * @param {string} id
   * @param {User} user
   * @param {() => void} refresh
   */
  constructor(id, user, refresh) {
    this.id = id;
    this.user = user;
    this.refresh = refresh;
    this.element = h("div", { class: "wide" }, h("div", { class: "title" }, pageTitle(id), this.#phase), this.#body);
  }

  /** @param {URLSearchParams} address */
  open(address) {
    this.#address = address;
    this.#view?.timeline.open(address);
  }

  /** @param {News} news */
  hear(news) {
    const concerned = news.session === this.id || governs(news);
    if (news.type === "missed" || governs(news) || (concerned && changesCards(news))) this.#view?.requests.doubt(news);
    return concerned;
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    try {
      const now = await readSession(this.id, 0, signal);
      if (!this.#view) {
        this.#view = new SessionView(this.id, this.user, this.refresh);
        this.#view.timeline.open(this.#address);
        fill(this.#body, this.#view.element);
      }
      update(this.#phase, phaseTag(await this.#view.show(now, this.#address.get("at") ?? "", signal)));
    } catch (error) {
      if (!isLost(error)) throw error;
      this.#view = undefined;
      fill(this.#phase);
      const why = error.code === "not_found" ? "There is no such session, or your token does not reach it." : explain(error);
      fill(this.#body, h("p", { class: "notice missed", role: "status" }, why));
    }
  }
}

class SessionView {
  #facts = h("dl", { class: "facts" });
  #notices = h("div", { role: "status" });
  #at = 0;

  /**
   * @param {string} id
   * @param {User} user
   * @param {() => void} refresh
   */
  constructor(id, user, refresh) {
    const history = new History(id);
    this.requests = new SessionRequests(id, user, refresh);
    this.picked = new Picked(history, user);
    this.settings = new Settings(user);
    this.grants = new Grants(user, refresh);
    this.timeline = new Timeline(history, refresh);
    this.timeline.element.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest("[aria-current]")) this.picked.reveal();
    });
    // Each column grows downwards by itself, so a new request moves no button of another.
    this.element = h("div", {}, this.#facts, this.#notices,
      h("div", { class: "columns" },
        h("div", { class: "middle" }, this.requests.element, this.picked.element),
        h("div", { class: "side stack" }, this.settings.element, this.grants.element),
        this.timeline.element));
  }

  /**
   * Returns the state that it shows.
   * @param {Session} now
   * @param {string} asked The version in the address, if there is one.
   * @param {AbortSignal} signal
   */
  async show(now, asked, signal) {
    const at = /^\d+$/.test(asked) && Number(asked) <= now.version ? Number(asked) : 0;
    const session = at ? await this.picked.show(at, now.version, signal) : now;
    this.requests.element.hidden = at > 0;
    this.picked.element.hidden = at === 0;
    update(this.#facts, ...facts(session));
    update(this.#notices, ...notices(session),
      asked && !at && h("p", { class: "notice" }, `The session has no version ${asked}. This is how it is now. `, h("a", { href: linkHere({ at: "" }) }, "Dismiss")));
    this.settings.show(session, !at);
    if (at && at !== this.#at) this.picked.reveal();
    this.#at = at;
    await Promise.all([this.grants.show(session, at, signal), this.timeline.show(now.version, at, signal), this.requests.load(signal)]);
    return session;
  }
}

/** @param {Session} session */
function facts({ agent, cwd, level, ceiling, policy, labels }) {
  return terms(["Agent", agent], ["Directory", cwd], ["Labels", labelList(labels).join(", ")],
    ["Level", level], ["Ceiling", ceiling], ["Automatic answers", policy.auto && "on"]);
}

/** @param {Session} session */
function notices({ frozen, blocked, aboveCeiling, inferred }) {
  return [
    frozen && h("p", { class: "notice bad" }, fullStop(`Nothing can be allowed: ${frozen}`)),
    blocked && h("p", { class: "notice bad" }, fullStop(`Prompts are blocked: ${blocked}`)),
    aboveCeiling && h("p", { class: "notice bad" }, "The agent is in a mode above its ceiling."),
    inferred && h("p", { class: "notice" }, "The mode was read from chat text. The agent has not confirmed it."),
  ];
}
