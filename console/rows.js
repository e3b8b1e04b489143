// A table that stays live. A row changes in its place at once, but rows come and go only while nobody is using it.
import { html, remember, renew } from "./dom.js";
import { button, table } from "./widgets.js";

/** @template T */
export class LiveRows {
  /** @type {Map<unknown, HTMLElement>} */
  #rows = new Map();
  /** @type {T[]} */
  #items = [];
  #body = html("tbody");
  catchUp = button("Show updates", () => this.show(this.#items), "small catch-up");

  /**
   * @param {string} look @param {string[]} columns
   * @param {(item: T) => unknown} keyOf @param {(item: T) => HTMLElement} draw
   */
  constructor(look, columns, keyOf, draw) {
    this.keyOf = keyOf;
    this.draw = draw;
    this.node = table(columns, this.#body, look);
    this.catchUp.disabled = true;
  }

  /** For news that the person did not ask for. @param {T[]} items */
  offer(items) {
    const isInUse = this.#body.matches(":hover, :focus-within") || this.#body.getBoundingClientRect().top < 0;
    if (!isInUse) return this.show(items);
    this.#renew(items);
    this.catchUp.disabled = items.length === this.#rows.size && items.every((item) => this.#rows.has(this.keyOf(item)));
  }

  /** @param {T[]} items */
  show(items) {
    this.#renew(items);
    const old = this.#rows;
    this.#rows = new Map(items.map((item) =>
      [this.keyOf(item), old.get(this.keyOf(item)) ?? remember(this.draw(item))]));
    for (const [key, row] of old) if (!this.#rows.has(key)) row.remove();
    let next = this.#body.firstChild;
    for (const row of this.#rows.values()) {
      if (row === next) next = row.nextSibling;
      else this.#body.insertBefore(row, next);
    }
    this.catchUp.disabled = true;
  }

  /** @param {T[]} items */
  #renew(items) {
    this.#items = items;
    for (const item of items) {
      const row = this.#rows.get(this.keyOf(item));
      if (row) this.#rows.set(this.keyOf(item), renew(row, this.draw(item)));
    }
  }
}
