// Signs in, picks the page that the address names, and keeps it live. An event
// only tells a page to read its state again, so the rules stay on the server.

import { Problem, token } from "./api.js";
import { fill } from "./dom.js";
import { actorName, tick } from "./format.js";
import { inboxPage } from "./inbox.js";
import { follow } from "./live.js";
import { step } from "./requests.js";
import { SessionPage } from "./session.js";
import { sessionsPage } from "./sessions.js";
import { forget, signIn, signOut } from "./signin.js";

/** @import { Page } from "./types.js" */

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

// A sign-in link that is pasted over an open page changes only the fragment.
addEventListener("hashchange", () => location.hash.startsWith("#ticket=") && location.reload());

const identity = await signIn(part("page"));
const whyNot = ["full", "admin"].includes(identity.access) ? "" : "Your token cannot answer requests.";
const inbox = inboxPage(whyNot, (count) => {
  fill(part("count"), count);
  part("count").hidden = !count;
  document.title = count ? `(${count}) Turnstile` : "Turnstile";
});

/** @type {Page | undefined} */
let page;
/** @type {AbortController | undefined} */
let stream;

function route() {
  const address = new URLSearchParams(location.hash.slice(1));
  const id = address.get("session");
  const before = page;
  if (id) {
    const session = page instanceof SessionPage && page.id === id ? page : new SessionPage(id, whyNot);
    session.pick(Number(address.get("at")));
    session.seek(address.get("request") ?? "");
    page = session;
  } else {
    page = address.has("sessions") ? sessionsPage() : inbox;
  }
  if (page !== before) {
    inbox.clear();
    fill(part("page"), page.element);
    if (before) page.element.querySelector("h1")?.focus({ preventScroll: true });
  }
  scrollTo(0, 0);
  part("to-inbox").ariaCurrent = page === inbox ? "page" : null;
  part("to-sessions").ariaCurrent = page === inbox ? null : "page";
  page.refresh();
  listen();
}

// A browser opens six connections to a server, so of the tabs that are out of
// sight only an inbox, whose title counts requests, keeps one.
function listen() {
  if (document.hidden && page !== inbox) {
    stream?.abort();
    stream = undefined;
  } else if (!stream) {
    stream = new AbortController();
    showStatus("Connecting");
    follow({ connected, disconnected, event: (event) => refresh((each) => each.concerns(event)) }, stream.signal);
  }
}

/** @param {(page: Page) => boolean} concerned */
function refresh(concerned) {
  for (const each of new Set([inbox, page])) {
    if (each && concerned(each)) each.refresh();
  }
}

function connected() {
  showStatus("Live");
  refresh(() => true);
}

/** @param {unknown} error */
function disconnected(error) {
  if (error instanceof Problem && error.status === 401) return forget();
  showStatus("Disconnected", error instanceof Problem ? `: ${error.message}` : "");
}

/**
 * @param {"Connecting" | "Live" | "Disconnected"} status
 * @param {string} cause
 */
function showStatus(status, cause = "") {
  if (part("status").dataset.status === status) return;
  part("status").dataset.status = status;
  fill(part("status"), status);
  fill(part("offline"), `Disconnected${cause}. This page may be out of date. Trying again…`);
  part("offline").hidden = status !== "Disconnected";
}

addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
  const typing = target instanceof HTMLElement && target.matches("input:not([type=checkbox]), select");
  if (!typing && !ctrlKey && !metaKey && !altKey && (key === "j" || key === "k")) step(key === "j" ? 1 : -1);
});
addEventListener("hashchange", route);
document.addEventListener("visibilitychange", listen);
part("sign-out").addEventListener("click", signOut);
setInterval(tick, 1000);

fill(part("who"), actorName(identity.actor), ...Object.entries(identity.labels ?? {}).map(([key, value]) => ` · ${key}=${value}`), whyNot && " (read-only)");
part("nav").hidden = part("account").hidden = false;
part("sign-out").hidden = !token.get();
route();
