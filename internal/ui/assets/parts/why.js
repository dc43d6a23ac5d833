// The answer to "why": a verdict, the way with each step's state, and the causes.

import { h } from "../core/dom.js";
import { capital, short } from "../core/format.js";
import { here, route } from "../core/router.js";
import { icon } from "./icons.js";
import { card, empty, loaded, tabs } from "./layout.js";
import { problem, prose } from "./problem.js";
import { aside, link } from "./values.js";

const marks = { done: "check", skipped: "dash", waiting: "alert" };
const words = { done: "done", skipped: "not needed", waiting: "waiting", ahead: "not yet" };
const downward = ["stop", "unpublish", "unstage", "detach"];

const pathKey = (path) => [path.Alloc ?? path.Title, path.Volume].filter(Boolean).join(" ");

/** The path that the address names, or else the first, which is a troubled one if there is any. */
const chosen = (why) => why.Paths?.find((path) => pathKey(path) === route().query.path) ?? why.Paths?.[0];

/**
 * Draws the way beside the answer, with more cards beneath that. Where the storage is
 * known, backEnd describes the end of the way that it starts from.
 */
export function whyBeside(source, more, backEnd) {
  return h("div.beside",
    card("Path", loaded(source, (why) => way(why, backEnd))),
    h("div.stack", card("Why", loaded(source, answer)), more));
}

/** The way and the answer while something is wrong, and otherwise just the verdict. */
export function whyIfTroubled(source) {
  if (source?.value?.Well === false && source.value.Paths?.length) return whyBeside(source);
  return h("section.card", { "aria-label": "Why" }, loaded(source, verdict));
}

export function verdict({ Well, Summary }) {
  return h("p.verdict", { class: Well ? "ok" : "warn" }, h("span.mark", icon(Well ? "check" : "alert")), h("span", prose(capital(Summary ?? ""))));
}

function answer(why) {
  const path = chosen(why);
  const causes = path?.Causes ?? [];
  const held = causes.length > 0 && path.Steps?.find(({ State }) => State === "waiting");
  return [
    // The summary would only repeat the causes.
    verdict(held ? { Summary: `Held up at the step “${held.Name}”` } : why),
    causes.length > 0 && h("ol.causes", causes.map((cause, i) => h("li", { key: cause.Code }, i > 0 && h("p.because", "because"), problem(cause, why.Namespace)))),
    path?.Notices?.length > 0 && h("ul.causes", path.Notices.map((notice) => h("li", { key: notice }, h("p.because", "notice"), h("p", prose(notice))))),
  ];
}

function way(why, backEnd) {
  const path = chosen(why);
  if (!path) return empty("Nothing is under way.");
  const steps = path.Steps ?? [];
  const ends = [backEnd && end("volumes", "Back end", backEnd), path.Job && task(path, why)];
  if (steps.some(({ Name }) => downward.includes(Name))) ends.reverse();
  return [
    why.Paths.length > 1 && tabs("Paths", why.Paths.map((other) => ({
      label: [h("span.dot", { class: other.Causes?.length ? "warn" : "ok" }), other.Title, why.Kind !== "volume" && other.Volume && aside(other.Volume)],
      address: here({ path: pathKey(other) }),
      current: other === path,
    }))),
    why.More > 0 && h("p.more", `${why.More} more are left out.`),
    h("ol.way", { "aria-label": path.Title }, ends[0], steps.map(step), ends[1]),
  ];
}

function task({ Job, Alloc, Node, NodeID, Title }, { Namespace }) {
  if (!Alloc) return end("jobs", "Job", link("jobs", Job, Namespace));
  const name = Title.split(` (${short(Alloc)})`)[0];
  return end("allocations", "Task", [link("allocations", Alloc, Namespace, name), NodeID && [" on ", link("nodes", NodeID, "", Node)]]);
}

const end = (picture, name, detail) => h("li.end", { key: name }, h("span.mark", icon(picture)), h("span.name", name), h("span.detail", detail));

function step({ Name, State, Detail }) {
  return h("li", { key: Name, class: State, "data-step": Name, "aria-current": State === "waiting" && "step" },
    h("span.mark", marks[State] && icon(marks[State])),
    h("span.name", capital(Name)),
    h("span.state", words[State] ?? State),
    Detail && h("span.detail", Detail));
}
