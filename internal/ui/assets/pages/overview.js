// What needs attention, and then how the rest is doing.

import { withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { short } from "../core/format.js";
import { href } from "../core/router.js";
import { icon } from "../parts/icons.js";
import { card, heading, loaded } from "../parts/layout.js";
import { problem } from "../parts/problem.js";
import { namespacePicker, paged, pages, scope } from "../parts/table.js";
import { link } from "../parts/values.js";
import { verdict } from "../parts/why.js";
import { allocTable } from "./allocations.js";
import { nodeTable } from "./nodes.js";
import { pluginTable } from "./plugins.js";

const sectionOf = { job: "jobs", alloc: "allocations", volume: "volumes", plugin: "plugins", node: "nodes" };
const glimpse = 6;

export const overviewPage = () => ({
  title: () => "Overview",
  sources: {
    troubles: paged("/troubles", { namespace: scope(), per_page: 20 }),
    allocs: withQuery("/allocations", { namespace: scope(), per_page: glimpse, reverse: true }),
    nodes: withQuery("/nodes", { per_page: glimpse }),
    plugins: withQuery("/plugins", { per_page: glimpse }),
    namespaces: "/namespaces",
  },
  draw: ({ troubles, allocs, nodes, plugins, namespaces }) => [
    heading({ title: "Overview", tools: namespacePicker(namespaces) }),
    card("Needs attention", pages(troubles, (rows) =>
      rows.length ? h("ul.troubles", rows.map(trouble)) : verdict({ Well: true, Summary: "Nothing needs attention." }))),
    h("div.halves",
      card("Nodes", loaded(nodes, (rows) => nodeTable(rows, "No node has joined.", { brief: true })), all("nodes")),
      card("Plugins", loaded(plugins, (rows) => pluginTable(rows, "No job runs a plugin.", { brief: true })), all("plugins"))),
    card("Newest allocations", loaded(allocs, (rows) => allocTable(rows, "Nothing has been placed.")), all("allocations")),
  ],
});

const all = (section) => h("a", { href: href(section) }, `All ${section}`);

function trouble({ Kind, Namespace, ID, Name, Problem }) {
  const section = sectionOf[Kind];
  return h("li", { key: `${Kind} ${Namespace} ${ID} ${Problem.Code}`, "data-row": true },
    h("div.who",
      icon(section),
      link(section, ID, Namespace, Name || ID),
      h("span.muted", Kind === "alloc" ? `allocation ${short(ID)}` : Kind, Namespace && Namespace !== "default" && ` in ${Namespace}`)),
    // The overview stays short. The way out is one step away, on the thing's own page.
    problem({ ...Problem, WayOut: "" }, Namespace));
}
