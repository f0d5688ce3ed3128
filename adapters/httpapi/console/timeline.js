// A window on a session's events, newest first. Each links to the state that it left.

import { linkHere } from "./address.js";
import { ifFound, readSession } from "./api.js";
import { button, fill, h, update } from "./dom.js";
import { eventAuthor, eventGroups, eventName } from "./events.js";
import { Feedback } from "./feedback.js";
import { clock, counted, shortened } from "./format.js";
import { Filters, choiceField, searchField } from "./listing.js";
import { byFinger, underPointer } from "./steady.js";

/**
 * @import { History } from "./history.js"
 * @import { LogEvent } from "./types.js"
 */

const pageSize = 100;
/** How many events are searched before the person is asked whether to go on. */
const searchSize = 5000;
const maxRows = 1000;

export class Timeline {
  /** The window holds the events past #after, through #through, that pass #filter. */
  #after = 0;
  #through = 0;
  #newest = 0;
  #picked = 0;
  /** @type {string | undefined} */
  #filter;
  /** Whether new events join by themselves. */
  #following = true;
  #wants = { earlier: false, later: false };
  #filters = new Filters("input", searchField("find", "Find"),
    choiceField("show", "Kind of event", "All events", [...eventGroups.keys()], (group) => eventGroups.get(group)?.name));
  #feedback = new Feedback();
  #list = h("ol", { class: "timeline" });
  #scroll = h("div", { class: "scroll" }, this.#list);

  /**
   * @param {History} history
   * @param {() => void} refresh
   */
  constructor(history, refresh) {
    this.history = history;
    /** @param {"earlier" | "later"} more */
    const want = (more) => {
      this.#wants[more] = true;
      refresh();
    };
    this.later = button("", { class: "quiet later" }, () => want("later"));
    this.earlier = button("", { class: "quiet earlier", hidden: true }, () => want("earlier"));
    this.#scroll.append(h("p", { class: "muted none" }, "No event matches."), this.earlier);
    this.#scroll.addEventListener("pointerleave", () => this.#through < this.#newest && refresh());
    this.element = h("section", { class: "card history" },
      h("h2", {}, "Timeline"), this.#filters.element, this.#jumpForm(), this.later, this.#scroll);
  }

  /** @param {URLSearchParams} address */
  open(address) {
    this.#filters.open(address);
  }

  /**
   * @param {number} newest The session's version.
   * @param {number} picked The version on view, or 0 for now.
   * @param {AbortSignal} signal
   */
  async show(newest, picked, signal) {
    const filter = JSON.stringify(this.#filters.values());
    const moved = picked !== this.#picked;
    const outside = picked ? picked <= this.#after || picked > this.#through : !this.#following;
    const overtaken = this.#follows() && newest - this.#through > pageSize;
    this.#newest = newest;
    if (filter !== this.#filter || (moved && outside) || overtaken) {
      this.#restart(moved || !this.#filters.active ? picked : 0);
      this.#filter = filter;
    }
    if (this.#wants.earlier) await this.#addEarlier(signal);
    if (this.#through < newest && (this.#wants.later || this.#follows())) await this.#addLater(signal);
    this.#wants.later = false;
    this.#picked = picked;
    this.#mark(moved);
  }

  /** New events wait while they would move what somebody points at or reads. */
  #follows() {
    return this.#following && this.#scroll.scrollTop === 0 && !byFinger() && !underPointer(this.#scroll);
  }

  /** @param {number} around A version, or 0 for the newest. */
  #restart(around) {
    this.#after = this.#through = around ? Math.min(this.#newest, around + pageSize / 2) : this.#newest;
    this.#following = this.#through === this.#newest;
    this.#wants.earlier = true;
    fill(this.#list);
  }

  /** @param {AbortSignal} signal */
  async #addEarlier(signal) {
    const limit = Math.max(0, this.#after - searchSize);
    for (let found = 0; found < pageSize / 2 && this.#after > limit; ) {
      const after = Math.max(limit, this.#after - this.#stride());
      const rows = await this.#rows(after, this.#after, signal);
      this.#list.append(...rows);
      this.#after = after;
      found += rows.length;
    }
    this.#wants.earlier = false;
  }

  /** @param {AbortSignal} signal */
  async #addLater(signal) {
    const through = Math.min(this.#newest, this.#through + this.#stride());
    const rows = await this.#rows(this.#through, through, signal);
    // The pointer may have come while they were read.
    if (!this.#wants.later && !this.#follows()) return;
    this.#list.prepend(...rows);
    this.#scroll.scrollTop = 0;
    this.#through = through;
    this.#following = through === this.#newest;
    for (const spare of [...this.#list.querySelectorAll("a")].slice(maxRows).reverse()) {
      this.#after = Number(spare.dataset.version);
      spare.parentElement?.remove();
    }
  }

  #stride() {
    return this.#filters.active ? 5 * pageSize : pageSize;
  }

  /**
   * @param {number} after
   * @param {number} through
   * @param {AbortSignal} signal
   */
  async #rows(after, through, signal) {
    const { show, find } = this.#filters.values();
    const words = find.toLowerCase().split(/\s+/);
    const events = await this.history.read(after, through, signal);
    return events.reverse().filter((event) => {
      const text = [eventName(event), this.history.detail(event), eventAuthor(event), event.data?.reason].join(" ").toLowerCase();
      return eventGroups.get(show)?.types.test(event.type) !== false && words.every((word) => text.includes(word));
    }).map((event) => this.#row(event));
  }

  /** @param {LogEvent} event */
  #row(event) {
    const { type, data, version, time } = event;
    return h("li", { "data-type": type, "data-outcome": type === "permission_resolved" && data.outcome },
      h("a", { href: linkHere({ at: version }), "data-version": String(version) },
        h("strong", {}, eventName(event)),
        h("span", { class: "version" }, `v${version}`),
        h("span", { class: "detail" }, shortened(this.history.detail(event))),
        h("small", {}, clock(time), ` · ${eventAuthor(event)}`)));
  }

  /** @param {boolean} reveal Whether to scroll to the picked event. */
  #mark(reveal) {
    const later = this.#newest - this.#through;
    update(this.later, later ? counted(later, "later event") : "Up to date");
    this.later.disabled = later === 0;
    update(this.earlier, this.#filters.active ? `Searched back to v${this.#after + 1}. Search on` : "Show earlier events");
    this.earlier.hidden = this.#after === 0;
    const current = this.#list.querySelector(`[data-version="${this.#picked}"]`);
    for (const link of this.#list.querySelectorAll("[aria-current]")) {
      if (link !== current) link.ariaCurrent = null;
    }
    if (!(current instanceof HTMLElement)) return;
    current.ariaCurrent = "true";
    const offset = current.getBoundingClientRect().top - this.#scroll.getBoundingClientRect().top;
    const hidden = offset + current.offsetHeight < 0 || offset > this.#scroll.clientHeight;
    if (reveal && hidden) this.#scroll.scrollTop += offset - this.#scroll.clientHeight / 3;
  }

  #jumpForm() {
    const field = h("input", { type: "text", placeholder: "Version, or time", "aria-label": "Jump to a version or a time", required: true, autocomplete: "off" });
    const form = h("form", { class: "jump" }, field, h("button", { type: "submit" }, "Jump"), this.#feedback.element);
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#feedback.clear();
      this.#versionAt(field.value.trim()).then((at) => (location.hash = linkHere({ at, show: "", find: "" })), (error) => this.#feedback.fail(error));
    };
    return form;
  }

  /** @param {string} text A version, a time of today, or a date and time, in this browser's zone. */
  async #versionAt(text) {
    if (/^v?\d+$/i.test(text)) {
      const version = Number(text.replace(/^v/i, ""));
      if (version < 1 || version > this.#newest) throw new Error(`The session's versions run from 1 to ${this.#newest}.`);
      return version;
    }
    // A bare date would be read as one of UTC.
    const whole = /^\d\d?:\d\d/.test(text) ? `${new Date().toDateString()} ${text}` : text.replace(/^\d{4}-\d\d-\d\d$/, "$&T00:00");
    const time = /\d\d?:\d\d/.test(whole) ? Date.parse(whole) : NaN;
    if (Number.isNaN(time)) throw new Error("Give a version such as 120, or a time such as 14:30 or 2026-01-02 14:30.");
    // The timeline shows whole seconds, so the second that is named is included.
    const then = await ifFound(readSession(this.history.session, new Date(time + 999).toISOString()));
    return then?.version ?? 1;
  }
}
