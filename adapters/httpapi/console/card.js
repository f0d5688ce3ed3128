// One permission request, from its question to its outcome. An answer does not change
// its size, so that nothing below it moves.

import { sessionLink } from "./address.js";
import { Answers } from "./answers.js";
import { Problem, get, isLost, sessionPath } from "./api.js";
import { fill, h, keepHeight, tag, terms, update } from "./dom.js";
import { commandOf, evidence } from "./evidence.js";
import { Feedback, explain } from "./feedback.js";
import { actorName, labelList, relative, sentence } from "./format.js";
import { outcomeLine } from "./outcome.js";
import { inSight } from "./steady.js";

/**
 * @import { Answer } from "./answers.js"
 * @import { Request, RequestRecord, Resolution } from "./types.js"
 * @import { User } from "./user.js"
 */

/**
 * @param {string} session
 * @param {string} id
 * @param {AbortSignal} [signal]
 * @returns {Promise<RequestRecord>}
 */
export function readRecord(session, id, signal) {
  return get(sessionPath(session, ["permissions", id, "record"]), signal);
}

const effectsOfKeys = new Map([["a", "allow"], ["d", "deny"]]);

let cardCount = 0;

export class Card {
  /** When it stopped waiting, or 0. */
  ended = 0;
  /** Whether this user answered after somebody else. */
  late = false;
  #remembered = false;
  #busy = false;
  #feedback = new Feedback();
  #where = h("dl", { class: "facts" });
  #approvals = h("p", { class: "approvals", role: "status" });
  #outcome = h("p", { class: "outcome", role: "status" });
  /** @type {Answers | undefined} */
  #answers;
  #title;

  /**
   * @param {Request} request
   * @param {User} user
   * @param {boolean} answerable Whether the place where it is shown takes answers.
   */
  constructor(request, user, answerable) {
    this.request = request;
    this.user = user;
    const titleId = `request-${++cardCount}`;
    if (answerable && user.mayAnswer) this.#answers = new Answers(request, titleId, (effect, answer) => this.#answer(effect, answer));
    const repeats = request.kind === "execute" && request.title === commandOf(request);
    this.#title = h("h3", { id: titleId }, repeats ? "Run a command" : request.title || "Untitled request");
    this.element = h("article", { class: "card request", tabindex: "-1", "aria-labelledby": titleId },
      header(request),
      this.#title,
      this.#where,
      h("div", { class: "evidence" }, ...evidence(request)),
      ...(request.demands ?? []).map(({ rule, reason }) => h("p", { class: "muted rule" }, `Rule ${rule} asks`, reason ? `: ${reason}` : ".")),
      h("footer", {},
        this.#answers?.element ?? h("p", { class: "muted no-answers" }, answerable ? "Your token cannot answer requests." : "It is still waiting."),
        this.#outcome),
      // What can change comes after the buttons.
      this.#approvals, this.#answers?.refusals, this.#feedback.element);
    this.element.addEventListener("keydown", (event) => this.#key(event));
  }

  /** Whether its text has been taken off the page. */
  get wiped() {
    return this.element.dataset.outcome === "gone";
  }

  /**
   * Draws what can change while the request waits. A new card needs it too.
   * @param {Request} request
   */
  show(request) {
    if (this.ended) return;
    this.request = request;
    const { agent, origin, mode, labels, approvals = [], needs = 1, waitsFor, refusals } = request;
    update(this.#where, ...terms(["Agent", agent], ["Sub-agent", origin], ["Directory", directoryOf(request)], ["Mode", mode], ["Labels", labelList(labels).join(", ")]));
    const names = approvals.map(({ actor }) => actorName(actor));
    const approved = names.includes(this.user.name);
    update(this.#approvals, needs > 1 && h("strong", {}, `${names.length} of ${needs} approvals${names.length ? `, by ${names.join(", ")}` : ""}. `),
      approved && "Yours is counted. ", waitsFor && `It waits for ${waitsFor}.`);
    this.#answers?.mark(refusals ?? [], approved);
  }

  /**
   * Finds out what has become of the request.
   * @param {AbortSignal} signal
   */
  async lookUp(signal) {
    try {
      const record = await readRecord(this.request.session, this.request.id, signal);
      if (record.request.time !== this.request.time) return this.#wipe("This request no longer exists.");
      this.show(record.request);
      if (record.resolution) this.settle(record.resolution);
    } catch (error) {
      if (!isLost(error)) throw error;
      this.#wipe(error.code === "not_found" ? "This request is no longer within your reach." : explain(error));
    }
  }

  /** @param {Resolution} resolution */
  settle(resolution) {
    this.#end(resolution.outcome);
    update(this.#outcome, h("span", {}, this.late && h("b", {}, "Your answer came too late. "),
      ...outcomeLine(this.request, resolution), this.#remembered && " · remembered for this session"));
  }

  /** @param {KeyboardEvent} event */
  #key({ key, target, repeat, ctrlKey, metaKey, altKey }) {
    const effect = effectsOfKeys.get(key);
    if (!effect || target !== this.element || repeat || ctrlKey || metaKey || altKey) return;
    // The person may have scrolled on, and mean the request that they see.
    if (inSight(this.#title)) {
      this.#answers?.choose(effect, "");
    } else {
      this.element.scrollIntoView();
    }
  }

  /**
   * @param {string} effect
   * @param {Answer} answer
   */
  async #answer(effect, answer) {
    if (this.#busy || this.ended) return;
    this.#busy = true;
    this.element.ariaBusy = "true";
    try {
      /** @type {{request?: Request, resolution?: Resolution}} */
      const { request, resolution } = await this.user.change("POST", sessionPath(this.request.session, ["permissions", this.request.id, effect]), answer);
      this.#remembered = answer.remember;
      if (resolution) {
        this.settle(resolution);
      } else {
        this.#feedback.clear();
        this.show({ ...this.request, ...request });
      }
    } catch (error) {
      const unclear = error instanceof Problem && error.code === "not_offered" && !answer.option;
      this.#refused(unclear ? new Error("It cannot simply be allowed once. Choose one of its buttons.") : error);
    }
    this.#busy = false;
    this.element.ariaBusy = null;
  }

  /** @param {unknown} error */
  #refused(error) {
    if (error instanceof Problem && error.resolution) {
      this.late = true;
      this.element.classList.add("late");
      this.settle(error.resolution);
    } else if (!this.ended) {
      this.#feedback.fail(error);
    }
  }

  /** @param {string} outcome */
  #end(outcome) {
    if (this.#answers?.element.contains(document.activeElement)) this.element.focus({ preventScroll: true });
    this.ended ||= Date.now();
    this.element.dataset.outcome = outcome;
  }

  /** @param {string} why */
  #wipe(why) {
    this.#end("gone");
    keepHeight(this.element);
    fill(this.element, h("p", { class: "muted" }, why));
  }
}

/** @param {Request} request */
function header({ kind, tool, session, id, time, deadline }) {
  return h("div", { class: "meta" },
    tag(sentence(kind), "kind"), tool && tool !== sentence(kind) && tag(tool, "tool"),
    h("a", { class: "session", href: sessionLink(session) }, session),
    h("a", { class: "permalink", href: sessionLink(session, { request: id }), title: "The address of this request" }, id),
    h("span", { class: "when" }, relative(time), deadline && h("span", { class: "deadline" }, " · expires ", relative(deadline))));
}

/** @param {Request} request */
function directoryOf({ dir, cwd }) {
  const isRelative = dir && !/^([/\\~]|\w:)/.test(dir);
  return isRelative && cwd ? `${dir}, from ${cwd}` : (dir ?? cwd);
}
