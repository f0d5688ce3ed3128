// Words for the API's values.

import { h, tag } from "./dom.js";

/** @import { Actor, Summary } from "./types.js" */

const maxListed = 300;

/** @param {Actor} actor */
export function actorName(actor) {
  return `${actor.kind}:${actor.id}`;
}

/**
 * Turns "mode_changed" into "Mode changed".
 * @param {string} name
 */
export function sentence(name) {
  return capitalised(name.replaceAll("_", " "));
}

/**
 * An actor's name, such as user:ops, stays as it is.
 * @param {string} text
 */
export function capitalised(text) {
  return /^\w+:\S/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * For a list. The request's own card has the whole text.
 * @param {string} text
 */
export function shortened(text) {
  return text.length > maxListed ? text.slice(0, maxListed) + "…" : text;
}

/** @param {string} text */
export function fullStop(text) {
  return /[.!?]$/.test(text) ? text : text + ".";
}

/**
 * Turns 2 and "line" into "2 lines".
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {Record<string, string>} [labels] */
export function labelList(labels = {}) {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`);
}

/**
 * Reads labels as a person types them, apart by commas or spaces.
 * @param {string} text
 * @returns {Record<string, string>}
 */
export function parseLabels(text) {
  const pairs = text.trim().replace(/\s*=\s*/g, "=").split(/\s*,\s*|\s+(?=[^\s=]+=)/).filter(Boolean);
  /** @type {Map<string, string>} */
  const labels = new Map();
  for (const pair of pairs) {
    const [, key, value] = pair.match(/^([^=]+)=(.+)$/) ?? [];
    if (!key) throw new Error(`“${pair}” is not a label. Write one as key=value, such as team=red.`);
    if (labels.has(key)) throw new Error(`A session has only one value of “${key}”, so give one at a time.`);
    labels.set(key, value);
  }
  return Object.fromEntries(labels);
}

const outcomeTones = new Map([["allowed", "good"], ["pending", "warn"], ["denied", "bad"], ["expired", "bad"]]);

/** @param {string} outcome */
export function outcomeTag(outcome) {
  return tag(sentence(outcome), outcomeTones.get(outcome));
}

export const phases = new Map([
  ["requires_action", { name: "Needs an answer", tone: "warn" }],
  ["running", { name: "Running", tone: "good" }],
  ["idle", { name: "Idle", tone: "" }],
  ["detached", { name: "Detached", tone: "" }],
  ["closed", { name: "Closed", tone: "" }],
]);

/** @param {Summary} session */
export function phaseTag(session) {
  const phase = phases.get(session.phase);
  return tag(phase?.name ?? session.phase, phase?.tone);
}

/** @param {string} time */
export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return h("time", { datetime: time, title: time }, today ? date.toLocaleTimeString() : date.toLocaleString());
}

/**
 * A time as "5 min ago" or "in 2 h", which tick keeps up to date.
 * @param {string} time
 */
export function relative(time) {
  return h("time", { class: "relative", datetime: time, title: new Date(time).toLocaleString() }, fromNow(time));
}

export function tick() {
  for (const element of document.querySelectorAll("time.relative")) {
    const text = fromNow(element.getAttribute("datetime") ?? "");
    if (element.textContent !== text) element.textContent = text;
  }
}

/** @param {string} time */
function fromNow(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const size = Math.abs(seconds);
  if (seconds < 1 && size < 10) return "just now";
  const [unit, length] = size < 60 ? ["s", 1] : size < 3600 ? ["min", 60] : size < 86400 ? ["h", 3600] : ["d", 86400];
  const span = `${Math.floor(size / length)} ${unit}`;
  return seconds < 0 ? `${span} ago` : `in ${span}`;
}
