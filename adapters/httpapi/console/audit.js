// The requests of all sessions with their ends, newest first. The server reads the whole
// log for each answer, so this page is read when it is asked for, and not at each event.

import { sessionLink } from "./address.js";
import { call, send, withQuery } from "./api.js";
import { button, emptyState, h, pageTitle, update } from "./dom.js";
import { wholeWords } from "./evidence.js";
import { Feedback } from "./feedback.js";
import { clock, counted, labelList, outcomeTag, parseLabels, shortened } from "./format.js";
import { Filters, Pager, choiceField, searchField } from "./listing.js";
import { mayHide } from "./news.js";
import { decider } from "./outcome.js";
import { Due } from "./reader.js";
import { anySession } from "./sessions.js";
import { Table } from "./table.js";

/** @import { AuditRow, List, News } from "./types.js" */

const pageSize = 50;
const outcomes = ["allowed", "denied", "pending", "cancelled", "expired", "abandoned", "unasked"];

export class AuditPage {
  /** @type {AuditRow[]} */
  #rows = [];
  #question = "";
  #due = new Due();
  /** The sessions that may be gone. Undefined stands for all. @type {Set<string | undefined>} */
  #doubted = new Set();
  #filters = new Filters("change",
    searchField("search", "Session, command or person"), searchField("labels", "Labels, such as team=red"),
    choiceField("outcome", "Outcome", "Any outcome", outcomes),
    h("div", { class: "days" }, dayField("from", "From"), dayField("to", "To")));
  #table = new Table("audit", ["Asked", "Request", "Outcome", "Decided by"]);
  #pager = new Pager();
  #summary = h("p", { class: "muted summary", role: "status" });
  #empty = h("div");
  #feedback = new Feedback();
  #download = button("Download CSV", { class: "csv" }, () => this.#save());

  /** @param {() => void} refresh */
  constructor(refresh) {
    const again = button("Refresh", { class: "refresh" }, () => {
      this.#due.mark();
      refresh();
    });
    this.element = h("div", {},
      h("div", { class: "heading" }, h("div", {}, pageTitle("Audit"), this.#summary), h("div", { class: "buttons" }, again, this.#download)),
      this.#filters.element, this.#feedback.element, this.#table.element, this.#empty, this.#pager.element);
  }

  /** @param {URLSearchParams} address */
  open(address) {
    this.#filters.open(address);
    this.#feedback.clear();
    this.#due.mark();
  }

  /** @param {News} news */
  hear(news) {
    if (mayHide(news)) this.#doubted.add(news.session);
    return mayHide(news);
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    await this.#due.run(() => this.#scan(signal));
    await this.#dropHidden();
  }

  /** @param {AbortSignal} signal */
  async #scan(signal) {
    const query = this.#query();
    update(this.#empty);
    update(this.#summary, query ? "Reading the log…" : "");
    if (!query) return this.#show([], "");
    this.#table.element.ariaBusy = "true";
    /** @type {(after: string) => Promise<List<AuditRow>>} */
    const read = (after) => call("GET", withQuery("v1/audit", { ...query, order: "newest", limit: pageSize, after }), { signal, patient: true });
    const { items, total, complete } = await this.#pager.read(read);
    this.#table.element.ariaBusy = null;
    this.#show(items, location.hash);
    update(this.#summary, `${counted(total, "request")}, newest first, as of `, clock(new Date().toISOString()));
    update(this.#empty, total === 0 && complete &&
      emptyState("No requests", this.#filters.active ? "None fits these filters." : "Each request of each session is listed here, with who answered it."));
  }

  /** Takes out the rows of sessions that have been erased or have left the team, without reading the log again. */
  async #dropHidden() {
    const doubted = this.#doubted;
    this.#doubted = new Set();
    const shown = new Set(this.#rows.map(({ session }) => session));
    for (const session of shown) {
      if (!doubted.has(session) && !doubted.has(undefined)) continue;
      const listed = await anySession({ session }).catch((error) => {
        this.#doubted.add(undefined);
        throw error;
      });
      if (!listed) this.#show(this.#rows.filter((row) => row.session !== session), this.#question);
    }
  }

  /**
   * @param {AuditRow[]} rows
   * @param {string} question
   */
  #show(rows, question) {
    this.#rows = rows;
    this.#question = question;
    this.#table.show(rows.map((row, i) => ({ key: `${row.id || i} ${row.session}`, cells: cells(row) })), question);
  }

  /** Returns the filters as the server takes them, or says what is wrong with them. */
  #query() {
    const { search, outcome, labels, from, to } = this.#filters.values();
    try {
      return { search, outcome, label: labelList(parseLabels(labels)), since: startOfDay(from, 0), until: startOfDay(to, 1) };
    } catch (error) {
      this.#feedback.fail(error);
    }
  }

  async #save() {
    const query = this.#query();
    if (!query) return;
    this.#feedback.clear();
    this.#download.disabled = true;
    try {
      const response = await send(withQuery("v1/audit", { ...query, format: "csv" }), {});
      const file = await response.blob().catch(() => {
        throw new Error("The export was incomplete, so nothing was saved. If a session is damaged, “turnstile audit --all” exports all others.");
      });
      const link = h("a", { href: URL.createObjectURL(file), download: "turnstile-audit.csv" });
      link.click();
      URL.revokeObjectURL(link.href);
    } catch (error) {
      this.#feedback.fail(error);
    }
    this.#download.disabled = false;
  }
}

/**
 * @param {string} name
 * @param {string} label
 */
function dayField(name, label) {
  return h("label", {}, label, h("input", { name, type: "date", max: "9999-12-30" }));
}

/**
 * Returns when a day begins in this browser's zone, as the times on the page are in that.
 * @param {string} date
 * @param {number} daysLater
 */
function startOfDay(date, daysLater) {
  if (!date) return "";
  const day = new Date(`${date}T00:00`);
  if (Number.isNaN(day.getTime())) throw new Error(`${date} is not a date that the audit can hold.`);
  day.setDate(day.getDate() + daysLater);
  return day.toISOString();
}

/** @param {AuditRow} row */
function cells({ session, id, time, title, command, outcome, via = "", actor, approvers = [], reason, delivered }) {
  const others = approvers.filter((approver) => approver !== actor);
  return [
    [clock(time)],
    [
      title !== command && h("div", {}, shortened(title)), command && h("code", {}, ...wholeWords(shortened(command))),
      h("small", {}, h("a", { href: sessionLink(session, { request: id }) }, id ? `${session} · ${id}` : session)),
    ],
    [outcomeTag(outcome), outcome === "allowed" && delivered === false && h("small", {}, "The agent has not been told.")],
    [actor && decider(actor, via), others.length > 0 && h("small", {}, `Approved by ${others.join(", ")}`), reason && h("small", {}, reason)],
  ];
}
