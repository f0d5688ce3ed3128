// A box that says what the policy makes of a command. It runs nothing.

import { call } from "./api.js";
import { fill, h, tag } from "./dom.js";
import { wholeWords } from "./evidence.js";
import { Feedback } from "./feedback.js";
import { fullStop, parseLabels } from "./format.js";

/** @import { Explanation } from "./types.js" */

const verdicts = new Map([
  ["allow", { name: "Allowed", tone: "good" }],
  ["deny", { name: "Denied", tone: "bad" }],
  ["ask", { name: "Asks a person", tone: "warn" }],
  ["none", { name: "No rule", tone: "" }],
]);

export class Explainer {
  /** A past policy to try, or nothing for the one in force. @type {string | undefined} */
  #text;
  #version = 0;
  #question = new AbortController();
  #command = h("input", { name: "command", class: "mono", type: "text", required: true, placeholder: "git push origin main", autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  #cwd = h("input", { name: "cwd", type: "text", placeholder: "Optional", autocomplete: "off", autocapitalize: "off" });
  #labels = h("input", { name: "labels", type: "text", placeholder: "Optional", autocomplete: "off", autocapitalize: "off" });
  #feedback = new Feedback();
  #result = h("div", { class: "verdict", role: "status" });

  constructor() {
    const form = h("form", { class: "fields" },
      h("label", { class: "whole" }, "Command", this.#command), h("label", {}, "Directory", this.#cwd), h("label", {}, "Session's labels", this.#labels),
      h("button", { type: "submit", class: "primary" }, "Explain"), this.#feedback.element);
    form.oninput = () => this.#forget();
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#ask();
    };
    this.element = h("section", { class: "card explain" }, h("h2", {}, "Explain a command"), form, this.#result);
  }

  /**
   * @param {number} version That of the policy on view.
   * @param {string} [text] Its text, if it is not the one in force.
   */
  use(version, text) {
    const changed = version !== this.#version;
    this.#version = version;
    this.#text = text;
    if (changed && this.#result.hasChildNodes()) this.#ask();
  }

  /** A verdict must not stand beside another command or policy than its own. */
  #forget() {
    this.#question.abort();
    this.#feedback.clear();
    fill(this.#result);
  }

  async #ask() {
    this.#forget();
    const { signal } = (this.#question = new AbortController());
    try {
      const body = { command: this.#command.value, cwd: this.#cwd.value.trim(), labels: parseLabels(this.#labels.value), text: this.#text };
      fill(this.#result, ...this.#answer(await call("POST", "v1/policy/explain", { body, signal })));
    } catch (error) {
      if (!signal.aborted) this.#feedback.fail(error);
    }
  }

  /** @param {Explanation} explanation */
  #answer({ verdict, rule, reason, waitsFor, parts = [] }) {
    return [
      h("p", {}, verdictTag(verdict), " ",
        rule ? `by rule ${rule}` : "decides this. The agent's mode and remembered answers do, or else a person", this.#text && ` of version ${this.#version}`,
        fullStop(reason ? `: ${reason}` : ""), waitsFor && ` It would wait for ${waitsFor}.`),
      h("ul", {}, ...parts.map((part) => h("li", {},
        h("code", {}, ...wholeWords(part.text)), h("small", {}, verdictTag(part.verdict), ` ${part.why}`, part.rule && ` ${part.rule}`)))),
    ];
  }
}

/** @param {string} verdict */
function verdictTag(verdict) {
  return tag(verdicts.get(verdict)?.name ?? verdict, verdicts.get(verdict)?.tone);
}
