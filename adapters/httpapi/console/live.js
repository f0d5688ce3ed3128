// Follows the log. EventSource cannot send a token, so this reads the stream itself.

import { Problem, call, send } from "./api.js";
import { sleep } from "./dom.js";

/** @import { LogEvent } from "./types.js" */

/**
 * @typedef {object} Listener
 * @property {() => void} connected Anything may have changed before this call.
 * @property {(event: LogEvent) => void} event
 * @property {(error: unknown) => void} disconnected
 */

const checkInterval = 10_000;

/**
 * Reports events until the signal ends it, and reconnects by itself.
 * @param {Listener} listener
 * @param {AbortSignal} signal
 */
export async function follow(listener, signal) {
  for (let delay = 500; !signal.aborted; delay = Math.min(2 * delay, 5000)) {
    const attempt = new AbortController();
    // A stream stays open, and silent, if the network or the log goes away.
    const check = setInterval(() => call("GET", "readyz").catch((error) => attempt.abort(error)), checkInterval);
    try {
      const response = await send("v1/events?after=now", { signal: AbortSignal.any([signal, attempt.signal]) });
      delay = 500;
      await read(response, listener);
      throw new Error("The server ended the stream.");
    } catch (error) {
      if (!signal.aborted) listener.disconnected(attempt.signal.reason ?? error);
    } finally {
      clearInterval(check);
      attempt.abort();
    }
    await sleep(delay);
  }
}

/**
 * @param {Response} response
 * @param {Listener} listener
 */
async function read(response, listener) {
  let placed = false;
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    const frames = (rest + chunk.value).split("\n\n");
    rest = frames.pop() ?? "";
    for (const lines of frames.map((frame) => frame.split("\n"))) {
      const data = lines.find((line) => line.startsWith("data: "))?.slice("data: ".length);
      if (data && lines.includes("event: problem")) throw new Problem(JSON.parse(data));
      // During an outage a stream opens before it has a place in the log, which its first id gives.
      if (!placed && lines.some((line) => line.startsWith("id: "))) {
        placed = true;
        listener.connected();
      }
      if (data) listener.event(JSON.parse(data));
    }
  }
}
