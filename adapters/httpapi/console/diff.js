// Turns a change into numbered lines, from two texts, stored hunks or a patch.

/**
 * @typedef {object} Line
 * @property {" " | "+" | "-" | "…"} mark A line marked "…" is a remark, and no part of the file.
 * @property {string} text It has its own ending, so a change of that is a change.
 * @property {number} [old] Its number before the change.
 * @property {number} [new]
 *
 * @typedef {{oldStart: number, newStart: number, lines: string[]}} Hunk
 */

import { counted } from "./format.js";

const context = 3;
// Beyond this many pairs of lines, a change is shown as all out and all in.
const maxCells = 4_000_000;

/**
 * Returns the changed lines with some context.
 * @param {string} before
 * @param {string} after
 * @returns {Line[]}
 */
export function linesOfTexts(before, after) {
  const ending = /\r\n/.test(before) && /\r\n/.test(after) ? "\r\n" : "\n";
  // What both sides lack is no part of the change.
  const open = !before.endsWith("\n") && !after.endsWith("\n");
  const [a, b] = [before, after].map((text) => split(open && text ? text + ending : text));
  const all = numbered({ oldStart: 1, newStart: 1, lines: compare(a, b) });
  const near = all.filter((_, i) => all.slice(Math.max(0, i - context), i + context + 1).some(isChanged));
  return withGaps(near, a.length, (count) => counted(count, "unchanged line"));
}

/**
 * @param {Hunk[]} hunks
 * @param {number} oldLines
 * @param {boolean} whole Whether the hunks hold all that changes.
 */
export function linesOfHunks(hunks, oldLines, whole) {
  return withGaps(hunks.flatMap(numbered), oldLines, (count) => (whole ? counted(count, "unchanged line") : `${counted(count, "line")} not stored`));
}

/**
 * Reads a unified diff, or a patch of Codex's, which has no numbers. Any other text has no changed lines.
 * @param {string} patch
 * @returns {Line[]}
 */
export function linesOfPatch(patch) {
  const unnumbered = patch.trimStart().startsWith("*** Begin Patch");
  let [old, now, oldLeft, newLeft] = [0, 0, 0, 0];
  return split(patch.endsWith("\n") ? patch : patch + "\n").map((text) => {
    const header = text.match(/^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/);
    if (header) [old, oldLeft, now, newLeft] = header.slice(1).map((number) => Number(number ?? 1));
    const mark = markOf(text);
    if (!mark || !(unnumbered || oldLeft > 0 || newLeft > 0)) return { mark: "…", text };
    if (unnumbered) return { mark, text: text.slice(1) };
    if (mark !== "+") oldLeft--;
    if (mark !== "-") newLeft--;
    return { mark, text: text.slice(1), old: mark === "+" ? undefined : old++, new: mark === "-" ? undefined : now++ };
  });
}

/** @param {Line} line */
export function isChanged({ mark }) {
  return mark === "+" || mark === "-";
}

/** @param {string} line */
export function markOf(line) {
  return /** @type {const} */ ([" ", "+", "-"]).find((mark) => line.startsWith(mark));
}

/** @param {string} text */
function split(text) {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

/**
 * @param {Hunk} hunk
 * @returns {Line[]}
 */
function numbered({ oldStart, newStart, lines }) {
  return lines.map((line) => {
    const mark = markOf(line) ?? " ";
    return { mark, text: line.slice(1), old: mark === "+" ? undefined : oldStart++, new: mark === "-" ? undefined : newStart++ };
  });
}

/**
 * Puts a remark wherever lines of the old text are left out.
 * @param {Line[]} lines
 * @param {number} oldLines
 * @param {(count: number) => string} remark
 */
function withGaps(lines, oldLines, remark) {
  let last = 0;
  /** @type {(next: number) => Line[]} */
  const gap = (next) => (next > last + 1 ? [{ mark: "…", text: remark(next - last - 1) }] : []);
  const shown = lines.flatMap((line) => {
    const before = gap(line.old ?? 0);
    last = line.old ?? last;
    return [...before, line];
  });
  return lines.length ? shown.concat(gap(oldLines + 1)) : [];
}

/**
 * @param {Line["mark"]} mark
 * @returns {(text: string) => string}
 */
const marked = (mark) => (text) => mark + text;

/**
 * Returns the lines of both texts, each after its mark.
 * @param {string[]} a
 * @param {string[]} b
 */
function compare(a, b) {
  const most = Math.min(a.length, b.length);
  let head = 0;
  let tail = 0;
  while (head < most && a[head] === b[head]) head++;
  while (head + tail < most && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const middle = align(a.slice(head, a.length - tail), b.slice(head, b.length - tail));
  return a.slice(0, head).map(marked(" ")).concat(middle, a.slice(a.length - tail).map(marked(" ")));
}

/**
 * Keeps the longest common subsequence.
 * @param {string[]} a
 * @param {string[]} b
 */
function align(a, b) {
  if (a.length * b.length > maxCells) return a.map(marked("-")).concat(b.map(marked("+")));
  const width = b.length + 1;
  const common = new Uint16Array((a.length + 1) * width);
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      const at = i * width + j;
      common[at] = a[i] === b[j] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
    }
  }
  /** @type {string[]} */
  const lines = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    const at = i * width + j;
    if (a[i] === b[j]) {
      lines.push(" " + a[i++]);
      j++;
    } else if (j === b.length || (i < a.length && common[at + width] >= common[at + 1])) {
      lines.push("-" + a[i++]);
    } else {
      lines.push("+" + b[j++]);
    }
  }
  return lines;
}
