// Finds a token: from a sign-in link, this tab, another open tab, or the user.

import { Problem, call, token } from "./api.js";
import { alertLine, fill, h, messageOf } from "./dom.js";

/** @import { Identity } from "./types.js" */

const tabs = new BroadcastChannel(token.key);

/**
 * Resolves once the server accepts this browser, and shows a form until then.
 * @param {Element} page
 * @returns {Promise<Identity>}
 */
export async function signIn(page) {
  const errors = alertLine();
  const linkFailure = await redeemLink().catch(messageOf);
  try {
    // Without a token this still succeeds if the embedder signs users in by cookie.
    return share(await call("GET", "v1/me"));
  } catch (error) {
    const expected = error instanceof Problem && error.status === 401 && !token.get();
    fill(errors, linkFailure || (!expected && messageOf(error)));
  }
  const field = h("input", { id: "token", type: "password", required: true, autocomplete: "off" });
  const form = h("form", { class: "card sign-in" },
    h("h1", {}, "Sign in"),
    h("p", { class: "muted" }, "Enter a token of this server. It is kept until you close the tab."),
    h("label", { for: "token" }, "Token"), field, errors,
    h("button", { type: "submit", class: "primary" }, "Sign in"));
  fill(page, form);
  field.focus();

  return new Promise((resolve) => {
    /** @param {string} value */
    const attempt = async (value) => {
      token.set(value);
      await call("GET", "v1/me").then((identity) => resolve(share(identity)), (error) => fill(errors, messageOf(error)));
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      attempt(field.value.trim());
    };
    tabs.onmessage = ({ data }) => data.token && attempt(data.token);
    tabs.postMessage({ wanted: true });
  });
}

async function redeemLink() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (!ticket) return;
  history.replaceState(null, "", location.pathname);
  /** @type {{token: string}} */
  const reply = await call("POST", "console/sign-in", { ticket });
  token.set(reply.token);
}

/**
 * Lets a new tab sign in from this one, so that the token needs no lasting storage.
 * @param {Identity} identity
 */
function share(identity) {
  tabs.onmessage = ({ data }) => {
    if (data.wanted) tabs.postMessage({ token: token.get() });
    if (data.signedOut) forget();
  };
  return identity;
}

export function signOut() {
  tabs.postMessage({ signedOut: true });
  forget();
}

/** Drops this tab's token, and all that it shows. */
export function forget() {
  tabs.close();
  token.set("");
  location.reload();
}
