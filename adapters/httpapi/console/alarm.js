// A freeze or a grant that runs out does so without an event.

/** The server's clock decides, so an alarm rings again until the end has come there too. */
const [minWait, maxWait] = [1000, 60_000];

export class Alarm {
  #timer = 0;

  /** @param {() => void} ring */
  constructor(ring) {
    this.ring = ring;
  }

  /** @param {(string | undefined)[]} ends It rings at the first of these. */
  set(ends) {
    clearTimeout(this.#timer);
    const first = Math.min(...ends.map((end) => (end ? Date.parse(end) : Infinity)));
    if (first < Infinity) this.#timer = setTimeout(this.ring, Math.min(Math.max(first - Date.now(), minWait), maxWait));
  }
}
