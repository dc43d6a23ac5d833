// A problem of the catalogue: what is wrong, the plugin's own words, and the way out.

import { h, printable } from "../core/dom.js";
import { capital, date, span } from "../core/format.js";
import { toast } from "./dialog.js";
import { icon } from "./icons.js";
import { link } from "./values.js";

/** Sets what is between backticks as code. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", part) : part));

/** Given the namespace, the problem's volume is a link. */
export function problem(p, namespace) {
  const since = date(p.Since);
  const retry = date(p.Retry);
  const about = [
    p.Volume && ["volume ", namespace ? link("volumes", p.Volume, namespace) : p.Volume],
    p.Node && `node ${p.Node}`,
    p.Step && `step ${p.Step}`,
    since && `for ${span(Date.now() - since)}`,
    retry && (retry - Date.now() >= 1000 ? `next try in ${span(retry - Date.now())}` : "trying again now"),
  ];
  return h("div.problem",
    h("p.message", prose(capital(p.Message ?? ""))),
    h("p.about", h("span.code", p.Code), about.map((text) => text && h("span", text))),
    p.PluginSaid && h("figure.said", h("figcaption", "The plugin said"), h("pre", p.PluginSaid)),
    p.WayOut && h("p.way-out", prose(p.WayOut)),
    p.If && h("p.condition", `Run this if ${p.If}:`),
    p.Command && command("Fix", p.Command),
    p.Look?.map((text) => command("Look", text)));
}

/** The first of a row's waits, on one line. */
export function firstWait(waits) {
  if (!waits?.length) return undefined;
  const { Step, Message, PluginSaid } = waits[0];
  const text = capital([PluginSaid && Step, Message, PluginSaid].filter(Boolean).join(": "));
  return h("span.note", { title: printable(text) }, text);
}

export const problems = (list) => h("div.problems", list.map((p) => problem(p)));

function command(label, text) {
  return h("p.command", { key: text },
    h("span.label", label),
    h("code", text),
    h("button.quiet", { title: "Copy", "aria-label": `Copy ${text}`, onclick: copy }, icon("copy")));

  // A page on plain HTTP has no clipboard, except on loopback.
  async function copy({ currentTarget }) {
    getSelection().selectAllChildren(currentTarget.previousSibling);
    try {
      await navigator.clipboard.writeText(printable(text));
      toast("Copied.");
    } catch {
      toast("The command is selected, ready to copy.");
    }
  }
}
