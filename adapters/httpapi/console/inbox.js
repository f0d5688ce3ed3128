// The inbox: the pending requests of all sessions, oldest first.

import { list } from "./api.js";
import { DamageNotice } from "./damage.js";
import { alertLine, coalesce, fill, h } from "./dom.js";
import { Requests } from "./requests.js";

/** @import { List, Page, Request } from "./types.js" */

const maxShown = 100;

/**
 * @param {string} whyNot Why this user cannot answer, if so.
 * @param {(count: string) => void} counted Is told how many wait, or "" for none.
 * @returns {Page & {clear: () => void}}
 */
export function inboxPage(whyNot, counted) {
  const requests = new Requests(whyNot);
  const errors = alertLine();
  const damage = new DamageNotice();
  const summary = h("p", { class: "muted", role: "status" }, "Loading…");
  const more = h("p", { class: "muted", hidden: true }, "More are waiting, and appear as these are answered.");
  const empty = h("div", { class: "empty", hidden: true },
    h("strong", {}, "Nothing is waiting"), "Requests appear here as agents raise them.");
  /** @param {string} key */
  const kbd = (key) => h("kbd", {}, key);
  const keys = !whyNot && h("p", { class: "keys" }, kbd("j"), kbd("k"), " next and previous ", kbd("a"), " allow once ", kbd("d"), " deny");

  const refresh = coalesce(async () => {
    /** @type {List<Request>} */
    const { items, next, damaged = [] } = await list((query) => "v1/pending?" + new URLSearchParams(query), maxShown);
    const count = `${items.length}${next && "+"}`;
    counted(items.length ? count : "");
    // A damaged session may have requests that wait, so nothing says that none does.
    const none = damaged.length ? "None waiting in the sessions that can be read" : "All answered";
    fill(summary, items.length ? `${count} waiting, oldest first` : none);
    damage.show(damaged);
    more.hidden = !next;
    empty.hidden = items.length > 0 || damaged.length > 0;
    await requests.show(items);
  }, errors);

  return {
    element: h("div", { class: "narrow" },
      h("div", { class: "heading" }, h("div", {}, h("h1", { tabindex: "-1" }, "Inbox"), summary), requests.clearButton),
      // The notice comes after the requests, so that it moves no button when it appears.
      h("h2", { class: "unseen" }, "Requests"), requests.element, damage.element, empty, more, errors, keys),
    refresh,
    concerns: ({ type }) => type.startsWith("permission_") || ["session_erased", "labels_changed"].includes(type),
    clear: () => requests.clear(),
  };
}
