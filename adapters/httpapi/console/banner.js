// Says on every page that sessions are frozen.

import { Alarm } from "./alarm.js";
import { get } from "./api.js";
import { h, part, update } from "./dom.js";
import { actorName, clock, labelList } from "./format.js";
import { governs } from "./news.js";

/** @import { Freeze, List } from "./types.js" */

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
  hear = governs;

  /** @param {() => void} mayHaveEnded */
  constructor(mayHaveEnded) {
    this.alarm = new Alarm(mayHaveEnded);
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
    this.alarm.set(freezes.map(({ until }) => until));
  }
}
