// Shows what a request would do: its command, diff or plan.

import { diff } from "./diff.js";
import { h } from "./dom.js";

/** @import { Request } from "./types.js" */

const lineClasses = { "+": "added", "-": "removed", " ": "kept", "…": "skipped" };

/**
 * An agent chooses the shape of its input and content, so what is not understood
 * is shown as JSON, and never left out.
 * @param {Request} request
 */
export function evidence(request) {
  const input = fields(request.input);
  const content = request.content === undefined ? [] : [request.content].flat();
  const blocks = content.map((item) => contentBlock(item, request.kind));
  // An earlier release stored no command beside the input.
  const command = request.command ?? commandOf(input.command);
  if (command) blocks.unshift(block("Command", command, "command"));
  if (!content.length && typeof input.plan === "string") blocks.push(block("Plan", input.plan, "prose"));

  const paths = (request.paths ?? []).filter((path) => !content.some((item) => isDiff(item) && fields(item).path === path));
  const unexplained = blocks.length === 0;
  if (paths.length) blocks.push(block(paths.length === 1 ? "Path" : "Paths", paths.join("\n")));
  if (isPreview(request.input)) {
    blocks.push(previewBlock("Input", request.input));
  } else if (request.input !== undefined && !(commandOf(input.command) && Object.keys(input).length === 1)) {
    blocks.push(h("details", { open: unexplained }, h("summary", {}, "Tool input"), block("JSON", pretty(request.input))));
  }
  return blocks;
}

/**
 * @param {unknown} item
 * @param {string} kind
 * @returns {HTMLElement}
 */
function contentBlock(item, kind) {
  if (isDiff(item)) return diffBlock(fields(item));
  if (isPreview(item)) return previewBlock("Content", item);
  const text = typeof item === "string" ? item : (fields(item).text ?? fields(fields(item).content).text);
  if (typeof text !== "string") return block("Content", pretty(item));
  return block(kind === "switch_mode" ? "Plan" : "Content", text, "prose");
}

/** @param {Record<string, unknown>} item */
function diffBlock({ path, oldText, newText }) {
  const lines = diff(typeof oldText === "string" ? oldText : "", String(newText));
  /** @param {string} mark */
  const count = (mark) => lines.filter((line) => line.mark === mark).length;
  const name = typeof path === "string" ? path : "Diff";
  const rows = h("div");
  for (const { mark, text } of lines) {
    rows.append(h("div", { class: lineClasses[mark] }, h("span", { class: "mark" }, mark), h("span", {}, text)));
  }
  return h("figure", { class: "block diff" },
    h("figcaption", {}, h("span", { class: "path" }, name),
      h("span", {}, !oldText && "new file ", h("ins", {}, `+${count("+")}`), " ", h("del", {}, `−${count("-")}`))),
    h("div", { class: "text", tabindex: "0" }, rows));
}

/**
 * The caption counts lines, so that blank ones cannot push the rest out of sight unnoticed.
 * @param {string} caption
 * @param {string} text
 * @param {string} [style]
 */
function block(caption, text, style = "") {
  const lines = text.split("\n").length;
  const long = lines > 12 || text.length > 400;
  return h("figure", { class: `block ${style}` },
    h("figcaption", {}, h("span", {}, caption), long && h("span", {}, `${lines} ${lines === 1 ? "line" : "lines"}, ${text.length} characters`)),
    h("pre", { class: "text", tabindex: long && "0" }, ...(style === "command" ? wholeWords(text) : [text])));
}

/**
 * Keeps a line from breaking at a hyphen, where "-rf" would read as "- rf".
 * @param {string} command
 */
function wholeWords(command) {
  return command.split(/(?<!\S)(\S*-\S*)/).map((part, i) => (i % 2 ? h("span", { class: "word" }, part) : part));
}

/**
 * @param {string} caption
 * @param {unknown} value
 */
function previewBlock(caption, value) {
  const { bytes, preview } = fields(value);
  return block(`${caption}: only the start of ${Number(bytes).toLocaleString()} bytes was stored`, String(preview), "cut");
}

/**
 * An array of arguments is quoted, so that their bounds can be seen.
 * @param {unknown} command
 */
function commandOf(command) {
  if (typeof command === "string") return command;
  if (!Array.isArray(command) || !command.every((word) => typeof word === "string")) return "";
  return command.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`)).join(" ");
}

/**
 * @param {unknown} value
 * @returns {Record<string, unknown>}
 */
function fields(value) {
  return typeof value === "object" && value !== null ? /** @type {Record<string, unknown>} */ (value) : {};
}

/** @param {unknown} item */
function isDiff(item) {
  return fields(item).type === "diff" && typeof fields(item).newText === "string";
}

/** @param {unknown} value */
function isPreview(value) {
  const { truncated, bytes, sha256, preview, ...rest } = fields(value);
  const typed = typeof bytes === "number" && typeof sha256 === "string" && typeof preview === "string";
  return truncated === true && typed && Object.keys(rest).length === 0;
}

/** @param {unknown} value */
function pretty(value) {
  return JSON.stringify(value, null, 2);
}
