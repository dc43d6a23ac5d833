// A volume's recent CSI calls, newest first. Each opens to its request and reply.

import { h } from "../core/dom.js";
import { clock, date, latency } from "../core/format.js";
import { here, route } from "../core/router.js";
import { card, empty, loaded } from "./layout.js";
import { badge } from "./values.js";

const atFirst = 8;

export function trace(source) {
  return card("Trace", loaded(source, ({ Calls, Unreached }) => {
    const calls = (Calls ?? []).toReversed();
    const all = route().query.calls === "all";
    return [
      Unreached?.length > 0 && h("p.more", `Calls on ${Unreached.join(", ")} are missing: no answer came from there.`),
      calls.length ? h("div.calls", (all ? calls : calls.slice(0, atFirst)).map(call)) : empty("No call about this volume is on record."),
      calls.length > atFirst && h("nav.pager", { "aria-label": "Calls" },
        h("a.button", { href: here({ calls: all ? "" : "all" }) }, all ? "Show fewer" : `Show all ${calls.length}`)),
    ];
  }));
}

function call({ At, Node, Method, Request, Reply, Code, Error: said, Duration }) {
  const at = date(At);
  const part = (name, text) => text && h("figure", { key: name }, h("figcaption", name), h("pre", text));
  const json = (value) => value && JSON.stringify(value, null, 2);
  return h("details.call", { key: `${At} ${Node} ${Method}` },
    h("summary",
      h("time.muted", { title: at?.toLocaleString() }, at && clock(at)),
      h("span.mono", Method),
      h("span.muted.node", Node),
      badge(Code, Code === "OK" ? "ok" : "bad"),
      h("span.muted.took", latency(Duration))),
    h("div.exchange", part("Error", said), part("Request", json(Request)), part("Reply", json(Reply))));
}
