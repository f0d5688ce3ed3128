// Shares one stream among a user's tabs, since a browser opens only six connections to a
// server over plain HTTP. One tab leads, and passes on what it hears. Web Locks would
// elect it, but exist only under HTTPS and on localhost.

import { hasStatus } from "./api.js";
import { explain } from "./feedback.js";
import { Stream } from "./stream.js";
import { signInAgain, site } from "./token.js";

/**
 * @import { Connection, News } from "./types.js"
 * @import { User } from "./user.js"
 */

/**
 * @typedef {{kind: "ping"} | {kind: "resign"} | {kind: "news", news: News}
 *   | {kind: "lead", claim: number, connection: Connection}} Message
 */

const firstPatience = 200;
const pingInterval = 2000;
const teamRereadInterval = 60_000;

export class SharedStream {
  /** It is set while this tab leads. @type {Stream | undefined} */
  #stream;
  /** Of two tabs that lead, the one with the later claim goes on. */
  #claim = 0;
  #answered = false;
  #asleep = false;
  /** @type {Connection} */
  #connection = { state: "Connecting" };
  #channel;

  /**
   * @param {User} user
   * @param {{news: (news: News) => void, connection: (connection: Connection) => void}} listener
   */
  constructor(user, listener) {
    this.listener = listener;
    this.#channel = new BroadcastChannel(`${site} ${user.key}`);
    this.#channel.onmessage = ({ data }) => this.#receive(data);
    this.#post({ kind: "ping" });
    setTimeout(() => this.#tick(), firstPatience);
    setInterval(() => this.#tick(), pingInterval);
    // A team's stream may lack the event with which an idle session is erased, or leaves the team.
    if (Object.keys(user.labels).length) setInterval(() => listener.news({ type: "missed" }), teamRereadInterval);
    // A tab that the browser has frozen, or kept for its Back button, still gets messages but can read nothing.
    addEventListener("pagehide", () => this.#sleep());
    addEventListener("pageshow", ({ persisted }) => persisted && this.#wake());
    document.addEventListener("freeze", () => this.#sleep());
    document.addEventListener("resume", () => this.#wake());
  }

  /** @param {Message} message */
  #post(message) {
    this.#channel.postMessage(message);
  }

  #tick() {
    if (this.#stream) return this.#stream.check();
    if (!this.#answered) return this.#lead();
    this.#answered = false;
    this.#post({ kind: "ping" });
  }

  /** @param {Message} message */
  #receive(message) {
    switch (message.kind) {
      case "ping":
        // A hidden tab's timers run once a minute, but its messages come at once.
        this.#stream?.check();
        // What keeps a hidden tab from connecting may not hold for the one that asks.
        if (document.hidden && this.#connection.state === "Disconnected") return;
        return this.#announce(this.#connection);
      case "resign":
        // Tabs that all connected at once would use up the browser's connections.
        this.#answered = false;
        return setTimeout(() => this.#answered || this.#lead(), Math.random() * firstPatience);
      case "news":
        return this.listener.news(message.news);
      case "lead":
        if (this.#stream && message.claim < this.#claim) return this.#announce(this.#connection);
        this.#stepDown();
        this.#answered = true;
        return this.#adopt(message.connection);
    }
  }

  #lead() {
    if (this.#stream || this.#asleep) return;
    this.#claim = Date.now() + Math.random();
    this.#stream = new Stream({
      connected: () => this.#announce({ state: "Live", id: Math.random() }),
      disconnected: (error) => (hasStatus(error, 401) ? signInAgain() : this.#announce({ state: "Disconnected", cause: explain(error) })),
      event: ({ session, type }) => {
        this.#post({ kind: "news", news: { session, type } });
        this.listener.news({ session, type });
      },
    });
    this.#announce(this.#connection.state === "Live" ? { state: "Connecting" } : this.#connection);
  }

  /** @param {Connection} connection */
  #announce(connection) {
    if (!this.#stream) return;
    this.#post({ kind: "lead", claim: this.#claim, connection });
    this.#adopt(connection);
  }

  /** @param {Connection} connection */
  #adopt(connection) {
    const renewed = connection.state === "Live" && connection.id !== this.#connection.id;
    this.#connection = connection;
    this.listener.connection(connection);
    if (renewed) this.listener.news({ type: "missed" });
  }

  #stepDown() {
    this.#stream?.close();
    this.#stream = undefined;
  }

  #sleep() {
    if (this.#stream) this.#post({ kind: "resign" });
    this.#stepDown();
    this.#asleep = true;
  }

  /** A new connection has the page read all that it has missed. */
  #wake() {
    this.#asleep = false;
    this.#lead();
  }
}
