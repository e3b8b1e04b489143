// Building and updating nodes. A string always becomes a text node, so nothing here can parse markup.
/** @import { Child } from "./types.js" */

/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */

const FOCUSABLE = "a[href], button, input, select, summary";

/** @param {Child} child @returns {(Node | string)[]} */
export function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === undefined || child === null || child === false || child === "") return [];
  return [child instanceof Node ? child : String(child)];
}

/** @template {Element} T @param {T} node @param {Attributes | string} attributes @param {Child} children */
function fill(node, attributes, children) {
  const entries = Object.entries(typeof attributes === "string" ? { class: attributes || undefined } : attributes);
  for (const [name, value] of entries) {
    if (typeof value === "function") node.addEventListener(name.slice("on".length), value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of nodesOf(children)) node.append(child);
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} attributes a string is the class
 * @param {Child[]} children
 */
export function html(tag, attributes = "", ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Element} parent @param {Child[]} children */
export function setChildren(parent, ...children) {
  parent.replaceChildren(...nodesOf(children));
}

/** Each node as it was drawn, before the person unfolded or typed anything. @type {WeakMap<Node, Node>} */
const asDrawn = new WeakMap();

/** @template {Element} T @param {T} node */
export function remember(node) {
  asDrawn.set(node, node.cloneNode(true));
  return node;
}

/**
 * Puts `fresh` in the place of `old`, unless it was drawn alike. What was unfolded or focused stays so.
 * @template {Element} T @param {T} old @param {T} fresh @returns {T} the one that is now in the page
 */
export function renew(old, fresh) {
  if (asDrawn.get(old)?.isEqualNode(fresh)) return old;
  const focused = [...old.querySelectorAll(FOCUSABLE)].findIndex((node) => node === document.activeElement);
  const folds = remember(fresh).querySelectorAll("details");
  old.querySelectorAll("details").forEach((fold, index) => folds[index]?.toggleAttribute("open", fold.open));
  old.replaceWith(fresh);
  /** @type {HTMLElement | undefined} */ (fresh.querySelectorAll(FOCUSABLE)[focused])?.focus({ preventScroll: true });
  return fresh;
}

/** Redraws only those of a parent's children that differ. @param {Element} parent @param {Element[]} children */
export function patch(parent, children) {
  const old = [...parent.children];
  children.forEach((child, index) => (old[index] ? renew(old[index], child) : parent.append(remember(child))));
  for (const extra of old.slice(children.length)) extra.remove();
}
