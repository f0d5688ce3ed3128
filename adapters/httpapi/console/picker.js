// One setting of a session: what it is, what is wanted, and a way to change it.

import { sessionPath } from "./api.js";
import { h, tag, update } from "./dom.js";
import { Feedback } from "./feedback.js";
import { fullStop } from "./format.js";
import { actionButton } from "./steady.js";

/**
 * @import { Choice, Session, Setting } from "./types.js"
 * @import { User } from "./user.js"
 */

const standardSettings = new Map([["mode", "Mode"], ["model", "Model"], ["thought", "Thought level"]]);
/** How long a change waits for the agent, whose refusal is then the answer to it. */
const agentPatience = "5s";

export class Settings {
  /** @type {Map<string, Picker>} */
  #pickers = new Map();
  element = h("section", { class: "card settings" }, h("h2", {}, "Settings"));

  /** @param {User} user */
  constructor(user) {
    this.user = user;
  }

  /**
   * @param {Session} session
   * @param {boolean} current Whether it is the session as it is now.
   */
  show({ id, phase, settings, beyondCeiling = [] }, current) {
    const names = new Set([...standardSettings.keys(), ...settings.map(({ name }) => name)]);
    for (const name of names) {
      const picker = this.#pickers.get(name) ?? new Picker(id, name, this.user);
      if (!this.#pickers.has(name)) this.element.append(picker.element);
      this.#pickers.set(name, picker);
      const forbidden = beyondCeiling.filter(({ setting }) => setting === name).map(({ value }) => value);
      const editable = current && this.user.mayAnswer && phase !== "closed";
      picker.show(settings.find((setting) => setting.name === name) ?? { name }, forbidden, editable);
    }
    for (const [name, picker] of this.#pickers) picker.element.hidden = !names.has(name);
  }
}

class Picker {
  /** @type {Setting} */
  #setting;
  /** Whether the field holds a value that the person has not applied. */
  #edited = false;
  #failureIsPast = false;
  #state = h("div", { class: "state" });
  #select = h("select", { required: true });
  #input = h("input", { type: "text", required: true, autocomplete: "off", autocapitalize: "off" });
  // A change needs the button: arrow keys pass through every mode on the way to one.
  #apply = actionButton("Apply", {});
  #change = h("div", { class: "change" }, this.#select, this.#input, this.#apply);
  #failure = h("p", { class: "feedback error" });
  #feedback = new Feedback();

  /**
   * @param {string} session
   * @param {string} name
   * @param {User} user
   */
  constructor(session, name, user) {
    this.session = session;
    this.user = user;
    this.#setting = { name };
    this.#input.placeholder = name === "thought" ? "Name, budget, on or off" : "Any value";
    this.element = h("form", { class: "picker", "data-setting": name }, this.#state, this.#change, this.#feedback.element, this.#failure);
    this.element.oninput = () => this.#edit(this.#field.value !== this.#chosen);
    this.element.onsubmit = (event) => {
      event.preventDefault();
      this.#set(this.#field.value);
    };
  }

  get #field() {
    return this.#select.hidden ? this.#input : this.#select;
  }

  get #chosen() {
    return this.#setting.wish?.value ?? this.#setting.value ?? "";
  }

  /**
   * @param {Setting} setting
   * @param {string[]} forbidden The values that are above the ceiling.
   * @param {boolean} editable
   */
  show(setting, forbidden, editable) {
    const { name, value, catalog, wish, gone } = setting;
    this.#take(setting);
    const title = standardSettings.get(name) ?? catalog?.title ?? name;
    update(this.#state, h("h3", {}, title), h("span", { class: "current" }, gone ? "not offered" : (value ?? "unknown")),
      value && forbidden.includes(value) && tag("above the ceiling", "bad"), wish && tag(`wanted: ${wish.value}`, "warn wanted"));

    /** @type {Choice[]} */
    const choices = catalog?.choices ?? (catalog?.boolean ? [{ id: "true" }, { id: "false" }] : []);
    update(this.#select, h("option", { value: "", disabled: true, hidden: true }, "Choose…"),
      ...choices.map((choice) => option(choice, forbidden.includes(choice.id))));
    this.#change.hidden = !this.user.mayAnswer;
    this.#select.hidden = choices.length === 0;
    this.#input.hidden = choices.length > 0;
    for (const field of [this.#select, this.#input]) {
      field.ariaLabel = title;
      field.disabled = !editable || Boolean(gone || field.hidden);
    }
    this.#apply.disabled = this.#field.disabled;
    this.#edit(this.#edited && editable);
  }

  /**
   * An error goes once the value has changed. The session keeps its last failure until the next wish.
   * @param {Setting} setting
   */
  #take(setting) {
    const changed = setting.value !== this.#setting.value;
    if (changed) this.#feedback.clear();
    this.#failureIsPast = setting.failure === this.#setting.failure && (changed || this.#failureIsPast);
    this.#setting = setting;
  }

  /**
   * Unless it is being edited, the field shows what holds or is wanted, and never what was refused.
   * @param {boolean} edited
   */
  #edit(edited) {
    this.#edited = edited;
    this.#apply.classList.toggle("primary", edited);
    const offered = this.#select.hidden || [...this.#select.options].some(({ value }) => value === this.#chosen);
    const value = offered ? this.#chosen : "";
    if (!edited && this.#field.value !== value) this.#field.value = value;
    const { failure } = this.#setting;
    update(this.#failure, failure && !this.#failureIsPast && !this.#feedback.shown && fullStop(`The last change failed: ${failure}`));
  }

  /** @param {string} value */
  async #set(value) {
    this.#feedback.clear();
    this.#edited = false;
    try {
      await this.user.change("PUT", sessionPath(this.session, ["settings", this.#setting.name], { wait: agentPatience }), { value });
    } catch (error) {
      this.#feedback.fail(error);
      this.#edit(this.#edited);
    }
  }
}

/**
 * @param {Choice} choice
 * @param {boolean} forbidden
 */
function option({ id, name, level, description }, forbidden) {
  const remark = forbidden ? "above the ceiling" : level !== id && level;
  return h("option", { value: id, title: description, disabled: forbidden }, (name ?? id) + (remark ? ` (${remark})` : ""));
}
