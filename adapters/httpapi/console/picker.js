// One setting of a session: what it is, what is wanted, and a way to change it.

import { call, sessionPath } from "./api.js";
import { alertLine, fill, h, messageOf, tag } from "./dom.js";

/** @import { Choice, Setting } from "./types.js" */

export const standardSettings = new Map([["mode", "Mode"], ["model", "Model"], ["thought", "Thought level"]]);

export class Picker {
  #shown = "";
  #errors = alertLine();
  element = h("form", { class: "picker" });

  /** @param {string} session */
  constructor(session) {
    this.session = session;
  }

  /**
   * It is drawn again only if it has changed, which would close an open list.
   * @param {Setting} setting
   * @param {boolean} editable
   */
  show(setting, editable) {
    const signature = JSON.stringify([setting, editable]);
    if (signature === this.#shown) return;
    this.#shown = signature;

    const title = standardSettings.get(setting.name) ?? setting.catalog?.title ?? setting.name;
    const chosen = setting.wish?.value ?? setting.value ?? "";
    const field = fieldFor(setting, chosen);
    field.setAttribute("aria-label", title);
    field.dataset.key = "value";
    // A change needs the button: arrow keys pass through every mode on the way to one.
    const apply = h("button", { type: "submit", "data-key": "apply" }, "Apply");
    field.oninput = () => apply.classList.toggle("primary", field.value !== chosen);
    this.element.onsubmit = (event) => {
      event.preventDefault();
      this.#set(setting.name, field.value);
    };
    this.element.dataset.setting = setting.name;
    fill(this.#errors, setting.failure && `The last change failed: ${setting.failure}`);
    fill(this.element,
      h("div", { class: "state" }, h("h3", {}, title),
        h("span", { class: "current" }, setting.gone ? "not offered" : (setting.value ?? "unknown")),
        setting.wish && tag(`wanted: ${setting.wish.value}`, "warn wanted")),
      editable && !setting.gone && h("div", { class: "change" }, field, apply),
      this.#errors);
  }

  /**
   * @param {string} name
   * @param {string} value
   */
  async #set(name, value) {
    fill(this.#errors);
    await call("PUT", sessionPath(this.session, ["settings", name]), { value }).catch((error) => fill(this.#errors, messageOf(error)));
  }
}

/**
 * @param {Setting} setting
 * @param {string} chosen
 */
function fieldFor({ name, catalog }, chosen) {
  /** @type {Choice[]} */
  const choices = catalog?.choices ?? (catalog?.boolean ? [{ id: "true" }, { id: "false" }] : []);
  if (!choices.length) {
    const placeholder = name === "thought" ? "A name, a budget, on or off" : "Any value";
    return h("input", { type: "text", value: chosen, placeholder, required: true, autocomplete: "off", autocapitalize: "off" });
  }
  return h("select", { required: true },
    !choices.some(({ id }) => id === chosen) && h("option", { value: "", selected: true, disabled: true }, "Choose…"),
    ...choices.map(({ id, name, level, description }) =>
      h("option", { value: id, selected: id === chosen, title: description }, name ?? id, level && level !== id && ` (${level})`)));
}
