// Shows a change to a file, and says so if part of it cannot be shown.

import { isChanged, linesOfHunks, linesOfPatch, linesOfTexts, markOf } from "./diff.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { fields } from "./json.js";

/** @import { Hunk, Line } from "./diff.js" */

/**
 * @typedef {object} Change
 * @property {string} name
 * @property {Line[]} lines
 * @property {boolean} [writes] It gives a file's whole text, and nothing of what that replaces.
 * @property {boolean} [deletes]
 * @property {boolean} [partial] It lies somewhere in a file, so its lines have no numbers.
 * @property {{added: number, removed: number, omitted: number}} [counts] Those of a change that has lost lines.
 */

const lineClasses = { "+": "added", "-": "removed", " ": "kept", "…": "skipped" };
const endingNames = new Map([["\r\n", "CRLF"], ["\n", "LF"], ["", "no line break"]]);

/**
 * Reads an item of a request's content, if it is a diff or the hunks that were stored of one.
 * @param {unknown} item
 * @returns {Change | undefined}
 */
export function changeOf(item) {
  const { type, path, oldText, newText, hunks, oldLines, added, removed, omitted = 0, _meta } = fields(item);
  const name = typeof path === "string" ? path : "Diff";
  const before = oldText ?? "";
  if (type === "diff" && typeof before === "string" && typeof newText === "string") {
    return { name, lines: linesOfTexts(before, newText), writes: !before, deletes: fields(_meta).kind === "delete" };
  }
  if (type === "hunks" && Array.isArray(hunks) && hunks.every(isHunk) && typeof oldLines === "number") {
    const counts = omitted ? { added: Number(added), removed: Number(removed), omitted: Number(omitted) } : undefined;
    return { name, lines: linesOfHunks(hunks, oldLines, !omitted), writes: oldLines === 0, counts };
  }
}

/**
 * @param {string} text
 * @returns {Change | undefined}
 */
export function changeOfPatch(text) {
  const lines = linesOfPatch(text);
  return lines.some(isChanged) ? { name: "Patch", lines } : undefined;
}

/**
 * @param {unknown} value
 * @returns {value is Hunk}
 */
function isHunk(value) {
  const { oldStart, newStart, lines } = fields(value);
  const marked = Array.isArray(lines) && lines.every((line) => typeof line === "string" && markOf(line));
  return marked && typeof oldStart === "number" && typeof newStart === "number";
}

/** @param {Change} change */
export function changeBlock(change) {
  const { name, lines, writes, partial, counts } = change;
  const added = counts?.added ?? withMark(lines, "+").length;
  const removed = counts?.removed ?? withMark(lines, "-").length;
  const endings = new Set(lines.filter(({ mark }) => mark !== "…").map(({ text }) => endingOf(text)).filter(Boolean));
  const numbers = !partial && lines.some((line) => line.old || line.new);
  const remark = remarkOn(change);
  const rows = h("div", { class: numbers ? "rows numbered" : "rows" });
  rows.style.setProperty("--digits", String(String(lines.reduce((most, line) => Math.max(most, line.old ?? 0, line.new ?? 0), 0)).length));
  for (const line of lines) rows.append(row(line, numbers, endings.size > 1));
  return h("figure", { class: "block diff" },
    h("figcaption", {}, h("span", { class: "path" }, ...name.split(/(?<=[/\\])/).flatMap((part) => [part, h("wbr")])),
      h("span", {}, partial && "part of the file ", h("ins", {}, `+${added}`), !writes && h("del", {}, ` −${removed}`))),
    writes && h("p", { class: "remark" }, "This is the whole file. If one exists, it is replaced, and what it holds now is not shown."),
    remark && h("p", { class: "remark" }, remark),
    lines.length > 0 && h("div", { class: "text", tabindex: "0" }, rows));
}

/** @param {Change} change */
function remarkOn({ lines, writes, deletes, counts }) {
  if (deletes) return "The file would be deleted.";
  const changed = lines.some(isChanged);
  if (counts && !changed) return `This change cannot be shown. None of its ${counted(counts.omitted, "changed line")} could be stored.`;
  if (counts) return `This is not the whole change. ${counted(counts.omitted, "more changed line")} could not be stored, and cannot be shown.`;
  if (!changed) return writes ? "The file would be empty." : "The text before and after is the same, as far as it was stored.";
  const [before, after] = /** @type {const} */ (["+", "-"]).map((other) =>
    lines.filter(({ mark }) => mark !== other).map(({ text }) => withoutEnding(text) + "\n").join(""));
  return before === after && "Only line endings change.";
}

/**
 * @param {Line} line
 * @param {boolean} numbers
 * @param {boolean} mixedEndings
 */
function row(line, numbers, mixedEndings) {
  const text = withoutEnding(line.text);
  const changed = isChanged(line);
  const kept = changed ? text.trimEnd() : text;
  const ending = endingOf(line.text);
  return h("div", { class: lineClasses[line.mark] },
    ...(numbers ? [line.old, line.new] : []).map((number) => h("span", { class: "number" }, String(number ?? ""))),
    h("span", { class: "mark" }, line.mark !== "…" && line.mark),
    h("span", {}, kept, kept !== text && h("span", { class: "trailing" }, text.slice(kept.length)),
      changed && (mixedEndings || !ending) && h("span", { class: "ending" }, endingNames.get(ending))));
}

/**
 * @param {Line[]} lines
 * @param {Line["mark"]} mark
 */
function withMark(lines, mark) {
  return lines.filter((line) => line.mark === mark);
}

/** @param {string} text */
function endingOf(text) {
  return text.slice(-2).match(/\r?\n$/)?.[0] ?? "";
}

/** @param {string} text */
function withoutEnding(text) {
  return text.slice(0, text.length - endingOf(text).length);
}
