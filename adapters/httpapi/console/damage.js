// Says which sessions a list has left out, so that it is not taken for the whole.

import { fill, h } from "./dom.js";

/** @import { Damage } from "./types.js" */

const maxNamed = 10;

export class DamageNotice {
  element = h("p", { class: "notice bad damaged", role: "status", hidden: true });

  /** @param {Damage[]} damaged */
  show(damaged) {
    const names = damaged.slice(0, maxNamed).map(({ session, position }) => session ?? `the commit at position ${position}`);
    const more = damaged.length > maxNamed ? ` and ${damaged.length - maxNamed} more` : "";
    this.element.hidden = damaged.length === 0;
    fill(this.element, damaged.length > 0 &&
      `This list is incomplete. Left out because their stored history is damaged: ${names.join(", ")}${more}. ` +
      "Run “turnstile verify” for the causes and their remedies.");
  }
}
