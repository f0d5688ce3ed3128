// One permission request, from its question to its outcome.

import { Problem, call, sessionPath } from "./api.js";
import { alertLine, button, fill, h, messageOf, tag } from "./dom.js";
import { evidence } from "./evidence.js";
import { actorName, clock, relative, sentence, sessionLink } from "./format.js";

/** @import { Option, Request, Resolution } from "./types.js" */

// The name of an option is the agent's to choose, so its kind is spelt out too.
const kinds = new Map([
  ["allow_once", { effect: "allow", meaning: "allow once", style: "primary" }],
  ["allow_always", { effect: "allow", meaning: "allow always", style: "" }],
  ["reject_once", { effect: "deny", meaning: "deny", style: "danger" }],
  ["reject_always", { effect: "deny", meaning: "deny always", style: "danger" }],
]);

/** @type {Option} */
const bareDeny = { id: "", name: "Deny", kind: "reject_once" };

export class Card {
  settled = false;
  #busy = false;
  #errors = alertLine();
  #remember = h("input", { type: "checkbox" });
  #actions = h("div", { class: "actions" });
  #approvals = h("p", { class: "muted approvals", role: "status", hidden: true });
  #outcome = h("p", { class: "outcome", role: "status" });

  /**
   * @param {Request} request
   * @param {string} whyNot Why the request cannot be answered here, if it cannot.
   * @param {() => void} onSettled
   */
  constructor(request, whyNot, onSettled) {
    this.request = request;
    this.onSettled = onSettled;
    this.element = h("article", { class: "card request", tabindex: "-1" },
      h("div", { class: "meta" },
        tag(sentence(request.kind), "kind"),
        h("a", { href: sessionLink(request.session) }, request.session),
        request.mode && h("span", {}, `in mode ${request.mode}`),
        request.origin && h("span", {}, `from ${request.origin}`),
        h("span", { class: "when" }, relative(request.time),
          request.deadline && h("span", { class: "deadline" }, " · expires ", relative(request.deadline)))),
      h("h3", {}, request.title || "Untitled request"),
      h("div", { class: "evidence" }, request.description && h("p", {}, request.description), ...evidence(request)),
      ...(request.demands ?? []).map(({ rule, reason }) => h("p", { class: "muted rule" }, `Rule ${rule} asks`, reason ? `: ${reason}` : ".")),
      this.#approvals,
      h("footer", {}, this.#actions, this.#outcome),
      this.#errors);
    this.count(request);
    if (whyNot) {
      fill(this.#actions, h("span", { class: "muted" }, whyNot));
    } else {
      this.#offer();
    }
  }

  /**
   * Says how far a request with approvers has come.
   * @param {Request} request
   */
  count({ approvals = [], needs, waitsFor }) {
    this.#approvals.hidden = !waitsFor;
    const by = approvals.length ? `, by ${approvals.map(({ actor }) => actorName(actor)).join(", ")}` : "";
    const text = waitsFor ? `${approvals.length} of ${needs} approvals${by}. It waits for ${waitsFor}.` : "";
    if (this.#approvals.textContent !== text) fill(this.#approvals, text);
  }

  #offer() {
    // What has approvers can be allowed only once, and no answer to it is remembered.
    const { kind, needs } = this.request;
    const options = this.request.options.filter((option) => !needs || option.kind !== "allow_always");
    const deniable = options.some((option) => kinds.get(option.kind)?.effect === "deny");
    fill(this.#actions,
      ...(deniable ? options : [...options, bareDeny]).map((option) => this.#button(option)),
      kind !== "switch_mode" && !needs && h("label", { class: "remember" }, this.#remember, "Remember for this session"));
    this.element.addEventListener("keydown", (event) => {
      if (event.target !== this.element || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key === "a") this.#answer("allow", "");
      if (event.key === "d") this.#answer("deny", "");
    });
  }

  /** @param {Option} option */
  #button(option) {
    const kind = kinds.get(option.kind);
    const element = button(option.name, { class: kind?.style, disabled: !kind, "data-option": option.id }, (click) => {
      // The second click of a double click may have landed on the next request.
      if (kind && click.detail < 2) this.#answer(kind.effect, option.id);
    });
    const meaning = kind?.meaning ?? "unknown kind";
    const plain = [meaning, option.kind === "allow_once" && "allow", option.kind === "reject_once" && "reject"].includes(option.name.toLowerCase());
    const leadsTo = option.mode ?? option.leadsTo;
    if (!plain || leadsTo) element.append(h("small", {}, meaning, leadsTo && ` → ${leadsTo}`));
    return element;
  }

  /**
   * @param {string} effect
   * @param {string} option
   */
  async #answer(effect, option) {
    if (this.#busy || this.settled) return;
    this.#busy = true;
    fill(this.#errors);
    this.element.setAttribute("aria-busy", "true");
    try {
      const path = sessionPath(this.request.session, ["permissions", this.request.id, effect]);
      /** @type {{request?: Request, resolution?: Resolution}} */
      const { request, resolution } = await call("POST", path, { option, remember: this.#remember.checked });
      if (request) this.count(request);
      if (resolution) {
        this.settle(resolution);
        this.element.classList.add("folded");
      }
    } catch (error) {
      if (error instanceof Problem && error.resolution) {
        this.settle(error.resolution, "Your answer came too late. ");
      } else {
        fill(this.#errors, messageOf(error));
      }
    }
    this.#busy = false;
    this.element.removeAttribute("aria-busy");
  }

  /** Finds out how the request ended. */
  async lookUp() {
    try {
      /** @type {{resolution?: Resolution}} */
      const { resolution } = await call("GET", sessionPath(this.request.session, ["permissions", this.request.id]));
      if (resolution && !this.settled) this.settle(resolution);
    } catch (error) {
      if (!(error instanceof Problem && error.status === 404)) throw error;
      // Its session was erased, so its text must go too.
      this.#close("gone");
      fill(this.element, h("p", { class: "muted" }, "This request no longer exists."));
    }
  }

  /**
   * The card keeps its size, so that nothing moves under a pointer.
   * @param {Resolution} resolution
   * @param {string} [preface]
   */
  settle(resolution, preface) {
    const option = this.request.options.find((offered) => offered.id === resolution.option);
    this.#close(resolution.outcome);
    fill(this.#outcome, preface,
      h("strong", {}, sentence(resolution.outcome)), ` by ${actorName(resolution.actor)} at `, clock(resolution.time),
      option && resolution.via === "answer" && ` · ${option.name}`, resolution.reason && ` · ${resolution.reason}`);
  }

  /** @param {string} outcome */
  #close(outcome) {
    if (this.#actions.contains(document.activeElement)) this.element.focus({ preventScroll: true });
    this.settled = true;
    this.element.dataset.outcome = outcome;
    this.onSettled();
  }
}
