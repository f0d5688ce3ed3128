// The parts of the API's JSON that the console reads (see openapi.json), and its own contracts.

/**
 * @typedef {{kind: string, id: string}} Actor
 * @typedef {{actor: Actor, access: "read" | "agent" | "full" | "admin", labels?: Record<string, string>}} Identity
 * @typedef {{id: string, name: string, kind: string, leadsTo?: string, mode?: string}} Option
 * @typedef {{option: string, code: string, cause: string}} Refusal
 * @typedef {{id: string, name?: string, description?: string, level?: string}} Choice
 * @typedef {{id: string, title: string, effect: string, permission: string, cwd?: string, given?: string, expires?: string}} Grant
 * @typedef {{session?: string, position: number, cause: string}} Damage
 * @typedef {{rule: string, reason?: string}} Demand
 * @typedef {{version: number, time: string, actor: Actor}} PolicyChange
 * @typedef {PolicyChange & {text: string}} Policy
 * @typedef {{labels?: Record<string, string>, within?: Record<string, string>, reason?: string, actor: Actor, since: string, until?: string}} Freeze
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
 * @property {string} [tool]
 * @property {string} [agent]
 * @property {string} [cwd]
 * @property {string} [dir]
 * @property {Record<string, string>} [labels]
 * @property {unknown} [input]
 * @property {unknown} [content]
 * @property {string[]} [paths]
 * @property {string} [command]
 * @property {Demand[]} [demands]
 * @property {{actor: Actor, time: string, reason?: string}[]} [approvals]
 * @property {number} [needs]
 * @property {string} [waitsFor]
 * @property {Refusal[]} [refusals]
 */

/**
 * @typedef {object} Resolution
 * @property {string} outcome
 * @property {string} via
 * @property {Actor} actor
 * @property {string} time
 * @property {string} [option]
 * @property {string} [reason]
 * @property {string} [grant]
 */

/**
 * @typedef {object} RequestRecord
 * @property {Request} request
 * @property {number} version
 * @property {Resolution} [resolution]
 * @property {string} [told]
 * @property {string} [unused]
 * @property {PolicyChange} [policy]
 * @property {Grant & {actor?: Actor}} [grant]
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
 * @property {string} [agent]
 * @property {string} [cwd]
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
 * @property {string} [ceiling]
 * @property {string} [frozen]
 * @property {string} [blocked]
 * @property {boolean} [aboveCeiling]
 * @property {{setting: string, value: string}[]} [beyondCeiling]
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
 * @typedef {object} AuditRow
 * @property {string} session
 * @property {string} id It is empty for a call that was made unasked.
 * @property {string} time
 * @property {string} title
 * @property {string} outcome
 * @property {string} [command]
 * @property {string} [via]
 * @property {string} [actor]
 * @property {string[]} [approvers]
 * @property {string} [reason]
 * @property {boolean} [delivered]
 */

/**
 * @typedef {object} Explanation
 * @property {string} verdict
 * @property {string} [rule]
 * @property {string} [reason]
 * @property {string} [waitsFor]
 * @property {{text: string, verdict: string, rule?: string, why: string}[]} [parts]
 */

/**
 * @template T
 * @typedef {{items: T[], next: string, total?: number, damaged?: Damage[]}} List
 */

/**
 * @typedef {{state: "Connecting" | "Live" | "Disconnected", id?: number, cause?: string}} Connection
 * @typedef {{type: string, session?: string}} News An event. After the type "missed", anything may have changed.
 */

/**
 * @typedef {object} Live Something on screen that a Reader keeps up to date.
 * @property {(signal: AbortSignal) => Promise<void>} load
 * @property {(news: News) => boolean} hear Reports whether it must be loaded again.
 *
 * @typedef {Live & {element: HTMLElement, open: (address: URLSearchParams) => void}} Page
 */

export {};
