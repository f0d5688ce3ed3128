// The list of sessions.

import { call } from "./api.js";
import { DamageNotice } from "./damage.js";
import { alertLine, button, coalesce, fill, h, tag } from "./dom.js";
import { phaseTag, phases, relative, sessionLink } from "./format.js";

/** @import { Damage, List, Page, Summary } from "./types.js" */

/** @returns {Page} */
export function sessionsPage() {
  /** The tokens of the pages before this one. @type {string[]} */
  let trail = [];
  let next = "";
  const errors = alertLine();
  const damage = new DamageNotice();
  const rows = h("tbody");
  const columns = ["Session", "Phase", "Mode", "Model", "Updated"].map((name) => h("th", { scope: "col" }, name));
  const table = h("table", { class: "card sessions", hidden: true }, h("thead", {}, h("tr", {}, ...columns)), rows);
  const empty = h("div", { class: "empty", hidden: true },
    h("strong", {}, "No sessions"), "None matches, or no agent has opened one yet.");
  const search = h("input", { type: "search", placeholder: "Exact id, or label=value", "aria-label": "Session id or label" });
  const phase = h("select", { "aria-label": "Phase" }, h("option", { value: "" }, "Any phase"),
    ...[...phases].map(([value, { name }]) => h("option", { value }, name)));
  const back = button("Previous", { hidden: true }, () => turnTo(trail.slice(0, -1)));
  const forward = button("Next", { hidden: true }, () => next !== trail.at(-1) && turnTo([...trail, next]));

  const refresh = coalesce(async () => {
    const query = new URLSearchParams({ phase: phase.value, after: trail.at(-1) ?? "" });
    if (search.value) query.set(search.value.includes("=") ? "label" : "session", search.value.trim());
    /** @type {List<Summary>} */
    const list = await call("GET", `v1/sessions?${query}`);
    show(list.items, list.damaged ?? []);
    next = list.next;
    back.hidden = trail.length === 0;
    forward.hidden = !next;
  }, errors);

  /** @param {string[]} pages */
  function turnTo(pages) {
    trail = pages;
    refresh();
  }

  /**
   * @param {Summary[]} sessions
   * @param {Damage[]} damaged
   */
  function show(sessions, damaged) {
    damage.show(damaged);
    fill(rows, ...sessions.map(row));
    table.hidden = sessions.length === 0;
    empty.hidden = sessions.length > 0 || damaged.length > 0;
  }

  const filters = h("div", { class: "filters", role: "search" }, search, phase);
  filters.addEventListener("input", () => turnTo([]));
  return {
    element: h("div", {}, h("div", { class: "heading" }, h("h1", { tabindex: "-1" }, "Sessions"), filters),
      errors, damage.element, table, empty, h("div", { class: "pager" }, back, forward)),
    refresh,
    concerns: () => true,
  };
}

/** @param {Summary} session */
function row(session) {
  const labels = Object.entries(session.labels ?? {}).map(([key, value]) => `${key}=${value}`);
  return h("tr", {},
    h("td", {}, h("a", { href: sessionLink(session.id), "data-key": session.id }, session.id),
      h("small", {}, [session.agent, ...labels].filter(Boolean).join(" · "))),
    h("td", {}, phaseTag(session)),
    h("td", {}, session.mode ?? "–", " ", session.level && session.level !== session.mode && tag(session.level)),
    h("td", {}, session.model ?? "–"),
    h("td", { class: "muted" }, relative(session.updated)));
}
