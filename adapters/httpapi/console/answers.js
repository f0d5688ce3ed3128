// The controls with which a request is answered.

import { h, update } from "./dom.js";
import { explainRefusal } from "./feedback.js";
import { actionButton } from "./steady.js";

/** @import { Option, Refusal, Request } from "./types.js" */

/** @typedef {{option: string, reason: string, remember: boolean}} Answer */

// The name of an option is the agent's to choose, so its kind is spelt out too.
const kinds = new Map([
  ["allow_once", { effect: "allow", meaning: "allow once", style: "primary", plain: "allow" }],
  ["allow_always", { effect: "allow", meaning: "allow always", style: "", plain: "always allow" }],
  ["reject_once", { effect: "deny", meaning: "deny", style: "danger", plain: "reject" }],
  ["reject_always", { effect: "deny", meaning: "deny always", style: "danger", plain: "reject always" }],
]);

/** @type {Option} */
const bareDeny = { id: "", name: "Deny", kind: "reject_once" };

/**
 * Says what an option does, unless its name does.
 * @param {Option} option
 */
export function meaningOf({ name, kind, mode, leadsTo }) {
  const { meaning = "unknown kind", plain = "" } = kinds.get(kind) ?? {};
  if (mode) return `${meaning} → mode ${mode}`;
  if (leadsTo) return `${meaning} → level ${leadsTo}`;
  return [meaning, plain].includes(name.toLowerCase()) ? "" : meaning;
}

export class Answers {
  #reason = h("input", { type: "text", class: "reason", placeholder: "Reason (optional)", "aria-label": "Reason", maxlength: "300", autocomplete: "off" });
  #remember = h("input", { type: "checkbox" });
  /** @type {Map<Option, HTMLButtonElement>} */
  #buttons;
  /** Says why options cannot be chosen. */
  refusals = h("ul", { class: "refusals" });

  /**
   * @param {Request} request
   * @param {string} titleId That of the element which says what is answered.
   * @param {(effect: string, answer: Answer) => void} send
   */
  constructor({ kind, needs, options }, titleId, send) {
    this.send = send;
    // What has approvers can be allowed only once, and no answer to it is remembered.
    const offered = options.filter((option) => !needs || option.kind !== "allow_always");
    if (!offered.some((option) => kinds.get(option.kind)?.effect === "deny")) offered.push(bareDeny);
    this.#buttons = new Map(offered.map((option) => [option, this.#button(option)]));
    this.element = h("div", { class: "answers", role: "group", "aria-labelledby": titleId },
      h("div", { class: "extras" }, this.#reason,
        kind !== "switch_mode" && !needs && h("label", { class: "remember" }, this.#remember, "Remember for this session")),
      h("div", { class: "actions" }, ...this.#buttons.values()));
  }

  /**
   * @param {string} effect
   * @param {string} option Empty for the plain allow or deny.
   */
  choose(effect, option) {
    this.send(effect, { option, reason: this.#reason.value.trim(), remember: this.#remember.checked });
  }

  /**
   * Marks the options that the server would refuse. Their buttons keep their size.
   * @param {Refusal[]} refusals
   * @param {boolean} approved Whether this user's allow has been counted.
   */
  mark(refusals, approved) {
    /** @type {Map<string, string[]>} */
    const named = new Map();
    for (const [option, element] of this.#buttons) {
      const refusal = refusals.find((each) => each.option === option.id);
      const effect = kinds.get(option.kind)?.effect;
      element.ariaDisabled = refusal || !effect || (approved && effect === "allow") ? "true" : null;
      const why = refusal && explainRefusal(refusal);
      if (why) named.set(why, [...(named.get(why) ?? []), option.name]);
    }
    update(this.refusals, ...[...named].map(([why, names]) => h("li", {}, h("strong", {}, names.join(", ")), " – ", why)));
  }

  /** @param {Option} option */
  #button(option) {
    const kind = kinds.get(option.kind);
    const element = actionButton(option.name, { class: kind?.style, "data-option": option.id }, () => kind && this.choose(kind.effect, option.id));
    if (meaningOf(option)) element.append(h("small", {}, meaningOf(option)));
    return element;
  }
}
