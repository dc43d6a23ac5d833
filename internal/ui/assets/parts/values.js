// Small values: states, links, times and bars.

import { h } from "../core/dom.js";
import { bytes, date, short, span } from "../core/format.js";
import { href } from "../core/router.js";

const tones = {
  ok: ["running", "ready", "healthy", "successful", "attached"],
  warn: ["pending", "waiting", "creating", "deleting", "stopping", "releasing", "attaching", "detaching", "cutting", "processing",
    "draining", "ineligible", "initializing", "disconnected", "degraded", "paused", "unknown", "needs attention"],
  bad: ["failed", "lost", "down", "gone", "fenced", "unhealthy", "stale"],
};

export function badge(state, tone = Object.keys(tones).find((name) => tones[name].includes(state))) {
  return h("span.badge", { class: tone }, state);
}

export const link = (section, id, namespace, text = id) => id && h("a", { href: href(section, id, namespace) }, text);

export const nodeLink = ({ NodeID, NodeName }) => link("nodes", NodeID, "", NodeName || short(NodeID));

/** A lesser detail that follows a value. */
export const aside = (detail) => [" ", h("span.aside", detail)];

export const mono = (text) => text && h("span.mono", text);

/** How long ago a time was, or how soon it is. Pointing at it shows the time itself. */
export function when(time) {
  const at = date(time);
  if (!at) return undefined;
  const past = Date.now() - at;
  // The browser's clock may be a little behind the server's.
  const text = past < -1000 ? `in ${span(-past)}` : past < 1000 ? "just now" : `${span(past)} ago`;
  return h("time", { datetime: at.toISOString(), title: at.toLocaleString() }, text);
}

export function meter(label, used, total, text) {
  const percent = Math.min(Math.round((100 * used) / total), 100);
  const tone = percent >= 90 ? "bad" : percent >= 75 ? "warn" : undefined;
  return h("span.usage",
    h("span.meter", { role: "meter", class: tone, "aria-label": label, "aria-valuenow": percent, title: `${percent}%`, vars: { filled: `${percent}%` } }),
    h("span", text));
}

/** A volume's bar. As in df, space that the filesystem keeps back does not count as free. */
export function usage({ Usage, Capacity }) {
  const { Total, Used = 0, Available } = Usage?.Bytes ?? {};
  if (!Total) return Capacity > 0 && h("span.muted", `${bytes(Capacity)}, not measured`);
  return meter("Space used", Used, Used + (Available ?? 0) || Total, `${bytes(Used)} of ${bytes(Total)}`);
}

/** How many of the expected are healthy. */
export function share(healthy, expected) {
  const tone = healthy >= expected ? "ok" : healthy > 0 ? "warn" : "bad";
  return expected > 0 && badge(`${healthy} of ${expected}`, tone);
}
