// The page of one session, now or at a past version.

import { Problem, call, sessionPath } from "./api.js";
import { alertLine, button, coalesce, fill, h, messageOf, tag } from "./dom.js";
import { actorName, clock, phaseTag, relative, sessionLink } from "./format.js";
import { Picker, standardSettings } from "./picker.js";
import { Requests } from "./requests.js";
import { Timeline } from "./timeline.js";

/** @import { Grant, LogEvent, Resolution, Session } from "./types.js" */

export class SessionPage {
  #at = 0;
  #sought = "";
  #missed = h("p", { class: "notice missed", role: "status", hidden: true });
  /** @type {Map<string, Picker>} */
  #pickers = new Map();
  #errors = alertLine();
  #phase = h("span");
  #facts = h("p", { class: "facts" });
  #notices = h("div", { class: "notices" });
  #settings = h("div");
  #grants = h("ul", { class: "grants" });
  #requestsSlot = h("div", { class: "slot" });
  refresh = coalesce(() => this.#load(), this.#errors);

  /**
   * @param {string} id
   * @param {string} whyNot Why this user cannot change anything, if so.
   */
  constructor(id, whyNot) {
    this.id = id;
    this.whyNot = whyNot;
    this.requests = new Requests(whyNot);
    this.timeline = new Timeline(id, this.refresh);
    this.body = h("div", { class: "columns", hidden: true },
      h("div", { class: "stack" }, this.#missed, this.#notices, h("h2", { class: "unseen" }, "Requests"), this.#requestsSlot,
        h("section", { class: "card" }, h("h2", {}, "Settings"), this.#settings),
        h("section", { class: "card" }, h("h2", {}, "Remembered answers"), this.#grants)),
      this.timeline.element);
    this.element = h("div", {},
      h("div", { class: "heading" },
        h("div", {}, h("div", { class: "title" }, h("h1", { tabindex: "-1" }, id), this.#phase), this.#facts), this.requests.clearButton),
      this.#errors, this.body);
  }

  /** @param {LogEvent} event */
  concerns(event) {
    return event.session === this.id || ["policy_applied", "frozen", "unfrozen"].includes(event.type);
  }

  /** @param {number} version The version to show from the next refresh on, or 0 for now. */
  pick(version) {
    this.#at = version;
  }

  /** @param {string} request The request to go to at the next refresh, or "" for none. */
  seek(request) {
    this.#sought = request;
    this.#missed.hidden = true;
  }

  async #load() {
    const at = this.#at;
    const sought = this.#sought;
    /** @type {Session} */
    const now = await call("GET", sessionPath(this.id)).catch((error) => {
      if (error instanceof Problem && error.status === 404) this.body.hidden = this.#facts.hidden = this.#phase.hidden = true;
      throw error;
    });
    /** @type {Session} */
    const session = at ? await call("GET", sessionPath(this.id, [], { at: String(at) })) : now;
    const requests = at ? new Requests("This was waiting at the time.") : this.requests;
    if (this.#requestsSlot.firstChild !== requests.element) fill(this.#requestsSlot, requests.element);
    this.#show(session, at ? now.version : 0);
    await Promise.all([requests.show(session.pending), this.timeline.show(now.version, at)]);
    if (sought && sought === this.#sought) {
      this.#sought = "";
      if (!requests.focus(this.id, sought)) await this.#showEnd(sought);
    }
  }

  /**
   * Says what became of a request, so that no other is taken for it.
   * @param {string} request
   */
  async #showEnd(request) {
    /** @type {{resolution?: Resolution}} */
    const { resolution } = await call("GET", sessionPath(this.id, ["permissions", request])).catch((error) => {
      if (error instanceof Problem && error.status === 404) return {};
      throw error;
    });
    if (resolution) {
      fill(this.#missed, `Request ${request} was ${resolution.outcome} by ${actorName(resolution.actor)} at `, clock(resolution.time));
    } else {
      fill(this.#missed, "The request that this link names is not here.");
    }
    this.#missed.hidden = false;
  }

  /**
   * @param {Session} session
   * @param {number} newest The newest version if the session is a past one, or else 0.
   */
  #show(session, newest) {
    const editable = !newest && !this.whyNot;
    this.body.hidden = this.#facts.hidden = this.#phase.hidden = false;
    fill(this.#phase, phaseTag(session));
    fill(this.#facts, ...facts(session).map((fact) => fact && h("span", {}, fact)));
    fill(this.#notices,
      newest > 0 && h("p", { class: "notice past", role: "status" },
        h("span", {}, `As it was at version ${session.version} of ${newest}, `, clock(session.updated)),
        h("a", { href: sessionLink(this.id), "data-key": "now" }, "Back to now")),
      session.frozen && h("p", { class: "notice bad" }, `Nothing can be allowed: ${session.frozen}`),
      session.blocked && h("p", { class: "notice bad" }, `Prompts are blocked: ${session.blocked}`),
      session.aboveCeiling && h("p", { class: "notice bad" }, "The agent is above its ceiling, so nothing can be allowed."),
      session.inferred && h("p", { class: "notice" }, "The mode was read from chat text. The agent has not confirmed it."));
    this.#showSettings(session, editable && session.phase !== "closed");
    fill(this.#grants, ...session.grants.map((grant) => this.#grant(grant, editable)),
      !session.grants.length && h("li", { class: "muted" }, "None. Tick “Remember” on a request to answer its repeats too."));
  }

  /**
   * @param {Session} session
   * @param {boolean} editable
   */
  #showSettings({ settings }, editable) {
    const names = new Set([...standardSettings.keys(), ...settings.map(({ name }) => name)]);
    for (const name of names) {
      const picker = this.#pickers.get(name) ?? new Picker(this.id);
      if (!this.#pickers.has(name)) this.#settings.append(picker.element);
      this.#pickers.set(name, picker);
      picker.show(settings.find((setting) => setting.name === name) ?? { name }, editable);
    }
    for (const [name, picker] of this.#pickers) picker.element.hidden = !names.has(name);
  }

  /**
   * @param {Grant} grant
   * @param {boolean} editable
   */
  #grant(grant, editable) {
    const revoke = () => call("DELETE", sessionPath(this.id, ["grants", grant.id])).catch((error) => fill(this.#errors, messageOf(error)));
    return h("li", {},
      tag(grant.effect, grant.effect === "allow" ? "good" : "bad"),
      h("span", { class: "what" }, grant.title, grant.expires && h("small", {}, " expires ", relative(grant.expires))),
      editable && button("Revoke", { class: "danger", "data-key": grant.id }, revoke));
  }
}

/** @param {Session} session */
function facts({ agent, cwd, level, ceiling, policy, labels }) {
  return [
    agent, cwd, level && `level ${level}`, ceiling && `ceiling ${ceiling}`, policy.auto && "automatic answers",
    ...Object.entries(labels ?? {}).map(([key, value]) => `${key}=${value}`),
  ];
}
