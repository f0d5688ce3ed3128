// A table whose rows are updated in place. While the pointer is over it, no row moves.

import { fill, h, keepHeight, update } from "./dom.js";
import { belowPointer, underPointer } from "./steady.js";

/** @import { Child } from "./dom.js" */

/** @typedef {{key: string, cells: Child[][]}} Row */

const retryDelay = 500;

export class Table {
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();
  #body = h("tbody");
  #question = "";
  #retry = 0;

  /**
   * @param {string} name
   * @param {string[]} columns
   */
  constructor(name, columns) {
    this.columns = columns;
    this.element = h("table", { class: `card list ${name}`, hidden: true },
      h("thead", {}, h("tr", {}, ...columns.map((column) => h("th", { scope: "col" }, column)))), this.#body);
  }

  /**
   * @param {Row[]} rows
   * @param {string} question What the rows answer. To a new one, they are put in order at once.
   */
  show(rows, question) {
    clearTimeout(this.#retry);
    const held = question === this.#question && underPointer(this.element);
    this.#question = question;
    const keys = new Set(rows.map(({ key }) => key));
    for (const [key, element] of this.#rows) {
      if (!keys.has(key)) this.#drop(key, element, held && !belowPointer(element));
    }
    const wanted = rows.map((row) => this.#draw(row));
    if (held) {
      this.#retry = setTimeout(() => this.show(rows, question), retryDelay);
    } else {
      this.#arrange(wanted);
    }
    this.element.hidden = this.#rows.size === 0;
  }

  /** @param {Row} row */
  #draw({ key, cells }) {
    const element = this.#rows.get(key) ?? this.#body.appendChild(h("tr"));
    this.#rows.set(key, element);
    element.style.height = "";
    update(element, ...cells.map((cell) => h("td", {}, ...cell)));
    return element;
  }

  /**
   * A row that keeps its room loses its text, which may be that of an erased session.
   * @param {string} key
   * @param {HTMLElement} element
   * @param {boolean} keepRoom
   */
  #drop(key, element, keepRoom) {
    if (keepRoom) {
      keepHeight(element);
      fill(element, h("td", { class: "muted", colspan: String(this.columns.length) }, "No longer in this list"));
    } else {
      element.remove();
      this.#rows.delete(key);
    }
  }

  /**
   * A row that is in its place stays there, since moving it would take the focus from it.
   * @param {HTMLElement[]} wanted
   */
  #arrange(wanted) {
    wanted.forEach((element, i) => {
      const present = this.#body.children[i];
      if (present !== element) present.before(element);
    });
  }
}
