// Keeps this tab's token. It lasts as long as the tab, or until any tab signs out.

/** Names what the consoles at one address share. */
export const site = `turnstile ${location.pathname}`;

// A tab that is on another site hears no message. So a sign-out leaves a mark that
// lasts, and a token counts only if it was taken under the newest mark.
const markKey = `${site} signed out`;

/** @param {Storage} storage */
function markIn(storage) {
  return storage.getItem(markKey) ?? "";
}

function outdated() {
  return markIn(sessionStorage) !== markIn(localStorage);
}

export function token() {
  return outdated() ? "" : (sessionStorage.getItem(site) ?? "");
}

/** @param {string} value */
export function keepToken(value) {
  sessionStorage.setItem(site, value);
}

export function signOut() {
  localStorage.setItem(markKey, String(Math.random()));
  obeySignOut();
}

/** Call this before looking for a token, so that one which is found during a sign-out does not count. */
export function followSignOuts() {
  if (outdated()) keepToken("");
  sessionStorage.setItem(markKey, markIn(localStorage));
  addEventListener("storage", obeySignOut);
  addEventListener("pageshow", obeySignOut);
}

function obeySignOut() {
  if (!outdated()) return;
  keepToken("");
  signInAgain();
}

/** A token that the server has refused is tried once more, so that the form can give the cause. */
export function signInAgain() {
  if (document.body.hidden) return;
  document.body.hidden = true;
  location.reload();
}
