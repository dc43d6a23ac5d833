// Shortcuts. Everything that they do is also a link or a button.

import { inform } from "../parts/dialog.js";
import { h } from "./dom.js";
import { go, href } from "./router.js";

/** The lists, each with the key that leads to it after "g". */
export const sections = [
  { section: "", label: "Overview", key: "o" },
  { section: "jobs", label: "Jobs", key: "j" },
  { section: "allocations", label: "Allocations", key: "a" },
  { section: "volumes", label: "Volumes", key: "v" },
  { section: "plugins", label: "Plugins", key: "p" },
  { section: "nodes", label: "Nodes", key: "n" },
];

const shortcuts = {
  "/": () => document.querySelector("input[type=search]")?.focus(),
  j: () => moveRow(1),
  k: () => moveRow(-1),
  "?": showKeys,
};

export function listenForKeys() {
  let previous;
  document.addEventListener("keydown", (event) => {
    if (event.metaKey || event.ctrlKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (event.target.matches("input, select")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const chosen = previous === "g" && sections.find(({ key }) => key === event.key);
    const action = chosen ? () => go(href(chosen.section)) : shortcuts[event.key];
    previous = event.key;
    if (!action) return;
    event.preventDefault();
    action();
  });
}

function moveRow(by) {
  const rows = [...document.querySelectorAll("main [data-row]")].filter((row) => row.querySelector("a"));
  const at = rows.indexOf(document.activeElement.closest("[data-row]"));
  rows[Math.max(at + by, 0)]?.querySelector("a").focus();
}

export function showKeys() {
  const keys = [
    ...sections.map(({ key, label }) => [["g", key], label]),
    [["/"], "Filter the list"],
    [["j", "k"], "Next or previous row"],
    [["Enter"], "Open the row"],
    [["Esc"], "Leave a field or a dialog"],
  ];
  inform("Keyboard", h("dl.keys", keys.map(([pressed, label]) => [h("dt", pressed.map((key) => h("kbd", key))), h("dd", label)])));
}
