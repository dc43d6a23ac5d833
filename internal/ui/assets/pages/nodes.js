import { h } from "../core/dom.js";
import { bytes, capital, count, short } from "../core/format.js";
import { listPage, table } from "../parts/table.js";
import { aside, badge, link, mono } from "../parts/values.js";

export const nodesPage = () => listPage({ title: "Nodes", url: "/nodes", none: "No node has joined.", draw: nodeTable });

export function nodeBadges({ Status, Fenced, Drain, SchedulingEligibility }) {
  return h("span.badges", badge(Status), Fenced && badge("fenced"), Drain ? badge("draining") : SchedulingEligibility === "ineligible" && badge("ineligible"));
}

export const capacity = ({ NodeResources: { Cpu, Memory } }) => `${count(Cpu.TotalCpuCores, "core")}, ${bytes(Memory.MemoryMB * 2 ** 20)}`;

export function nodeTable(rows, none, { brief } = {}) {
  return table(rows, {
    Node: (node) => [
      link("nodes", node.ID, "", node.Name),
      !brief && [aside(mono(short(node.ID))), node.StatusDescription && h("span.note", capital(node.StatusDescription))],
    ],
    Status: nodeBadges,
    Datacenter: (node) => node.Datacenter,
    ...(!brief && {
      Pool: (node) => node.NodePool,
      Address: (node) => h("span.whole.mono", node.Address),
      Capacity: (node) => h("span.whole", capacity(node)),
      Version: (node) => node.Version,
    }),
  }, none);
}
