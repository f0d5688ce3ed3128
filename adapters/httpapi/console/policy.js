// The policy with its history, and the freezes.

import { linkTo } from "./address.js";
import { get, ifFound, list, withQuery } from "./api.js";
import { changeBlock } from "./change.js";
import { linesOfTexts } from "./diff.js";
import { emptyState, h, pageTitle, tag, update } from "./dom.js";
import { Explainer } from "./explain.js";
import { actorName, clock } from "./format.js";
import { Freezes } from "./freezes.js";
import { governs } from "./news.js";

/**
 * @import { List, Policy, PolicyChange } from "./types.js"
 * @import { User } from "./user.js"
 */

export class PolicyPage {
  #at = 0;
  /** Oldest first. @type {PolicyChange[]} */
  #versions = [];
  #explainer = new Explainer();
  #file = h("div", { class: "stack" });
  #history = h("ol", { class: "timeline" });
  #freezes;
  hear = governs;

  /** @param {User} user */
  constructor(user) {
    this.#freezes = new Freezes(user);
    this.element = h("div", {}, h("div", { class: "heading" }, pageTitle("Policy")),
      h("div", { class: "halves" },
        h("div", { class: "stack" }, this.#explainer.element, this.#file),
        h("div", { class: "stack" }, this.#freezes.element,
          h("section", { class: "card history versions" }, h("h2", {}, "History"),
            h("div", { class: "scroll" }, this.#history, h("p", { class: "muted none" }, "No policy has been applied."))))));
  }

  /** @param {URLSearchParams} address */
  open(address) {
    this.#at = Number(address.get("at"));
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    await Promise.all([this.#freezes.load(signal), this.#loadPolicy(signal)]);
  }

  /** @param {AbortSignal} signal */
  async #loadPolicy(signal) {
    /** @type {List<PolicyChange>} */
    const { items } = await list((page) => get(withQuery("v1/policy/log", page), signal), Infinity, String(this.#versions.at(-1)?.version ?? ""));
    const versions = (this.#versions = this.#versions.concat(items));
    const index = this.#at ? versions.findLastIndex(({ version }) => version <= this.#at) : versions.length - 1;
    /** @type {(i: number) => Promise<Policy | undefined> | undefined} */
    const read = (i) => versions[i] && ifFound(get(withQuery("v1/policy", { at: versions[i].version }), signal));
    const [policy, before] = await Promise.all([read(index), read(index - 1)]);
    const inForce = index === versions.length - 1;

    this.#explainer.use(policy?.version ?? 0, inForce ? undefined : policy?.text);
    update(this.#history, ...versions.map((change, i) => versionRow(change, i === index, i === versions.length - 1)).reverse());
    update(this.#file, policy ? fileCard(policy, before, inForce) : emptyState(
      versions.length ? "No such version" : "No policy", "“turnstile policy apply FILE” puts every agent under one."));
  }
}

/**
 * @param {PolicyChange} change
 * @param {boolean} shown
 * @param {boolean} inForce
 */
function versionRow({ version, time, actor }, shown, inForce) {
  return h("li", {}, h("a", { href: linkTo("policy", { at: inForce ? "" : version }), "aria-current": shown && "true" },
    h("strong", {}, `Version ${version}`), h("span", {}, inForce && tag("in force", "good")),
    h("small", {}, clock(time), ` · ${actorName(actor)}`)));
}

/**
 * @param {Policy} policy
 * @param {Policy | undefined} before
 * @param {boolean} inForce
 */
function fileCard({ version, time, actor, text }, before, inForce) {
  const lines = text.replace(/\r?\n$/, "").split(/\r?\n/);
  const rows = h("div", { class: "rows listing" });
  lines.forEach((line, i) => rows.append(h("div", {}, h("span", { class: "number" }, String(i + 1)), h("span", {}, line))));
  return h("section", { class: "card file" },
    h("div", { class: "title" }, h("h2", {}, `Version ${version}`), inForce ? tag("in force", "good") : tag("no longer in force", "warn")),
    h("p", { class: "muted" }, `Applied by ${actorName(actor)} at `, clock(time)),
    h("div", { class: "evidence" },
      h("figure", { class: "block diff whole" }, h("div", { class: "text", tabindex: "0" }, rows)),
      before && changeBlock({ name: `What changed since version ${before.version}`, lines: linesOfTexts(before.text, text) })));
}
