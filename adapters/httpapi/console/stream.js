// Follows the log. EventSource cannot send a token, so this reads the stream itself.

import { Problem, get, send } from "./api.js";
import { sleep } from "./dom.js";

/** @import { LogEvent } from "./types.js" */

/**
 * @typedef {object} Listener
 * @property {() => void} connected Anything may have changed before this call.
 * @property {(event: LogEvent) => void} event
 * @property {(error: unknown) => void} disconnected
 */

const checkInterval = 10_000;
/** How long a stream may take to open, and by how much it may be later than two heartbeats. */
const [openingTime, slack] = [20_000, 2000];

/** Reports events until it is closed, and reconnects by itself. */
export class Stream {
  #closed = false;
  #attempt = new AbortController();
  #checked = Date.now();
  /** When the stream counts as lost, unless something comes. */
  #deadline = 0;

  /** @param {Listener} listener */
  constructor(listener) {
    this.listener = listener;
    this.#follow();
  }

  close() {
    this.#closed = true;
    this.#attempt.abort();
  }

  /** Call this every few seconds: a stream stays open, and silent, if the network or the log goes away. */
  check() {
    if (Date.now() > this.#deadline) this.#attempt.abort(new Error("The connection has gone silent."));
    if (Date.now() - this.#checked < checkInterval) return;
    this.#checked = Date.now();
    const attempt = this.#attempt;
    get("readyz").catch((error) => attempt.abort(error));
  }

  async #follow() {
    for (let delay = 500; !this.#closed; delay = Math.min(2 * delay, 5000)) {
      this.#attempt = new AbortController();
      this.#deadline = Date.now() + openingTime;
      try {
        const response = await send("v1/events?after=now", { signal: this.#attempt.signal });
        delay = 500;
        await this.#read(response);
        throw new Error("The server ended the connection.");
      } catch (error) {
        if (!this.#closed) this.listener.disconnected(this.#attempt.signal.reason ?? error);
      }
      this.#attempt.abort();
      await sleep(delay);
    }
  }

  /** @param {Response} response */
  async #read(response) {
    const heartbeat = 1000 * Number(response.headers.get("Turnstile-Heartbeat") ?? 15);
    let placed = false;
    for await (const lines of frames(response)) {
      this.#deadline = Date.now() + 2 * heartbeat + slack;
      const data = lines.find((line) => line.startsWith("data: "))?.slice("data: ".length);
      if (data && lines.includes("event: problem")) throw new Problem(JSON.parse(data));
      // During an outage a stream opens before it has a place in the log, which its first id gives.
      if (!placed && lines.some((line) => line.startsWith("id: "))) {
        placed = true;
        this.listener.connected();
      }
      if (data) this.listener.event(JSON.parse(data));
    }
  }
}

/**
 * Yields the lines of each event, until the connection ends in any way.
 * @param {Response} response
 */
async function* frames(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  const next = () => reader?.read().catch(() => undefined);
  for (let rest = "", chunk = await next(); chunk && !chunk.done; chunk = await next()) {
    const whole = (rest + chunk.value).split("\n\n");
    rest = whole.pop() ?? "";
    yield* whole.map((frame) => frame.split("\n"));
  }
}
