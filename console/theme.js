// Light or dark: as the system has it, unless the person has chosen the other.

const CHOICE = "lunette-theme";

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(CHOICE) ?? "system";
}

export function switchTheme() {
  if (localStorage.getItem(CHOICE)) localStorage.removeItem(CHOICE);
  else localStorage.setItem(CHOICE, matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
  applyTheme();
}
