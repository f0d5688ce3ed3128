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
  return news.type.startsWith("permission_") || mayHide(news);
}
