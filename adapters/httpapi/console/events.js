// Words for a session's events.

import { actorName, labelList, sentence } from "./format.js";
import { decider } from "./outcome.js";

/** @import { LogEvent } from "./types.js" */

/** Where an event's own name would say little to a person. */
const names = new Map([
  ["permission_released", "Agent told"],
  ["permission_approved", "Approval counted"],
  ["grant_added", "Answer remembered"],
  ["grant_revoked", "Remembered answer revoked"],
  ["catalog_changed", "Choices offered"],
  ["mandate_changed", "Ceiling or freeze changed"],
  ["call_recorded", "Call made unasked"],
]);

/** The kinds of events that a timeline can be narrowed to, with a pattern for their types. */
export const eventGroups = new Map([
  ["requests", { name: "Requests", types: /^(permission_(requested|approved|resolved)|answer_|allow_|call_recorded)/ }],
  ["answers", { name: "Answers", types: /^(permission_(approved|resolved)|grant_)/ }],
  ["settings", { name: "Settings", types: /^(mode_|model_|thought_|option_|change_|full_access|prompts_)/ }],
  ["limits", { name: "Limits", types: /^(policy_|mandate_|ceiling_|grant_|labels_)/ }],
  ["life", { name: "Turns and starts", types: /^(session_|agent_|hooks_|turn_)/ }],
]);

/** @param {LogEvent} event */
export function eventName({ type, data }) {
  return type === "permission_resolved" ? `Permission ${data.outcome}` : (names.get(type) ?? sentence(type));
}

/** @param {LogEvent} event */
export function eventAuthor({ type, actor, data }) {
  return decider(actorName(actor), type === "permission_resolved" ? data.via : "");
}

/**
 * Returns the id of the request that an event is about, or "".
 * @param {LogEvent} event
 * @returns {string}
 */
export function requestOf({ type, data }) {
  return (type === "permission_requested" ? data.id : data?.permission) ?? "";
}

/**
 * Names a request by what it would run, since its title is the agent's to choose.
 * @param {{title?: string, command?: string}} request
 */
export function requestName({ title, command }) {
  return command || title || "";
}

/**
 * @param {LogEvent} event
 * @returns {string}
 */
export function eventDetail({ type, data = {} }) {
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
      return `${data.setting}: ${data.value ?? ""}${data.reason ? ` (${data.reason})` : ""}`;
    case "labels_changed":
      return labelList(data.labels ?? {}).join(", ");
    case "call_recorded":
      return requestName(data);
    case "mandate_changed":
      return `ceiling ${data.ceiling ?? "none"}; ${data.frozen ?? "not frozen"}`;
    case "policy_set":
      return [data.ceiling && `ceiling ${data.ceiling}`, data.auto && "automatic answers", data.expireNs && "requests expire"].filter(Boolean).join(", ");
  }
  const said = data.setting ?? data.title ?? data.content ?? data.reason ?? data.mode ?? data.agent ?? data.grant;
  return typeof said === "string" ? said : "";
}
