// Says whether the page is live: the stream is connected, and no read has failed.

import { part, update } from "./dom.js";

/** @import { Connection } from "./types.js" */

/** @type {Connection} */
let connection = { state: "Connecting" };
/** Why each reader's last read failed. @type {Map<object, string>} */
const failures = new Map();

/** @param {Connection} now */
export function showConnection(now) {
  connection = now;
  draw();
}

/**
 * @param {object} reader
 * @param {string} [failure] Nothing, if it has succeeded or is no longer needed.
 */
export function showFailure(reader, failure) {
  if (failure) {
    failures.set(reader, failure);
  } else {
    failures.delete(reader);
  }
  draw();
}

function draw() {
  const [failure] = failures.values();
  const state = failure && connection.state !== "Disconnected" ? "Out of date" : connection.state;
  const cause = connection.cause ?? failure;
  part("status").dataset.status = state;
  update(part("status"), state);
  update(part("offline"), cause && `${state}. ${cause} What you see may have changed. Trying again…`);
  part("offline").hidden = !cause;
}
