// What an event means for what is on screen.

/** @import { News } from "./types.js" */

/**
 * Whether a session may have been erased, or have left this user's team, so that its text must go.
 * @param {News} news
 */
export function mayHide({ type }) {
  return ["session_erased", "labels_changed", "missed"].includes(type);
}

/**
 * Whether the policy or the freezes have changed.
 * @param {News} news
 */
export function governs({ type }) {
  return ["policy_applied", "frozen", "unfrozen"].includes(type);
}

/**
 * Whether the requests that wait may be others.
 * @param {News} news
 */
export function changesInbox(news) {
  return /^permission_(requested|resolved)$/.test(news.type) || mayHide(news);
}

/**
 * Whether the session's requests may look otherwise, or other answers to them be refused.
 * @param {News} news
 */
export function changesCards(news) {
  return /^(permission_approved|mode_|option_|catalog_|policy_set|mandate_|session_|agent_|hooks_)/.test(news.type) || changesInbox(news);
}
