// The sign-in form. The token goes to the daemon once and is kept nowhere.
import { messageOf, signIn } from "./api.js";
import { html, setChildren } from "./dom.js";
import { notice } from "./widgets.js";

/** Resolves once the person has signed in. @returns {Promise<void>} */
export function askForToken() {
  const token = html("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const complaint = html("div", { role: "alert" });
  const form = html("form", "card",
    html("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
    html("h1", "", "Sign in to Lunette"),
    html("label", { for: "token" }, "Your user token"),
    token,
    complaint,
    html("button", "button primary", "Sign in"),
    html("p", "muted", "An administrator makes one with ", html("code", "", "lunette user add"), "."));
  document.title = "Sign in · Lunette";
  setChildren(document.body, html("main", "signin", form));
  token.focus();
  return new Promise((resolve) => form.addEventListener("submit", (event) => {
    event.preventDefault();
    signIn(token.value.trim()).then(resolve, (error) => {
      setChildren(complaint, notice("bad", messageOf(error)));
      token.select();
    });
  }));
}
