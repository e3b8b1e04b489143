// A diff in git's format, line by line.
/** @import { Bytes } from "./types.js" */
import { html } from "./dom.js";
import { INLINE_CHARACTERS, decode, inPieces, prose, text } from "./text.js";

/** @typedef {{kind: string, content: string, sign?: string, before?: number, after?: number}} Line */

const PIECE_LINES = 1000;
const PIECE_CHARACTERS = 100000;

/** @param {string} header what follows "diff --git " */
function titleOf(header) {
  const path = header.slice("a/".length, (header.length - 1) / 2);
  return header === `a/${path} b/${path}` ? path : header;
}

/** @param {string[]} hunks @returns {Line[]} */
function parseHunks(hunks) {
  let [before, after] = [0, 0];
  return hunks.map((line) => {
    const [sign, content] = [line[0], line.slice(1)];
    if (sign === "+") return { kind: "added", sign, content, after: after++ };
    if (sign === "-") return { kind: "removed", sign, content, before: before++ };
    if (sign === " ") return { kind: "same", content, before: before++, after: after++ };
    const start = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (start) [before, after] = [Number(start[1]), Number(start[2])];
    return { kind: start ? "hunk" : "remark", content: line };
  });
}

/** @param {string} section @returns {Line[]} */
function parseFile(section) {
  const [header, ...rest] = section.replace(/\n$/, "").split("\n");
  const found = rest.findIndex((line) => line.startsWith("@@") || line === "GIT binary patch");
  const start = found < 0 ? rest.length : found;
  const remarks = rest.slice(0, start).filter((line) => !/^(---|\+\+\+|index) /.test(line));
  const isBinary = rest[start] === "GIT binary patch";
  return [
    { kind: "file", content: titleOf(header.replace(/^diff --git /, "")) },
    ...remarks.map((content) => ({ kind: "remark", content })),
    ...(isBinary ? [{ kind: "omitted", content: "Binary content, not shown" }] : parseHunks(rest.slice(start))),
  ];
}

/** A file's own lines start with a blank, a plus or a minus, so none can pass for a header. @param {Bytes} [diff] */
export function parseDiff(diff) {
  return decode(diff).split(/(?<=\n)(?=diff --git )/).filter(Boolean).flatMap(parseFile);
}

/** @param {Line} line */
function drawLine({ kind, content, sign, before, after }) {
  if (kind === "file") return html("div", "file", text(content));
  const gutter = [before, after].map((position) => html("span", "position", position));
  return html("div", kind, gutter, html("span", "sign", sign), prose(content));
}

/** @param {Line[]} lines @param {number} start */
function drawPiece(lines, start) {
  let end = start;
  for (let room = PIECE_CHARACTERS; room > 0 && end < Math.min(lines.length, start + PIECE_LINES); end++) {
    room -= Math.min(lines[end].content.length, INLINE_CHARACTERS);
  }
  return { drawn: lines.slice(start, end).map(drawLine), end };
}

/** @param {Line[]} lines */
export function diffView(lines) {
  return lines.length > 0 && html("div", "diff", inPieces(lines.length, "line", (start) => drawPiece(lines, start)));
}
