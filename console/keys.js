// Keyboard shortcuts. None of them decides or stops anything.

/** @param {number} step */
function moveInList(step) {
  const items = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("main a.item")]);
  const at = items.findIndex((item) => item === document.activeElement);
  items[at < 0 ? 0 : at + step]?.focus();
}

function focusSearch() {
  const field = document.querySelector("input[type=search]");
  if (field instanceof HTMLInputElement) field.select();
  else location.hash = "#/history";
}

const SHORTCUTS = new Map([["/", focusSearch], ["j", () => moveInList(1)], ["k", () => moveInList(-1)]]);

/** @param {KeyboardEvent} event */
export function handleShortcut(event) {
  const isTyping = event.target instanceof Element && event.target.closest("input, select, dialog");
  const act = SHORTCUTS.get(event.key);
  if (!act || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  act();
}
