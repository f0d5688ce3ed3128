// A session's events, newest first. Each links to the state that it left.

import { list, sessionPath } from "./api.js";
import { button, fill, h } from "./dom.js";
import { actorName, clock, sentence, sessionLink } from "./format.js";

/** @import { List, LogEvent } from "./types.js" */

const pageSize = 100;

export class Timeline {
  /** The newest version shown, and the one before the oldest. */
  #newest = 0;
  #before = 0;
  #wanted = pageSize;
  /** The titles of requests, for their later events. @type {Map<string, string>} */
  #titles = new Map();
  #list = h("ol", { class: "timeline" });

  /**
   * @param {string} session
   * @param {() => void} refresh
   */
  constructor(session, refresh) {
    this.session = session;
    this.earlier = button("Show earlier events", { class: "quiet", hidden: true }, () => {
      this.#wanted = this.#newest - this.#before + pageSize;
      refresh();
    });
    this.element = h("section", { class: "card history" },
      h("h2", {}, "Timeline"), h("p", { class: "muted" }, "Pick an event to see the session as it was then."),
      h("div", { class: "scroll" }, this.#list, this.earlier));
  }

  /**
   * @param {number} version The session's newest.
   * @param {number} picked The version on view, or 0 for now.
   */
  async show(version, picked) {
    const from = Math.max(0, version - this.#wanted);
    if (this.#newest < from) {
      this.#newest = this.#before = from;
      fill(this.#list);
    }
    while (this.#newest < version) {
      const rows = await this.#load(this.#newest, version);
      this.#list.prepend(...rows);
      this.#newest += rows.length;
    }
    while (this.#before > from) {
      const after = Math.max(from, this.#before - pageSize);
      this.#list.append(...(await this.#load(after, this.#before)));
      this.#before = after;
    }
    this.earlier.hidden = this.#before === 0;
    for (const link of this.#list.querySelectorAll("a")) link.ariaCurrent = link.dataset.version === String(picked) ? "true" : null;
  }

  /**
   * @param {number} after
   * @param {number} through
   */
  async #load(after, through) {
    const limit = Math.min(pageSize, through - after);
    /** @type {List<LogEvent>} */
    const { items } = await list((query) => sessionPath(this.session, ["history"], query), limit, String(after));
    if (!items.length) throw new Error("The session's events cannot be read.");
    return items.map((event) => this.#row(event)).reverse();
  }

  /** @param {LogEvent} event */
  #row({ type, data, version, actor, time }) {
    if (type === "permission_requested") this.#titles.set(data.id, data.title);
    const resolved = type === "permission_resolved";
    return h("li", { "data-type": type, "data-outcome": resolved && data.outcome },
      h("a", { href: sessionLink(this.session, version), "data-version": String(version) },
        h("strong", {}, resolved ? `Permission ${data.outcome}` : sentence(type)),
        h("span", { class: "version" }, `v${version}`),
        h("span", { class: "detail" }, this.#detail(type, data)),
        h("small", {}, clock(time), ` · ${actorName(actor)}`)));
  }

  /**
   * @param {string} type
   * @param {LogEvent["data"]} data
   * @returns {string | undefined}
   */
  #detail(type, data) {
    switch (type) {
      case "mode_changed":
      case "model_changed":
        return [data.previous, data.mode ?? data.model].filter(Boolean).join(" → ");
      case "thought_level_changed":
        return data.cleared ? "cleared" : String(data.thought.value ?? data.thought.budgetTokens ?? (data.thought.enabled ? "on" : "off"));
      case "change_requested":
      case "change_confirmed":
      case "change_declined":
      case "change_failed":
      case "option_changed":
        return `${data.setting}: ${data.value}${data.reason ? ` (${data.reason})` : ""}`;
      case "permission_approved":
      case "permission_resolved":
      case "permission_released":
      case "tool_call_failed":
        return this.#titles.get(data.permission) ?? data.permission;
      case "mandate_changed":
        return `ceiling ${data.ceiling ?? "none"}; ${data.frozen ?? "not frozen"}`;
      case "policy_set":
        return [data.ceiling && `ceiling ${data.ceiling}`, data.auto && "automatic answers", data.expireNs && "requests expire"].filter(Boolean).join(", ");
    }
    const said = data.setting ?? data.title ?? data.content ?? data.reason ?? data.mode ?? data.agent ?? data.grant;
    return typeof said === "string" ? said.slice(0, 300) : undefined;
  }
}
