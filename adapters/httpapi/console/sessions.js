// The list of sessions.

import { sessionLink } from "./address.js";
import { get, withQuery } from "./api.js";
import { emptyState, h, pageTitle, tag, update } from "./dom.js";
import { labelList, phaseTag, phases, relative } from "./format.js";
import { Filters, Pager, choiceField, searchField } from "./listing.js";
import { Table } from "./table.js";

/** @import { List, Summary } from "./types.js" */

const pageSize = 50;

/**
 * Reports whether this user can see a session that passes some filters.
 * @param {{session?: string, label?: string[]}} filters
 */
export async function anySession(filters) {
  /** @type {List<Summary>} */
  const { items } = await get(withQuery("v1/sessions", { ...filters, limit: 1 }));
  return items.length > 0;
}

export class SessionsPage {
  #filters = new Filters("input",
    searchField("search", "Id, directory, agent or label"),
    choiceField("phase", "Phase", "Any phase", [...phases.keys()], (phase) => phases.get(phase)?.name));
  #table = new Table("sessions", ["Session", "Phase", "Mode", "Model", "Updated"]);
  #pager = new Pager();
  #empty = h("div");
  element = h("div", {}, h("div", { class: "heading" }, pageTitle("Sessions")),
    this.#filters.element, this.#table.element, this.#empty, this.#pager.element);

  /** @param {URLSearchParams} address */
  open(address) {
    this.#filters.open(address);
  }

  hear() {
    return true;
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    /** @type {(after: string) => Promise<List<Summary>>} */
    const read = (after) => get(withQuery("v1/sessions", { ...this.#filters.values(), after, limit: pageSize }), signal);
    const { items, complete } = await this.#pager.read(read);
    this.#table.show(items.map(row), location.hash);
    update(this.#empty, items.length === 0 && complete &&
      emptyState("No sessions", this.#filters.active ? "None fits these filters." : "They appear here as agents open them."));
  }
}

/** @param {Summary} session */
function row(session) {
  const { id, agent, cwd, labels, mode, level, model, updated } = session;
  const about = [cwd, ...labelList(labels), agent].filter(Boolean).join(" · ");
  return {
    key: id,
    cells: [
      [h("a", { href: sessionLink(id) }, id), h("small", {}, about)],
      [phaseTag(session)],
      [mode ?? "–", " ", level && level !== mode && tag(level, "level")],
      [model ?? "–"],
      [relative(updated)],
    ],
  };
}
