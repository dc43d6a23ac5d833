import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { short } from "../core/format.js";
import { drainNode, fenceNode, resumeNode } from "../parts/actions.js";
import { card, facts, heading, pairs, subject } from "../parts/layout.js";
import { problems, prose } from "../parts/problem.js";
import { paged, pages, table } from "../parts/table.js";
import { badge, link, mono, when } from "../parts/values.js";
import { verdict } from "../parts/why.js";
import { allocTable } from "./allocations.js";
import { capacity, nodeBadges } from "./nodes.js";
import { volumeTable } from "./volumes.js";

export const nodePage = (id) => ({
  title: ({ node }) => node?.value?.Name ?? short(id),
  sources: {
    node: path`/node/${id}`,
    allocs: paged(path`/node/${id}/allocations`, { namespace: "*", reverse: true, per_page: 20 }),
    volumes: paged("/volumes", { namespace: "*", node_id: id, per_page: 20 }, "volumes"),
  },
  draw: (data) => subject(data.node, "nodes", short(id), (node) => [
    heading({ title: node.Name, section: "nodes", badges: nodeBadges(node), tools: actions(node) }),
    about(node),
    (node.StatusDescription || node.Waits) && card("Needs attention", [
      node.StatusDescription && verdict({ Summary: `${node.StatusDescription}.` }),
      node.Waits && problems(node.Waits),
    ]),
    card("Allocations", pages(data.allocs, (rows) => allocTable(rows, "Nothing is placed here.", { without: "Node" }))),
    card("Volumes", pages(data.volumes, (rows) => volumeTable(rows, "No volume is attached here."), "volumes")),
    h("div.halves", card("Drivers", drivers(node)), card("Plugins", plugins(node))),
    card("Attributes", pairs({ ...node.Attributes, ...Object.fromEntries(Object.entries(node.Meta ?? {}).map(([name, value]) => [`meta.${name}`, value])) })),
  ]),
});

// The server refuses to fence a node that answers, so a fence need not wait until it counts as down.
const actions = (node) => [
  node.SchedulingEligibility === "ineligible" && resumeNode(node),
  !node.Drain && drainNode(node),
  !node.Fenced && fenceNode(node),
];

function about(node) {
  return facts({
    ID: mono(node.ID),
    Address: mono(node.NodeResources?.Networks?.[0]?.IP),
    Datacenter: node.Datacenter,
    Pool: node.NodePool,
    Class: node.NodeClass,
    Capacity: capacity(node),
    "Absent since": when(node.StatusUpdatedAt * 1e9),
    "Drain began": when(node.DrainStrategy?.StartedAt),
    "Drain's deadline": when(node.DrainStrategy?.ForceDeadline),
  });
}

const health = ({ Healthy }) => badge(Healthy ? "healthy" : "unhealthy");

const reason = ({ Healthy, HealthDescription }) => !Healthy && h("div.muted", prose(HealthDescription));

const rows = (map, more) => Object.entries(map ?? {}).map(([ID, info]) => ({ ID, ...info, ...more }));

function drivers({ Drivers }) {
  return table(rows(Drivers), {
    Driver: (driver) => [h("strong", driver.ID), reason(driver)],
    State: ({ Healthy }) => badge(Healthy ? "healthy" : "unavailable"),
  }, "This node has no driver.");
}

function plugins(node) {
  return table([...rows(node.CSIControllerPlugins, { Role: "controller" }), ...rows(node.CSINodePlugins, { Role: "node" })], {
    Plugin: (plugin) => [link("plugins", plugin.ID), reason(plugin)],
    Role: (plugin) => plugin.Role,
    Health: health,
  }, "No plugin runs here.");
}
