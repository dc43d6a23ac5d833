import { short } from "../core/format.js";
import { firstWait } from "../parts/problem.js";
import { listPage, namespaceColumn, table } from "../parts/table.js";
import { aside, badge, link, mono, nodeLink, when } from "../parts/values.js";

export const allocsPage = () => listPage({
  title: "Allocations",
  url: "/allocations",
  query: { reverse: true },
  namespaced: true,
  none: "Nothing has been placed.",
  draw: allocTable,
});

export const active = ({ ClientStatus }) => ClientStatus === "pending" || ClientStatus === "running";

export function allocBadge(alloc) {
  if (active(alloc) && alloc.DesiredStatus === "stop") return badge("stopping");
  return badge(alloc.ClientStatus === "pending" && alloc.Waits?.length ? "waiting" : alloc.ClientStatus);
}

/** A table of allocations, without the column that the page around it makes plain. */
export function allocTable(rows, none, { without } = {}) {
  return table(rows, {
    Allocation: (alloc) => [link("allocations", alloc.ID, alloc.Namespace, alloc.Name), aside(mono(short(alloc.ID))), firstWait(alloc.Waits)],
    Status: allocBadge,
    Namespace: without !== "Job" && namespaceColumn(rows),
    Job: (alloc) => link("jobs", alloc.JobID, alloc.Namespace),
    Node: nodeLink,
    Version: (alloc) => alloc.JobVersion ?? alloc.Job?.Version,
    Created: (alloc) => when(alloc.CreateTime),
    ...(without && { [without]: false }),
  }, none);
}
