// Shows what a request would do: its command, change or plan, and its other arguments.

import { changeBlock, changeOf, changeOfPatch } from "./change.js";
import { h, terms } from "./dom.js";
import { counted } from "./format.js";
import { fields, isObject, pretty } from "./json.js";

/** @import { Request } from "./types.js" */

/** An argument with one of these names is left out if its very text is shown elsewhere. */
const repeated = ["command", "description", "plan", "file_path", "path", "content", "old_string", "new_string"];

/**
 * An agent chooses the shape of its input and content, so what is not understood
 * is shown as JSON, and never left out.
 * @param {Request} request
 */
export function evidence(request) {
  const input = fields(request.input);
  const command = commandOf(request);
  const content = request.content === undefined ? [] : [request.content].flat();
  if (!content.length && typeof input.plan === "string") content.push(input.plan);
  const items = content.map((item) => contentBlock(item, request));
  const changed = items.some(({ isChange }) => isChange);
  const shown = items.flatMap(({ shows }) => shows);
  const paths = (request.paths ?? []).filter((path) => !shown.includes(path));
  // Codex sends a patch as a command, too.
  const asPatch = request.kind === "edit" && changed && shown.includes(command);
  return [
    request.description && h("p", {}, request.description),
    command && !asPatch && block("Command", command, "command"),
    request.kind === "edit" && !changed && !content.some(isPreview) &&
      h("p", { class: "remark" }, "The agent sent no diff, so the change cannot be shown as one."),
    ...items.map(({ element }) => element),
    paths.length > 0 && block(paths.length === 1 ? "Path" : "Paths", paths.join("\n")),
    argumentsBlock(request.input, [...shown, ...paths, command, request.description], changed),
  ];
}

/**
 * An earlier release stored no command beside the input.
 * @param {Request} request
 */
export function commandOf(request) {
  return request.command ?? commandLine(fields(request.input).command);
}

/**
 * @param {unknown} item
 * @param {Request} request
 * @returns {{element?: HTMLElement, shows: unknown[], isChange?: boolean}}
 */
function contentBlock(item, { kind, tool, input }) {
  const { type, path, oldText, newText, content, text = fields(content).text } = typeof item === "string" ? fields({ text: item }) : fields(item);
  const change = changeOf(item) ?? (kind === "edit" && typeof text === "string" ? changeOfPatch(text) : undefined);
  if (change) {
    const replaced = fields(input).old_string ?? fields(input).oldString;
    const partial = Boolean(oldText || type === "hunks") && (tool === "Edit" || (Boolean(oldText) && replaced === oldText));
    return { element: changeBlock({ ...change, partial }), shows: [path, oldText, newText, text], isChange: true };
  }
  if (isPreview(item)) return { element: previewBlock(kind === "edit" ? "The change" : "The content", item, false), shows: [] };
  // It names where the editor will show the command's output.
  if (type === "terminal") return { shows: [] };
  if (typeof text !== "string") return { element: block("Content", pretty(item)), shows: [] };
  return { element: block(kind === "switch_mode" ? "Plan" : "From the agent", text, kind === "edit" ? "" : "prose"), shows: [text] };
}

/**
 * @param {unknown} input
 * @param {unknown[]} shown The texts that are shown elsewhere.
 * @param {boolean} changed Whether a change is.
 */
function argumentsBlock(input, shown, changed) {
  if (input === undefined) return undefined;
  if (isPreview(input)) return previewBlock("The tool's input", input, changed);
  if (!isObject(input)) return block("Arguments", pretty(input));
  const others = Object.entries(input).filter(([name, value]) =>
    !(repeated.includes(name) && shown.includes(name === "command" ? commandLine(value) || value : value)));
  if (!others.length) return undefined;
  const caption = others.length < Object.keys(input).length ? "Other arguments" : "Arguments";
  return h("figure", { class: "block arguments" }, h("figcaption", {}, h("span", {}, caption)),
    h("dl", {}, ...others.flatMap(([name, value]) => terms([name, argument(value)]))));
}

/**
 * A text is quoted where it could be taken for something else.
 * @param {unknown} value
 */
function argument(value) {
  const plain = typeof value === "string" && !/^\s*(?:[-\d"[{]|true|false|null|$)/.test(value);
  const text = plain ? value : pretty(value);
  const size = sizeOf(text);
  return h("span", {}, h("pre", { class: "text", tabindex: size && "0" }, text), size && h("small", {}, size));
}

/**
 * A long text's size is given, so that blank lines cannot push the rest out of sight unnoticed.
 * @param {string} text
 */
function sizeOf(text) {
  const lines = text.split("\n").length;
  return (lines > 8 || text.length > 300) && `${counted(lines, "line")}, ${counted(text.length, "character")}`;
}

/**
 * @param {string} caption
 * @param {string} text
 * @param {string} [style]
 */
export function block(caption, text, style = "") {
  const size = sizeOf(text);
  return h("figure", { class: `block ${style}` },
    h("figcaption", {}, h("span", {}, caption), size && h("span", {}, size)),
    h("pre", { class: "text", tabindex: size && "0" }, ...(style === "command" ? wholeWords(text) : [text])));
}

/**
 * Keeps a line from breaking at a hyphen, where "-rf" would read as "- rf".
 * @param {string} command
 */
export function wholeWords(command) {
  return command.split(/(?<!\S)(\S*-\S*)/).map((part, i) => (i % 2 ? h("span", { class: "word" }, part) : part));
}

/**
 * @param {string} what
 * @param {unknown} value
 * @param {boolean} folded
 */
function previewBlock(what, value, folded) {
  const { bytes, preview } = fields(value);
  return h("details", { open: !folded },
    h("summary", { class: "remark" }, `${what} cannot be shown in full. Only the start of its ${counted(Number(bytes), "byte")} was stored.`),
    block("The start, as JSON", String(preview)));
}

/**
 * An array of arguments is quoted, so that their bounds can be seen.
 * @param {unknown} command
 */
function commandLine(command) {
  if (typeof command === "string") return command;
  if (!Array.isArray(command) || !command.every((word) => typeof word === "string")) return "";
  return command.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`)).join(" ");
}

/** @param {unknown} value */
function isPreview(value) {
  const { truncated, bytes, sha256, preview, ...rest } = fields(value);
  const typed = typeof bytes === "number" && typeof sha256 === "string" && typeof preview === "string";
  return truncated === true && typed && Object.keys(rest).length === 0;
}
