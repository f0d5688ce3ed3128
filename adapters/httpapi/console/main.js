// Signs in, picks the page that the address names, and keeps it live. An event
// only tells a page to read its state again, so the rules stay on the server.

import { currentAddress } from "./address.js";
import { AuditPage } from "./audit.js";
import { FreezeBanner } from "./banner.js";
import { fill, part } from "./dom.js";
import { labelList, tick } from "./format.js";
import { InboxCount, InboxPage } from "./inbox.js";
import { PolicyPage } from "./policy.js";
import { Reader } from "./reader.js";
import { RequestPage } from "./record.js";
import { step } from "./requests.js";
import { SessionPage } from "./session.js";
import { SessionsPage } from "./sessions.js";
import { signIn } from "./signin.js";
import { showConnection } from "./status.js";
import { watchButtons } from "./steady.js";
import { SharedStream } from "./tabs.js";
import { signOut, token } from "./token.js";

/** @import { News, Page } from "./types.js" */

// A sign-in link that is pasted over an open page changes only the fragment.
addEventListener("hashchange", () => location.hash.startsWith("#ticket=") && location.reload());

const user = await signIn(part("page"));
const frame = [new Reader(new InboxCount()), new Reader(new FreezeBanner(() => spread({ type: "unfrozen" })))];
/** @type {{key: string, after: string | null, page: Page, reader: Reader} | undefined} */
let shown;

/** @param {News} news */
function spread(news) {
  for (const reader of frame) reader.hear(news);
  shown?.reader.hear(news);
}

/**
 * @param {URLSearchParams} address
 * @returns {{section: string, key?: string[], make: () => Page}}
 */
function find(address) {
  const session = address.get("session");
  const request = address.get("request");
  const refresh = () => shown?.reader.refresh();
  if (session && request) return { section: "inbox", key: [session, request], make: () => new RequestPage(session, request, user) };
  if (session) return { section: "sessions", key: [session], make: () => new SessionPage(session, user, refresh) };
  if (address.has("sessions")) return { section: "sessions", make: () => new SessionsPage() };
  if (address.has("policy")) return { section: "policy", make: () => new PolicyPage(user) };
  if (address.has("audit")) return { section: "audit", make: () => new AuditPage(refresh) };
  return { section: "inbox", make: () => new InboxPage(user) };
}

function route() {
  const address = currentAddress();
  const { section, key: parts = [], make } = find(address);
  const key = JSON.stringify([section, ...parts]);
  const after = address.get("after");
  if (shown?.key !== key || shown.after !== after) scrollTo(0, 0);
  if (shown?.key !== key) {
    const page = make();
    fill(part("page"), page.element);
    if (shown) page.element.querySelector("h1")?.focus({ preventScroll: true });
    shown?.reader.stop();
    shown = { key, after, page, reader: new Reader(page) };
  }
  for (const link of part("nav").children) link.ariaCurrent = link.id === `to-${section}` ? "page" : null;
  shown.after = after;
  shown.page.open(address);
  shown.reader.restart();
}

addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
  const typing = target instanceof HTMLElement && target.matches("input:not([type=checkbox]), select, textarea");
  if (!typing && !ctrlKey && !metaKey && !altKey && (key === "j" || key === "k")) step(key === "j" ? 1 : -1);
});
addEventListener("hashchange", route);
part("sign-out").addEventListener("click", signOut);
setInterval(tick, 1000);
watchButtons();

fill(part("who"), [user.name, ...labelList(user.labels)].join(" · "), !user.mayAnswer && " (read-only)");
part("nav").hidden = part("account").hidden = false;
part("sign-out").hidden = !token();
showConnection({ state: "Connecting" });
new SharedStream(user, { news: spread, connection: showConnection });
for (const reader of frame) reader.refresh();
route();
