// The parts of the API's JSON that the console reads. See openapi.json.

/**
 * @typedef {{kind: string, id: string}} Actor
 * @typedef {{actor: Actor, access: "read" | "agent" | "full" | "admin", labels?: Record<string, string>}} Identity
 * @typedef {{id: string, name: string, kind: string, leadsTo?: string, mode?: string}} Option
 * @typedef {{id: string, name?: string, description?: string, level?: string}} Choice
 * @typedef {{id: string, title: string, effect: string, expires?: string}} Grant
 * @typedef {{enabled: boolean, value?: string, budgetTokens?: number}} Thought
 * @typedef {{session?: string, position: number, cause: string}} Damage
 */

/**
 * @typedef {object} Request
 * @property {string} id
 * @property {string} session
 * @property {string} title
 * @property {string} kind
 * @property {Option[]} options
 * @property {string} time
 * @property {string} [deadline]
 * @property {string} [description]
 * @property {string} [origin]
 * @property {string} [mode]
 * @property {unknown} [input]
 * @property {unknown} [content]
 * @property {string[]} [paths]
 * @property {string} [command]
 * @property {{rule: string, reason?: string}[]} [demands]
 * @property {{actor: Actor}[]} [approvals]
 * @property {number} [needs]
 * @property {string} [waitsFor]
 */

/**
 * @typedef {object} Resolution
 * @property {string} outcome
 * @property {string} via
 * @property {Actor} actor
 * @property {string} time
 * @property {string} [option]
 * @property {string} [reason]
 */

/**
 * @typedef {object} Setting
 * @property {string} name
 * @property {string} [value]
 * @property {{title?: string, boolean?: boolean, choices?: Choice[]}} [catalog]
 * @property {{value: string}} [wish]
 * @property {string} [failure]
 * @property {boolean} [gone]
 */

/**
 * @typedef {object} Summary
 * @property {string} id
 * @property {number} version
 * @property {string} updated
 * @property {string} phase
 * @property {number} [openRequests]
 * @property {string} [agent]
 * @property {Record<string, string>} [labels]
 * @property {string} [mode]
 * @property {string} [level]
 * @property {boolean} [inferred]
 * @property {string} [model]
 */

/**
 * @typedef {object} Details
 * @property {Request[]} pending
 * @property {Setting[]} settings
 * @property {Grant[]} grants
 * @property {{ceiling?: string, auto?: boolean}} policy
 * @property {string} [cwd]
 * @property {string} [ceiling]
 * @property {string} [frozen]
 * @property {string} [blocked]
 * @property {boolean} [aboveCeiling]
 *
 * @typedef {Summary & Details} Session
 */

/**
 * @typedef {object} LogEvent
 * @property {string} session
 * @property {number} version
 * @property {string} type
 * @property {string} time
 * @property {Actor} actor
 * @property {Record<string, any>} data Its fields depend on the type.
 */

/**
 * @template T
 * @typedef {{items: T[], next: string, damaged?: Damage[]}} List
 */

/**
 * @typedef {object} Page
 * @property {HTMLElement} element
 * @property {() => void} refresh Reads the page's state again.
 * @property {(event: LogEvent) => boolean} concerns
 */

export {};
