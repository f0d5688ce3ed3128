// The freezes in force, and the controls that begin and end one.

import { withQuery } from "./api.js";
import { frozenSessions, readFreezes } from "./banner.js";
import { h } from "./dom.js";
import { Feedback } from "./feedback.js";
import { actorName, capitalised, clock, labelList, parseLabels } from "./format.js";
import { choiceField } from "./listing.js";
import { RevocableList } from "./revocable.js";
import { anySession } from "./sessions.js";
import { actionButton } from "./steady.js";

/**
 * @import { Freeze } from "./types.js"
 * @import { User } from "./user.js"
 */

const durations = new Map([["15m", "15 minutes"], ["1h", "1 hour"], ["8h", "8 hours"], ["24h", "24 hours"]]);

export class Freezes {
  #list = new RevocableList({ act: "End freeze", ended: "Ended", none: "No session is frozen." });

  /** @param {User} user */
  constructor(user) {
    this.user = user;
    this.element = h("section", { class: "card freezes" }, h("h2", {}, "Freezes"),
      h("p", { class: "muted" }, "A freeze stops the sessions' turns and denies their new requests. Nothing can be allowed in them until it ends."),
      user.mayFreeze && this.#form(), this.#list.element);
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    const freezes = await readFreezes(signal);
    this.#list.show(freezes.map((freeze) => ({
      key: JSON.stringify([freeze.labels, freeze.since]),
      about: about(freeze),
      end: this.#mayEnd(freeze) ? () => this.user.change("DELETE", withQuery("v1/freezes", { label: labelList(freeze.labels) })) : undefined,
    })));
  }

  /** @param {Freeze} freeze */
  #mayEnd({ within }) {
    const teams = Object.entries(this.user.labels).every(([key, value]) => within?.[key] === value);
    return this.user.admin || (this.user.mayFreeze && teams);
  }

  #form() {
    const own = this.user.admin ? "" : labelList(this.user.labels).join(", ");
    const labels = h("input", { name: "labels", type: "text", value: own, required: true, placeholder: "team=red, env=prod", autocomplete: "off", autocapitalize: "off" });
    const reason = h("input", { name: "reason", type: "text", required: true, maxlength: "300", autocomplete: "off" });
    const term = choiceField("for", "For", "Until it is ended", [...durations.keys()], (duration) => durations.get(duration));
    const all = h("input", { name: "all", type: "checkbox" });
    const feedback = new Feedback();
    const form = h("form", { class: "fields" },
      h("label", {}, "Sessions with the labels", labels), this.user.admin && h("label", { class: "check" }, all, "Or all sessions"),
      h("label", {}, "Reason", reason), h("label", {}, "For", term), actionButton("Freeze", { class: "danger" }), feedback.element);
    all.onchange = () => (labels.disabled = all.checked);
    const freeze = async () => {
      const selected = all.checked ? {} : parseLabels(labels.value);
      if (!all.checked && !Object.keys(selected).length) throw new Error("Give labels as key=value.");
      await this.user.change("POST", "v1/freezes", { labels: selected, reason: reason.value, for: term.value || undefined });
      reason.value = "";
      // A failure here says nothing about the freeze, so it is not reported.
      const matches = await anySession({ label: labelList(selected) }).catch(() => true);
      feedback.say(matches ? "" : "It is in force, but no session that you can see has these labels now. Check their spelling.");
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      freeze().catch((error) => feedback.fail(error));
    };
    return form;
  }
}

/** @param {Freeze} freeze */
function about({ labels, reason, actor, since, until }) {
  return [
    h("strong", {}, capitalised(frozenSessions(labels))), reason && h("div", {}, reason),
    h("small", {}, `By ${actorName(actor)} at `, clock(since), until && ", until ", until && clock(until)),
  ];
}
