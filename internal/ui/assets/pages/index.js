// A page is {title, sources, draw}: its sources are URLs by name, and the two functions
// take what is known of each. See core/live.js.

import { h } from "../core/dom.js";
import { empty, heading } from "../parts/layout.js";
import { allocPage } from "./allocation.js";
import { allocsPage } from "./allocations.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { nodePage } from "./node.js";
import { nodesPage } from "./nodes.js";
import { overviewPage } from "./overview.js";
import { pluginPage } from "./plugin.js";
import { pluginsPage } from "./plugins.js";
import { volumePage } from "./volume.js";
import { volumesPage } from "./volumes.js";

const sections = new Map([
  ["", [overviewPage]],
  ["jobs", [jobsPage, jobPage]],
  ["allocations", [allocsPage, allocPage]],
  ["volumes", [volumesPage, volumePage]],
  ["plugins", [pluginsPage, pluginPage]],
  ["nodes", [nodesPage, nodePage]],
]);

const noPage = () => ({
  title: () => "No such page",
  sources: { leader: "/status/leader" },
  draw: () => [heading({ title: "No such page" }), h("section.card", empty("Nothing lives at this address."))],
});

export function pageAt({ section, id, query }) {
  const page = sections.get(section)?.[id ? 1 : 0] ?? noPage;
  return page(id, query);
}
