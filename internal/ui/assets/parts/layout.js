// The frames that pages are made of.

import { h } from "../core/dom.js";
import { capital } from "../core/format.js";
import { href } from "../core/router.js";
import { icon } from "./icons.js";

/** The top of a page. One about a single thing names the section that it is in. */
export function heading({ title, section, badges, tools }) {
  return h("header.heading",
    h("div.title",
      section && h("a.crumb", { href: href(section) }, capital(section)),
      h("h1", title),
      badges),
    h("div.actions", tools));
}

export function card(title, body, tools) {
  return h("section.card", { key: title, "aria-label": title }, h("header", h("h2", title), tools), body);
}

export const empty = (...text) => h("p.empty", text);

/** Draws a source's value, or says in its place why there is none. */
export function loaded(source, draw) {
  if (!source) return h("p.empty.loading", "Loading…");
  return source.error ? failure(source.error) : draw(source.value);
}

export function failure(error) {
  if (error.denied) return h("p.empty.denied", icon("lock"), h("strong", "Not allowed"), " ", error.message);
  return h("p.empty", h("strong", error.status === 404 ? "Not found" : "Not available"), " ", capital(error.message));
}

/** A page about one thing, which keeps its heading while the thing is unknown. */
export function subject(source, section, id, draw) {
  if (source?.value) return draw(source.value);
  return [heading({ title: id, section }), h("section.card", loaded(source, draw))];
}

/** Named values, without those that are empty. */
export function facts(entries) {
  const known = Object.entries(entries).filter(([, value]) => value || value === 0);
  return h("dl.facts", known.map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))));
}

/** Other people's keys and values, in order. */
export function pairs(map) {
  const entries = Object.entries(map ?? {}).sort(([a], [b]) => a.localeCompare(b));
  return entries.length > 0 && h("dl.pairs", entries.map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))));
}

/** A choice among views of one page. Each option is {label, address, current}. */
export function tabs(label, options) {
  return h("nav.tabs", { "aria-label": label, key: label }, options.map(({ label, address, current }) =>
    h("a", { key: address, href: address, "aria-current": current && "true" }, label)));
}
