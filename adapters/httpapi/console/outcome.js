// Says how a request ended, and on whose authority.

import { linkTo, sessionLink } from "./address.js";
import { meaningOf } from "./answers.js";
import { h, terms } from "./dom.js";
import { actorName, clock, sentence } from "./format.js";

/** @import { Request, RequestRecord, Resolution } from "./types.js" */

const mechanisms = new Map([
  ["level", "the session's automatic answers"],
  ["grant", "a remembered answer"],
  ["ceiling", "the ceiling"],
  ["freeze", "a freeze"],
  ["deadline", "its deadline"],
]);

/**
 * Names who or what settled a request.
 * @param {string} actor As "kind:id".
 * @param {string} via
 */
export function decider(actor, via) {
  if (!actor.startsWith("policy:")) return actor;
  if (via === "rule") return actor === "policy:rule" ? "a rule" : `rule ${actor.slice("policy:".length)}`;
  return mechanisms.get(via) ?? actor;
}

/**
 * The outcome in one line.
 * @param {Request} request
 * @param {Resolution} resolution
 */
export function outcomeLine(request, { outcome, actor, via, time, option, reason }) {
  const plain = request.options.some((offered) => offered.id === option && !meaningOf(offered) && offered.kind.endsWith("_once"));
  return [
    h("strong", {}, sentence(outcome)), ` by ${decider(actorName(actor), via)} at `, clock(time),
    via === "answer" && option && !plain && ` · ${optionName(request, option)}`, reason && ` · ${reason}`,
  ];
}

/**
 * All that the log knows of how a request was settled.
 * @param {RequestRecord} record
 */
export function grounds({ request, resolution, policy, grant, told, unused }) {
  if (!resolution) return [];
  const approvals = (request.approvals ?? []).map(({ actor, time, reason }) =>
    h("div", {}, `${actorName(actor)} at `, clock(time), reason && ` · ${reason}`));
  return terms(
    ["Option", resolution.option && optionName(request, resolution.option)],
    ["Reason", resolution.reason],
    ["Earlier approvals", ...approvals],
    ["Rule", ...(policy ? [
      `${resolution.actor.id}, in `, h("a", { href: linkTo("policy", { at: policy.version }) }, `version ${policy.version} of the policy`),
      `, applied by ${actorName(policy.actor)} at `, clock(policy.time),
    ] : [])],
    ["Remembered answer", ...(grant ? [
      grant.id, grant.actor && `, given by ${actorName(grant.actor)}`, grant.given && " at ", grant.given && clock(grant.given),
      grant.permission && " for ",
      grant.permission && h("a", { href: sessionLink(request.session, { request: grant.permission }) }, `request ${grant.permission}`),
    ] : [resolution.grant])],
    ["The agent was told", told && optionName(request, told)],
    ["The agent did not use it", unused]);
}

/**
 * @param {Request} request
 * @param {string} id
 */
function optionName({ options }, id) {
  const option = options.find((offered) => offered.id === id);
  if (!option) return id;
  return meaningOf(option) ? `${option.name} (${meaningOf(option)})` : option.name;
}
