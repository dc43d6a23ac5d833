// What surrounds every page: the navigation, and the word on how fresh the page is.

import { setToken, signedIn } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital, clock, span } from "../core/format.js";
import { sections, showKeys } from "../core/keys.js";
import { href, route } from "../core/router.js";
import { icon } from "./icons.js";
import { signInIfRefused } from "./signin.js";
import { switchTheme } from "./theme.js";

export function shell(page, live, pathname) {
  const stale = live.heard !== undefined && !live.fresh();
  return [
    h("button.skip", { onclick: () => document.querySelector("main").focus() }, "Skip to the content"),
    h("aside.side",
      h("a.brand", { href: href("") }, h("img", { src: "/ui/assets/logo.svg", alt: "", width: 24, height: 24 }), "Berth"),
      navigation(),
      h("div.tools",
        pulse(live),
        signedIn() && tool("leave", "Sign out", () => setToken("")),
        tool("keys", "Keyboard shortcuts", showKeys),
        tool("theme", "Switch between light and dark", switchTheme))),
    h("main", { tabindex: -1 },
      (live.outage || stale) && outage(live),
      signInIfRefused(live.data),
      h("div.page", { key: pathname, class: stale && "stale" }, page.draw(live.data))),
  ];
}

function navigation() {
  const current = route().section;
  return h("nav", { "aria-label": "Sections" }, sections.map(({ section, label }) =>
    h("a", { href: href(section), "aria-current": section === current && "page" }, icon(section || "overview"), label)));
}

const tool = (name, label, onclick) => h("button.quiet", { key: name, title: label, "aria-label": label, onclick }, icon(name));

function pulse(live) {
  if (live.outage) return h("span.pulse", { class: "bad" }, "Offline");
  return live.fresh() ? h("span.pulse", { class: "ok" }, "Live") : h("span.pulse", "Loading");
}

function outage({ outage, heard }) {
  // The age is outside the alert, or a screen reader would announce it every second.
  return h("div.outage", { class: outage ? "bad" : "warn" },
    h("strong", { role: outage && "alert" }, outage ? "The server is out of reach." : "Waiting for the server."), " ",
    outage?.status > 0 && `${capital(outage.message).replace(/\.?$/, ".")} `,
    heard && `This page shows what was known ${span(Date.now() - heard)} ago, at ${clock(new Date(heard))}. `,
    outage && "Trying again…");
}
