// What appears over a page: a question before a drastic act, and the news of a failure.
/** @import { Child } from "./types.js" */
import { messageOf } from "./api.js";
import { html } from "./dom.js";
import { button } from "./widgets.js";

/** @param {Child} title @param {Child} consequence @param {string} verb @returns {Promise<boolean>} */
export function confirm(title, consequence, verb) {
  const cancel = button("Cancel", () => dialog.close());
  const dialog = html("dialog", { "aria-labelledby": "question" },
    html("h2", { id: "question" }, title),
    html("p", "", consequence),
    html("div", "row end", cancel, button(verb, () => dialog.close("confirmed"), "danger solid")));
  document.body.append(dialog);
  dialog.showModal();
  cancel.focus();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "confirmed");
  }));
}

/** Runs what a button does, and tells the person if it fails. @param {() => Promise<unknown>} act */
export async function attempt(act) {
  document.querySelector(".toast")?.remove();
  try {
    await act();
  } catch (error) {
    const toast = html("div", { class: "toast notice bad", role: "alert" }, messageOf(error),
      button("Dismiss", () => toast.remove(), "small"));
    document.body.append(toast);
  }
}
