// Keeps something on the page up to date by reading it again.

import { hasStatus } from "./api.js";
import { sleep } from "./dom.js";
import { explain } from "./feedback.js";
import { showFailure } from "./status.js";
import { signInAgain } from "./token.js";

/** @import { Live, News } from "./types.js" */

const [pause, hiddenPause] = [150, 1000];
const maxRetryDelay = 5000;

/** A burst of news costs few reads, and the last one is fresh. One that fails is tried again. */
export class Reader {
  #running = false;
  #wanted = false;
  #stopped = false;
  #read = new AbortController();

  /** @param {Live} live */
  constructor(live) {
    this.live = live;
  }

  /** @param {News} news */
  hear(news) {
    const concerned = this.live.hear(news);
    if (concerned || news.type === "missed") this.refresh();
  }

  /** Gives up a read that is under way, whose answer would be to another question. */
  restart() {
    this.#read.abort();
    this.refresh();
  }

  stop() {
    this.#stopped = true;
    this.#read.abort();
    showFailure(this);
  }

  async refresh() {
    this.#wanted = true;
    if (this.#running) return;
    this.#running = true;
    for (let delay = pause; this.#wanted && !this.#stopped; await sleep(delay)) {
      this.#wanted = false;
      const failure = await this.#attempt();
      showFailure(this, failure);
      this.#wanted ||= Boolean(failure);
      delay = failure ? Math.min(2 * delay, maxRetryDelay) : document.hidden ? hiddenPause : pause;
    }
    this.#running = false;
  }

  /** Returns why it failed, if it did. */
  async #attempt() {
    const { signal } = (this.#read = new AbortController());
    try {
      await this.live.load(signal);
    } catch (error) {
      if (hasStatus(error, 401)) signInAgain();
      if (signal.aborted) return;
      // Its other reads must not run on into the next attempt, where nothing hears of their failure.
      this.#read.abort();
      return explain(error);
    }
  }
}

/** A costly read that not every refresh needs. If it fails, it is still due. */
export class Due {
  #due = true;

  mark() {
    this.#due = true;
  }

  /** @param {() => Promise<void>} read */
  async run(read) {
    if (!this.#due) return;
    this.#due = false;
    await read().catch((error) => {
      this.mark();
      throw error;
    });
  }
}
