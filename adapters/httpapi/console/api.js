// Calls the API. Paths are relative, so the console works under any prefix.

/** @import { List, Resolution } from "./types.js" */

const requestTimeout = 20_000;

/** An error that the server has explained. */
export class Problem extends Error {
  /** @param {{status: number, detail: string, code?: string, resolution?: Resolution}} problem */
  constructor(problem) {
    super(problem.detail);
    this.status = problem.status;
    this.code = problem.code;
    this.resolution = problem.resolution;
  }
}

/** The token lasts as long as the tab, and is sent only in a header. */
export const token = {
  key: `turnstile ${location.pathname}`,
  get: () => sessionStorage.getItem(token.key) ?? "",
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(token.key, value),
};

/**
 * The path of a session's route. The id goes in the query, where ".." survives.
 * @param {string} session
 * @param {string[]} route
 * @param {Record<string, string>} query
 */
export function sessionPath(session, route = [], query = {}) {
  return ["v1/sessions/-", ...route.map(encodeURIComponent)].join("/") + "?" + new URLSearchParams({ id: session, ...query });
}

/**
 * Sends a request, and throws unless it succeeds.
 * @param {string} path
 * @param {RequestInit} init
 */
export async function send(path, init) {
  const headers = new Headers(init.headers);
  if (token.get()) headers.set("Authorization", `Bearer ${token.get()}`);
  const response = await fetch(path, { ...init, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem({ detail: `The server answered with status ${response.status}.`, ...problem, status: response.status });
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export async function call(method, path, body) {
  const content = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await send(path, { method, signal: AbortSignal.timeout(requestTimeout), ...content });
  return response.json();
}

/**
 * Reads a number of items of a list, or all that it has. A page of large ones holds fewer than its limit.
 * @template T
 * @param {(query: Record<string, string>) => string} path
 * @param {number} count
 * @param {string} after
 * @returns {Promise<Required<List<T>>>}
 */
export async function list(path, count, after = "") {
  /** @type {Required<List<T>>} */
  const all = { items: [], next: after, damaged: [] };
  do {
    /** @type {List<T>} */
    const { items, next, damaged = [] } = await call("GET", path({ after: all.next, limit: String(count - all.items.length) }));
    all.items.push(...items);
    all.next = next;
    all.damaged.push(...damaged.filter(({ session }) => !all.damaged.some((known) => known.session === session)));
  } while (all.next && all.items.length < count);
  return all;
}
