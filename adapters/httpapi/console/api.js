// Calls the API. Paths are relative, so the console works under any prefix.

import { parse } from "./json.js";
import { token } from "./token.js";

/** @import { List, Resolution, Session } from "./types.js" */

const requestTimeout = 20_000;

/** An error that the server has explained. Without an answer, its status is 0. */
export class Problem extends Error {
  /** @param {{status: number, detail: string, cause?: string, code?: string, resolution?: Resolution}} problem */
  constructor(problem) {
    super(problem.cause ?? problem.detail);
    this.status = problem.status;
    this.code = problem.code ?? "";
    this.resolution = problem.resolution;
  }
}

/**
 * @param {unknown} error
 * @param {number[]} statuses
 */
export function hasStatus(error, ...statuses) {
  return error instanceof Problem && statuses.includes(error.status);
}

/**
 * Reports whether what was read is absent, erased or damaged, so that to try again is of no use.
 * @param {unknown} error
 * @returns {error is Problem}
 */
export function isLost(error) {
  return error instanceof Problem && (hasStatus(error, 400, 404) || error.code === "corrupt");
}

/**
 * Resolves to nothing if what is read does not exist.
 * @template T
 * @param {Promise<T>} read
 */
export function ifFound(read) {
  return read.catch((error) => {
    if (!hasStatus(error, 404)) throw error;
    return undefined;
  });
}

/**
 * A path with those parts of a query that have a value.
 * @param {string} path
 * @param {Record<string, string | number | string[]>} query
 */
export function withQuery(path, query) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, String(value)]));
  return `${path}?${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

/**
 * The path of a session's route. The id goes in the query, where ".." survives.
 * @param {string} session
 * @param {string[]} route
 * @param {Record<string, string | number>} query
 */
export function sessionPath(session, route = [], query = {}) {
  return withQuery(["v1/sessions/-", ...route.map(encodeURIComponent)].join("/"), { id: session, ...query });
}

/** @returns {never} */
function unreachable() {
  throw new Problem({ status: 0, code: "unreachable", detail: "the server cannot be reached" });
}

/**
 * Sends a request, and throws unless it succeeds.
 * @param {string} path
 * @param {RequestInit} init
 */
export async function send(path, init, secret = token()) {
  const headers = new Headers(init.headers);
  if (secret) headers.set("Authorization", `Bearer ${secret}`);
  const response = await fetch(path, { ...init, headers }).catch(unreachable);
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem({ detail: `the server answered with status ${response.status}`, ...problem, status: response.status });
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {{body?: object, signal?: AbortSignal, secret?: string, patient?: boolean}} options A patient call has no time limit.
 * @returns {Promise<T>}
 */
export async function call(method, path, { body, signal, secret, patient } = {}) {
  const content = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const limits = [...(signal ? [signal] : []), ...(patient ? [] : [AbortSignal.timeout(requestTimeout)])];
  const response = await send(path, { method, signal: AbortSignal.any(limits), ...content }, secret);
  return /** @type {T} */ (parse(await response.text().catch(unreachable)));
}

/**
 * @template T
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export function get(path, signal) {
  return call("GET", path, { signal });
}

/**
 * Reads a number of items of a list, or all that it has. A page of large ones holds fewer than its limit.
 * @template T
 * @param {(query: {after: string, limit: number}) => Promise<List<T>>} read
 * @param {number} count
 * @param {string} after
 * @returns {Promise<Required<List<T>>>}
 */
export async function list(read, count, after = "") {
  /** @type {Required<List<T>>} */
  const all = { items: [], next: after, total: 0, damaged: [] };
  do {
    const { items, next, total = 0, damaged = [] } = await read({ after: all.next, limit: Math.min(1000, count - all.items.length) });
    all.items.push(...(items ?? []));
    all.next = next;
    all.total = total;
    all.damaged.push(...damaged.filter(({ session }) => !all.damaged.some((known) => known.session === session)));
  } while (all.next && all.items.length < count);
  return all;
}

/**
 * @param {string} id
 * @param {number | string} at A version or a time, or 0 for now.
 * @param {AbortSignal} [signal]
 * @returns {Promise<Session>}
 */
export function readSession(id, at, signal) {
  return get(sessionPath(id, [], { at: at || "" }), signal);
}
