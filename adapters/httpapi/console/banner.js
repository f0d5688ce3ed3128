// Says on every page that sessions are frozen.

import { get } from "./api.js";
import { h, part, update } from "./dom.js";
import { actorName, clock, labelList } from "./format.js";
import { governs } from "./news.js";

/** @import { Freeze, List } from "./types.js" */

/** The bounds of the wait for a freeze's end, which the server's clock decides. */
const [minWait, maxWait] = [1000, 60_000];

/** @param {AbortSignal} signal */
export async function readFreezes(signal) {
  /** @type {List<Freeze>} */
  const { items } = await get("v1/freezes", signal);
  return items;
}

/** @param {Record<string, string>} [labels] */
export function frozenSessions(labels) {
  return labelList(labels).length ? `sessions with ${labelList(labels).join(" and ")}` : "all sessions";
}

export class FreezeBanner {
  #timer = 0;
  hear = governs;

  /** @param {() => void} mayHaveEnded A freeze that runs out does so without an event. */
  constructor(mayHaveEnded) {
    this.mayHaveEnded = mayHaveEnded;
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    const freezes = await readFreezes(signal);
    const widest = freezes.find(({ labels }) => !labels) ?? freezes[0];
    part("frozen").hidden = !widest;
    update(part("frozen"), widest && h("span", {},
      h("strong", {}, `Frozen: ${frozenSessions(widest.labels)}`), ` by ${actorName(widest.actor)}`,
      widest.until && " until ", widest.until && clock(widest.until), widest.reason && ` · ${widest.reason}`),
      h("a", { href: "#policy" }, freezes.length > 1 ? `All ${freezes.length} freezes` : "Details"));

    clearTimeout(this.#timer);
    const end = Math.min(...freezes.map(({ until }) => (until ? Date.parse(until) : Infinity)));
    if (end < Infinity) this.#timer = setTimeout(this.mayHaveEnded, Math.min(Math.max(end - Date.now(), minWait), maxWait));
  }
}
