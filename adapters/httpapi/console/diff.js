// Compares two texts by line.

/** @typedef {{mark: " " | "+" | "-" | "…", text: string}} Line */

const context = 3;
// Beyond this many pairs of lines, a change is shown as all out and all in.
const maxCells = 4_000_000;

/**
 * Returns the changed lines with some context. A line marked "…" stands for the rest.
 * @param {string} before
 * @param {string} after
 */
export function diff(before, after) {
  const all = compare(split(before), split(after));
  /** @type {Line[]} */
  const shown = [];
  let skipped = 0;
  const flush = () => {
    if (skipped) shown.push({ mark: "…", text: `${skipped} unchanged ${skipped === 1 ? "line" : "lines"}` });
    skipped = 0;
  };
  all.forEach((line, i) => {
    if (all.slice(Math.max(0, i - context), i + context + 1).some((near) => near.mark !== " ")) {
      flush();
      shown.push(line);
    } else {
      skipped++;
    }
  });
  flush();
  return shown;
}

/** @param {string} text */
function split(text) {
  return text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
}

/**
 * @param {Line["mark"]} mark
 * @returns {(text: string) => Line}
 */
const marked = (mark) => (text) => ({ mark, text });

/**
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
  /** @type {Line[]} */
  const lines = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    const at = i * width + j;
    if (a[i] === b[j]) {
      lines.push({ mark: " ", text: a[i++] });
      j++;
    } else if (j === b.length || (i < a.length && common[at + width] >= common[at + 1])) {
      lines.push({ mark: "-", text: a[i++] });
    } else {
      lines.push({ mark: "+", text: b[j++] });
    }
  }
  return lines;
}
