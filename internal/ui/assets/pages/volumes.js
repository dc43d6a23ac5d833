import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { firstWait, prose } from "../parts/problem.js";
import { listPage, namespaceColumn, table } from "../parts/table.js";
import { badge, link, usage } from "../parts/values.js";

export const volumesPage = () => listPage({
  title: "Volumes",
  url: "/volumes",
  namespaced: true,
  none: prose("No volumes yet. `berth volume create FILE` makes one."),
  draw: volumeTable,
});

export const volumeBadge = ({ State, Waits, Schedulable }) =>
  badge(State === "ready" && (Waits?.length || !Schedulable) ? "needs attention" : State);

export function volumeTable(rows, none, { without } = {}) {
  return table(rows, {
    Volume: (volume) => [link("volumes", volume.ID, volume.Namespace), firstWait(volume.Waits)],
    State: volumeBadge,
    Namespace: namespaceColumn(rows),
    Plugin: without !== "Plugin" && ((volume) => link("plugins", volume.PluginID)),
    Users: users,
    Usage: usage,
  }, none);
}

function users({ CurrentWriters, CurrentReaders }) {
  const all = [CurrentWriters && count(CurrentWriters, "writer"), CurrentReaders && count(CurrentReaders, "reader")];
  return h("span.whole", all.filter(Boolean).join(", ") || h("span.muted", "none"));
}
