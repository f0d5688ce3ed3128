// What the pages that list something share: filters and paging, which live in the address,
// and a word on what the list lacks.

import { amendAddress, currentAddress, linkHere } from "./address.js";
import { hasStatus } from "./api.js";
import { h, update } from "./dom.js";
import { explain } from "./feedback.js";
import { sentence } from "./format.js";

/** @import { Damage, List } from "./types.js" */

const maxNamed = 10;

/**
 * @param {string} name
 * @param {string} label
 * @param {string} none The name of the first choice, which has no value.
 * @param {string[]} values
 * @param {(value: string) => string | undefined} nameOf
 */
export function choiceField(name, label, none, values, nameOf = sentence) {
  return h("select", { name, "aria-label": label },
    h("option", { value: "" }, none), ...values.map((value) => h("option", { value }, nameOf(value))));
}

/**
 * @param {string} name
 * @param {string} label
 */
export function searchField(name, label) {
  return h("input", { name, type: "search", placeholder: label, "aria-label": label, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
}

/** Fields whose values are parts of the address. */
export class Filters {
  /**
   * @param {"input" | "change"} when Whether each key counts, or only a finished value.
   * @param {HTMLElement[]} controls Fields, or labels around them.
   */
  constructor(when, ...controls) {
    this.element = h("div", { class: "filters", role: "search" }, ...controls);
    this.fields = /** @type {(HTMLInputElement | HTMLSelectElement)[]} */ ([...this.element.querySelectorAll("[name]")]);
    const apply = () => amendAddress({ ...this.values(), after: "" });
    this.element.addEventListener(when, apply);
    // A search field's own cross empties it without a change.
    for (const field of this.fields) field.addEventListener("search", apply);
  }

  /** @param {URLSearchParams} address */
  open(address) {
    for (const field of this.fields) {
      const value = address.get(field.name) ?? "";
      if (field.value !== value) field.value = value;
      if (field instanceof HTMLSelectElement && field.selectedIndex < 0) field.selectedIndex = 0;
    }
  }

  values() {
    return Object.fromEntries(this.fields.map(({ name, value }) => [name, value]));
  }

  get active() {
    return this.fields.some(({ value }) => value.trim());
  }
}

/** Reads a page of a list, and shows the way to the others and what is left out. */
export class Pager {
  /** The token of the page before each one that has been seen. @type {Map<string, string>} */
  #before = new Map();
  #notices = h("div", { role: "status" });
  #links = h("div", { class: "pager" });
  element = h("div", {}, this.#notices, this.#links);

  /**
   * A list whose filters the server refuses is empty, and incomplete.
   * @template T
   * @param {(after: string) => Promise<List<T>>} read
   * @returns {Promise<{items: T[], total: number, complete: boolean, paged: boolean}>}
   */
  async read(read) {
    const after = currentAddress().get("after") ?? "";
    try {
      const { items, next, total = 0, damaged = [] } = await read(after);
      this.#show(after, next, damageNotice(damaged));
      return { items, total, complete: damaged.length === 0, paged: Boolean(after || next) };
    } catch (error) {
      if (!hasStatus(error, 400, 413)) throw error;
      this.#show(after, "", h("p", { class: "notice bad" }, explain(error)));
      return { items: [], total: 0, complete: false, paged: false };
    }
  }

  /**
   * @param {string} after
   * @param {string} next
   * @param {HTMLElement | false} notice
   */
  #show(after, next, notice) {
    if (next) this.#before.set(next, after);
    const previous = this.#before.get(after);
    update(this.#notices, notice);
    update(this.#links,
      h("a", { class: "button", rel: "prev", href: linkHere({ after: previous ?? "" }), hidden: !after }, previous === undefined ? "First page" : "Previous"),
      h("a", { class: "button", rel: "next", href: linkHere({ after: next }), hidden: !next }, "Next"));
  }
}

/** @param {Damage[]} damaged */
function damageNotice(damaged) {
  const names = damaged.slice(0, maxNamed).map(({ session, position }) => session ?? `the commit at position ${position}`);
  const more = damaged.length > maxNamed ? ` and ${damaged.length - maxNamed} more` : "";
  return damaged.length > 0 && h("p", { class: "notice bad damaged" },
    `This list is incomplete. Left out because their stored history is damaged: ${names.join(", ")}${more}. `,
    "Run “turnstile verify” for the causes and their remedies.");
}
