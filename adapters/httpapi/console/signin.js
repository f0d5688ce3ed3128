// Finds a token: from a sign-in link, this tab, another open tab, or the user.

import { call, hasStatus } from "./api.js";
import { button, fill, h, sleep } from "./dom.js";
import { Feedback } from "./feedback.js";
import { labelList } from "./format.js";
import { followSignOuts, keepToken, site, token } from "./token.js";
import { User } from "./user.js";

/** @typedef {{secret: string, user: User}} Credential A token, and whom the server takes it for. */

const offerTime = 300;
const tabs = new BroadcastChannel(site);

/**
 * Resolves once the server accepts this browser, and shows a form until then.
 * @param {Element} page
 */
export async function signIn(page) {
  followSignOuts();
  const feedback = new Feedback();
  const linked = await redeemLink().catch((error) => feedback.fail(error));
  const known = linked || token();
  // Without a token this still succeeds if the embedder signs users in by cookie.
  const verified = await verify(known).catch((error) => {
    if (known || !hasStatus(error, 401)) feedback.fail(error);
  });
  const { secret, user } = verified ?? (await ask(page, feedback));
  keepToken(secret);
  // A new tab signs in from this one, so that the token needs no lasting storage.
  tabs.onmessage = ({ data }) => data.wanted && token() && tabs.postMessage({ token: token() });
  return user;
}

/**
 * @param {string} secret
 * @returns {Promise<Credential>}
 */
async function verify(secret) {
  return { secret, user: new User(await call("GET", "v1/me", { secret })) };
}

async function redeemLink() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (!ticket) return "";
  history.replaceState(null, "", location.pathname);
  /** @type {{token: string}} */
  const reply = await call("POST", "console/sign-in", { body: { ticket } });
  return reply.token;
}

/**
 * Takes the token of the other tabs if they are all one user's, and otherwise asks.
 * @param {Element} page
 * @param {Feedback} feedback
 * @returns {Promise<Credential>}
 */
async function ask(page, feedback) {
  const field = h("input", { id: "token", type: "password", required: true, autocomplete: "off" });
  const offers = h("div", { class: "offers" });
  const form = h("form", { class: "card sign-in" },
    h("h1", {}, "Sign in"),
    h("p", { class: "muted" }, "Enter a token of this server. It is kept until you close the tab."),
    h("label", { for: "token" }, "Token"), field,
    h("button", { type: "submit", class: "primary" }, "Sign in"), feedback.element, offers);
  fill(page, form);
  field.focus();

  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      verify(field.value.trim()).then(resolve, (error) => feedback.fail(error));
    };
    gatherOffers().then((offered) => {
      // Somebody whose own link or token has failed may not be the user of the other tabs.
      if (offered.length === 1 && !feedback.shown && !field.value) return resolve(offered[0]);
      fill(offers, ...offered.map((offer) =>
        button(["Continue as " + offer.user.name, ...labelList(offer.user.labels)].join(" · "), {}, () => resolve(offer))));
    });
  });
}

/** Returns one credential for each user of the other tabs. */
async function gatherOffers() {
  /** @type {Set<string>} */
  const secrets = new Set();
  tabs.onmessage = ({ data }) => data.token && secrets.add(data.token);
  tabs.postMessage({ wanted: true });
  await sleep(offerTime);
  const results = await Promise.allSettled([...secrets].map(verify));
  const valid = results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
  return [...new Map(valid.map((offer) => [offer.user.key, offer])).values()].sort((a, b) => a.user.name.localeCompare(b.user.name));
}
