import { h } from "../core/dom.js";
import { listPage, table } from "../parts/table.js";
import { link, share } from "../parts/values.js";

export const pluginsPage = () => listPage({ title: "Plugins", url: "/plugins", none: "No job runs a plugin.", draw: pluginTable });

export function pluginTable(rows, none, { brief } = {}) {
  return table(rows, {
    Plugin: (plugin) => link("plugins", plugin.ID),
    Provider: !brief && ((plugin) => plugin.Provider),
    "Healthy controllers": (plugin) => share(plugin.ControllersHealthy, plugin.ControllersExpected) || h("span.muted", "none"),
    "Healthy nodes": (plugin) => share(plugin.NodesHealthy, plugin.NodesExpected) || h("span.muted", "none"),
  }, none);
}
