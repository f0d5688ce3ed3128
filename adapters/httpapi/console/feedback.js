// Tells a person what came of an action, in their words.

import { Problem } from "./api.js";
import { fill, h } from "./dom.js";
import { capitalised, clock, fullStop } from "./format.js";

/** For these codes, the server's own text is for its operator. */
const instead = new Map([
  ["unavailable", "The server cannot reach its store just now."],
  ["unknown_outcome", "The store did not confirm this, so it may or may not have been recorded."],
  ["rate_limited", "The server is getting too many requests with this token."],
  ["too_many_streams", "The server has too many open requests with this token."],
  ["erased", "The session has been erased."],
  ["corrupt", "The stored history is damaged. “turnstile verify” has the cause and its remedy."],
]);

/** For these, it needs a word of introduction. */
const before = new Map([
  ["above_ceiling", "That is more than this session is permitted: "],
  ["not_approver", "This is not yours to approve: "],
  ["frozen", "Not while the freeze lasts: "],
  ["change_failed", "The agent did not make the change: "],
]);

/**
 * Returns an error as a sentence.
 * @param {unknown} error
 */
export function explain(error) {
  if (error instanceof Problem) return explainRefusal({ code: error.code, cause: error.message });
  return error instanceof Error ? error.message : String(error);
}

/** @param {{code: string, cause: string}} refusal */
export function explainRefusal({ code, cause }) {
  return instead.get(code) ?? fullStop(capitalised((before.get(code) ?? "") + cause));
}

/** A line beside a control. It holds what came of the last use of that control, and of no other. */
export class Feedback {
  element = h("p", { class: "feedback", role: "alert" });

  get shown() {
    return this.element.hasChildNodes();
  }

  /**
   * The time tells a second refusal from the first.
   * @param {unknown} error
   */
  fail(error) {
    this.element.classList.add("error");
    fill(this.element, explain(error), " ", h("small", {}, clock(new Date().toISOString())));
  }

  /** @param {string} [text] */
  say(text) {
    this.element.classList.remove("error");
    fill(this.element, text);
  }

  clear() {
    this.say();
  }
}
