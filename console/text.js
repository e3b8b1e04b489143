// Showing what an agent wrote: as text, with nothing invisible, and in pieces that say how much is left.
/** @import { Bytes, Child } from "./types.js" */
import { html, nodesOf } from "./dom.js";
import { plural } from "./format.js";

const DECEPTIVE = /([\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\ufff0-\ufffb]+)/u;
const MULTIBYTE = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;

// A byte that is not UTF-8 travels as a lone surrogate, which no valid text holds.
const STRAY_BYTE = 0xdc00;

export const INLINE_CHARACTERS = 2000;
const BLOCK_CHARACTERS = 20000;
const BLOCK_LINES = 200;

/** @param {string} bytes */
function decodeSequence(bytes) {
  const codes = [...bytes].map((byte) => byte.charCodeAt(0));
  try {
    return decodeURIComponent(codes.map((code) => `%${code.toString(16)}`).join(""));
  } catch {
    return String.fromCharCode(...codes.map((code) => STRAY_BYTE + code));
  }
}

/** @param {Bytes | undefined} value */
export function decode(value) {
  return typeof value === "object" ? atob(value.base64).replace(MULTIBYTE, decodeSequence) : String(value ?? "");
}

/** @param {string} character */
function escapeOf(character) {
  const code = character.codePointAt(0) ?? 0;
  const isByte = code < 0x80 || (code & ~0xff) === STRAY_BYTE;
  if (character === "\n") return "\\n";
  return isByte ? `\\x${(code & 0xff).toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
}

/** Escapes are marked, so that text which only spells one looks different. @param {string} run */
const escapes = (run) => html("span", "escape", [...run].map(escapeOf).join(""));

/** @param {string} content @returns {Child} */
const escaped = (content) => content.split(DECEPTIVE).map((part, index) => (index % 2 ? escapes(part) : part));

/** @param {string} content @returns {Child} */
const escapedLines = (content) => content.split(/([\n\t]+)/).map((part, index) => (index % 2 ? part : escaped(part)));

/**
 * Draws the first piece of something long, and a button for each next piece.
 * @param {number} total
 * @param {string} noun what `total` counts
 * @param {(start: number) => {drawn: Child, end: number}} drawPiece
 * @returns {Child}
 */
export function inPieces(total, noun, drawPiece) {
  let { drawn, end } = drawPiece(0);
  if (end >= total) return drawn;
  const label = () => `${plural(total - end, `more ${noun}`)} not shown. Show more`;
  const button = html("button", { type: "button", class: "omitted more", onclick: showMore }, label());
  function showMore() {
    ({ drawn, end } = drawPiece(end));
    button.before(...nodesOf(drawn));
    if (end < total) button.textContent = label();
    else button.remove();
  }
  return [drawn, button];
}

/** @template T @param {T[]} items @param {string} noun @param {(item: T) => Child} draw */
export function listInPieces(items, noun, draw, most = 100) {
  return inPieces(items.length, noun, (start) => ({
    drawn: items.slice(start, start + most).map(draw),
    end: start + most,
  }));
}

/** An end that does not cut a character in two. @param {string} content @param {number} end */
const wholeEnd = (content, end) => ((content.codePointAt(end - 1) ?? 0) > 0xffff ? end + 1 : end);

/** @param {string} content @param {(piece: string) => Child} draw */
function inline(content, draw) {
  return inPieces(content.length, "character", (start) => {
    const end = wholeEnd(content, start + INLINE_CHARACTERS);
    return { drawn: draw(content.slice(start, end)), end };
  });
}

/** @param {Bytes | undefined} value */
export const text = (value) => html("bdi", "text", inline(decode(value), escaped));

/** @param {Bytes | undefined} value */
export const code = (value) => html("code", "text", inline(decode(value), escaped));

/** Keeps tabs and line breaks. @param {Bytes | undefined} value */
export const prose = (value) => html("bdi", "text", inline(decode(value), escapedLines));

/** For a row or a heading that leads to the whole value. @param {Bytes | undefined} value */
export function brief(value, most = 80) {
  const content = decode(value);
  const end = wholeEnd(content, most);
  return html("bdi", "text", escaped(content.slice(0, end)), content.length > end && html("span", "escape", "…"));
}

/** @param {Bytes | undefined} value */
export function block(value) {
  const content = decode(value);
  return html("pre", "text", inPieces(content.length, "character", (start) => {
    const lines = content.slice(start, wholeEnd(content, start + BLOCK_CHARACTERS)).split(/(?<=\n)/, BLOCK_LINES);
    const piece = lines.join("");
    return { drawn: escapedLines(piece), end: start + piece.length };
  }));
}

/** Any value. A string keeps its quotes, so that it cannot pass for another type. @param {unknown} value */
export function data(value) {
  if (typeof value === "string") return value.includes("\n") ? block(value) : html("q", "", code(value));
  const compact = JSON.stringify(value);
  return compact.length <= 100 ? code(compact) : block(JSON.stringify(value, null, 2));
}
