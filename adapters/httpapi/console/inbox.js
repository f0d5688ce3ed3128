// The inbox: the pending requests of all sessions, oldest first.

import { emptyState, h, pageTitle, part, update } from "./dom.js";
import { Filters, Pager, choiceField, searchField } from "./listing.js";
import { changesInbox, governs } from "./news.js";
import { Requests, readPending } from "./requests.js";

/**
 * @import { News } from "./types.js"
 * @import { User } from "./user.js"
 */

const pageSize = 25;
const kinds = ["execute", "edit", "delete", "move", "read", "search", "fetch", "switch_mode", "other"];

export class InboxPage {
  #filters = new Filters("input",
    searchField("search", "Id, directory, agent or label"),
    choiceField("kind", "Kind", "Any kind", kinds));
  #pager = new Pager();
  #summary = h("p", { class: "muted summary", role: "status" }, "Loading…");
  #empty = h("div");
  #asked = false;
  #requests;

  /** @param {User} user */
  constructor(user) {
    this.#requests = new Requests(user);
    /** @param {string} key */
    const kbd = (key) => h("kbd", {}, key);
    this.element = h("div", { class: "narrow" },
      h("div", { class: "heading" }, h("div", {}, pageTitle("Inbox"), this.#summary), this.#requests.clearButton),
      this.#filters.element, h("h2", { class: "unseen" }, "Requests"), this.#requests.element, this.#empty, this.#pager.element,
      user.mayAnswer && h("p", { class: "keys" }, kbd("j"), kbd("k"), " next and previous ", kbd("a"), " allow once ", kbd("d"), " deny"));
  }

  /** @param {URLSearchParams} address */
  open(address) {
    this.#filters.open(address);
    this.#asked = true;
  }

  /** @param {News} news */
  hear(news) {
    return this.#requests.hear(news) || changesInbox(news) || governs(news);
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    const { items, total, complete, paged } = await this.#pager.read((after) => readPending(this.#filters.values(), pageSize, after, signal));
    if (this.#asked) this.#requests.keepOnly(items);
    this.#asked = false;
    const filtered = this.#filters.active;
    const waiting = `${total.toLocaleString()} ${filtered ? "matching" : "waiting"}, oldest first${paged ? `; ${items.length} on this page` : ""}`;
    // A damaged session may have requests that wait, so nothing says that none does.
    const none = !complete ? "None in what can be read" : filtered ? "None matching" : "All answered";
    update(this.#summary, total ? waiting : none);
    update(this.#empty, items.length === 0 && complete && whyEmpty(total, filtered));
    await this.#requests.show(items, signal);
  }
}

/**
 * @param {number} total
 * @param {boolean} filtered
 */
function whyEmpty(total, filtered) {
  if (total) return emptyState("Nothing more on this page", "Those that still wait are on earlier pages.");
  if (filtered) return emptyState("Nothing matches", "No waiting request fits these filters.");
  return emptyState("Nothing is waiting", "Requests appear here as agents raise them.");
}

/** The number of all requests that wait, in the header and the tab's title. */
export class InboxCount {
  hear = changesInbox;

  /** @param {AbortSignal} signal */
  async load(signal) {
    const { total } = await readPending({}, 1, "", signal);
    update(part("count"), total.toLocaleString());
    part("count").classList.toggle("some", total > 0);
    document.title = total ? `(${total}) Turnstile` : "Turnstile";
  }
}
