// Keeps this tab's token. It lasts as long as the tab, or until any tab signs out.

/** Names what the consoles at one address share. */
export const site = `turnstile ${location.pathname}`;

// A tab that is on another site hears no message. So a sign-out leaves a mark that
// lasts, and a token counts only if it was taken under the newest mark.
const markKey = `${site} signed out`;

function outdated() {
  return sessionStorage.getItem(markKey) !== localStorage.getItem(markKey);
}

export function token() {
  if (outdated()) sessionStorage.removeItem(site);
  return sessionStorage.getItem(site) ?? "";
}

/** @param {string} value */
export function keepToken(value) {
  const mark = localStorage.getItem(markKey);
  sessionStorage.setItem(site, value);
  if (mark) {
    sessionStorage.setItem(markKey, mark);
  } else {
    sessionStorage.removeItem(markKey);
  }
}

export function signOut() {
  localStorage.setItem(markKey, String(Math.random()));
  forget();
}

/** Drops this tab's token, and all that it shows. */
export function forget() {
  sessionStorage.removeItem(site);
  document.body.replaceChildren();
  location.reload();
}

export function followSignOuts() {
  const check = () => outdated() && forget();
  addEventListener("storage", check);
  addEventListener("pageshow", check);
}
