// What surrounds every page: the menu, who is signed in, and the daemon's health.
/** @import { Pulse } from "./types.js" */
/** @import { IconName } from "./icons.js" */
import { html, patch, setChildren } from "./dom.js";
import { icon } from "./icons.js";
import { switchTheme } from "./theme.js";
import { notice } from "./widgets.js";

/** @type {[IconName, string][]} */
const MENU = [
  ["inbox", "Inbox"], ["overview", "Overview"], ["history", "History"],
  ["sessions", "Sessions"], ["policy", "Policy"], ["events", "Events"],
];

/** @param {IconName} name @param {string} label @param {() => unknown} onclick */
function iconButton(name, label, onclick) {
  return html("button", { type: "button", class: "button bare", title: label, "aria-label": label, onclick },
    icon(name));
}

export class Shell {
  main = html("main", { tabindex: -1 });
  #count = html("span", { class: "count", "aria-live": "polite" });
  #health = html("span", "health");
  #person = html("div", "person");
  #problems = html("div", { class: "problems", role: "alert" });
  #links = MENU.map(([name, label]) =>
    html("a", { href: `#/${name}` }, icon(name), html("span", "", label), name === "inbox" && this.#count));
  #title = "";

  /** @param {() => unknown} signOut */
  constructor(signOut) {
    const skip = html("button", { class: "button skip", onclick: () => this.main.focus() }, "Skip to the page");
    const logo = html("img", { src: "icon.svg", alt: "", width: 26, height: 26 });
    const sidebar = html("aside", "sidebar",
      html("div", "brand", logo, "Lunette", this.#health),
      html("nav", { "aria-label": "Pages" }, this.#links),
      html("div", "account", this.#person, iconButton("theme", "Switch between light and dark", switchTheme),
        iconButton("leave", "Sign out", signOut)));
    setChildren(document.body, skip, html("div", "shell", sidebar, html("div", "stage", this.#problems, this.main)));
  }

  /** @param {string} name of the entry in the menu */
  showPlace(name) {
    this.#links.forEach((link, index) => (link.ariaCurrent = MENU[index][0] === name ? "page" : null));
    this.#title = MENU.find(([entry]) => entry === name)?.[1] ?? "Not found";
    this.#showTitle();
  }

  /** @param {number} count */
  showWaiting(count) {
    const shown = count ? String(count) : "";
    if (this.#count.textContent !== shown) this.#count.textContent = shown;
    this.#showTitle();
  }

  /** @param {Pulse} pulse */
  showPerson({ user, groups }) {
    patch(this.#person, [html("strong", "", user), html("span", { class: "muted", title: groups.join(", ") },
      groups.join(", "))]);
  }

  /** @param {boolean} isLive @param {string[]} problems */
  showHealth(isLive, problems) {
    this.#health.className = `health ${isLive ? "good" : "bad"}`;
    this.#health.textContent = isLive ? "Live" : "Offline";
    patch(this.#problems, problems.map((problem) => notice("bad", problem)));
  }

  #showTitle() {
    const count = this.#count.textContent;
    document.title = `${count ? `(${count}) ` : ""}${this.#title} · Lunette`;
  }
}
