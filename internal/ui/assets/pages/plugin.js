import { path } from "../core/api.js";
import { short } from "../core/format.js";
import { card, facts, heading, subject } from "../parts/layout.js";
import { firstWait } from "../parts/problem.js";
import { paged, pages, table } from "../parts/table.js";
import { aside, badge, link, mono, nodeLink, share, when } from "../parts/values.js";
import { whyIfTroubled } from "../parts/why.js";
import { volumeTable } from "./volumes.js";

const abilities = {
  SupportsCreateDelete: "create",
  SupportsAttachDetach: "attach",
  RequiresNodeStageVolume: "stage",
  SupportsCreateDeleteSnapshot: "snapshot",
  SupportsClone: "clone",
  SupportsExpand: "expand",
  SupportsStats: "measure",
  SupportsListVolumes: "list",
};

export const pluginPage = (id) => ({
  title: () => id,
  sources: {
    plugin: path`/plugin/csi/${id}`,
    why: path`/plugin/csi/${id}/why`,
    volumes: paged("/volumes", { namespace: "*", plugin_id: id }),
  },
  draw: (data) => subject(data.plugin, "plugins", id, (plugin) => [
    heading({ title: id, section: "plugins" }),
    about(plugin),
    whyIfTroubled(data.why),
    card("Instances", instances(plugin)),
    card("Volumes", pages(data.volumes, (rows) => volumeTable(rows, "No volume uses this plugin.", { without: "Plugin" }))),
  ]),
});

function about(plugin) {
  const infos = [...Object.values(plugin.Controllers ?? {}), ...Object.values(plugin.Nodes ?? {})].map((info) => info.ControllerInfo ?? info.NodeInfo);
  return facts({
    Provider: plugin.Provider,
    Version: plugin.Version,
    "Healthy controllers": share(plugin.ControllersHealthy, plugin.ControllersExpected),
    "Healthy nodes": share(plugin.NodesHealthy, plugin.NodesExpected),
    "A detach fences": plugin.Fences ? "yes" : "no",
    Can: Object.entries(abilities).filter(([flag]) => infos.some((info) => info?.[flag])).map(([, name]) => name).join(", "),
  });
}

function instances({ Instances, Allocations }) {
  const namespaceOf = (id) => Allocations?.find(({ ID }) => ID === id)?.Namespace;
  return table(Instances?.map((instance) => ({ ID: `${instance.AllocID} ${instance.Task}`, ...instance })), {
    Node: (instance) => [nodeLink(instance), firstWait([instance.Problem, instance.Degraded, instance.Warning].filter(Boolean))],
    Health: ({ Problem, Degraded }) => badge(Problem ? "unhealthy" : Degraded ? "degraded" : "healthy"),
    Type: (instance) => instance.Type,
    Allocation: ({ AllocID, Task }) => [link("allocations", AllocID, namespaceOf(AllocID), mono(short(AllocID))), aside(Task)],
    Since: (instance) => when(instance.Since),
  }, "No node reports this plugin.");
}
