import { h } from "../core/dom.js";
import { firstWait, prose } from "../parts/problem.js";
import { listPage, namespaceColumn, table } from "../parts/table.js";
import { aside, badge, link, when } from "../parts/values.js";

export const jobsPage = () => listPage({
  title: "Jobs",
  url: "/jobs",
  namespaced: true,
  none: prose("No jobs yet. `berth job run FILE` submits one."),
  draw: (rows, none) => table(rows, {
    Job: (job) => [link("jobs", job.ID, job.Namespace), job.Name !== job.ID && aside(job.Name), firstWait(job.Waits)],
    Status: (job) => jobBadge(job, job.JobSummary),
    Namespace: namespaceColumn(rows),
    Type: (job) => (job.Periodic ? "periodic" : job.Type),
    Allocations: (job) => tally(Object.values(job.JobSummary?.Summary ?? {})),
    Submitted: (job) => when(job.SubmitTime),
  }, none),
});

/** The API calls a job running once it is placed. The badge waits until something does run. */
export function jobBadge({ Status, Stop, Waits }, summary) {
  if (Stop) return badge(Status === "dead" ? "stopped" : "stopping");
  if (Waits?.length) return badge("waiting");
  const some = (state) => Object.values(summary?.Summary ?? {}).some((group) => group[state] > 0);
  if (some("Running")) return badge(Status);
  return badge(some("Starting") ? "pending" : some("Unknown") ? "unknown" : Status);
}

const counted = { Running: "ok", Starting: "warn", Queued: "warn", Unknown: "warn", Failed: "bad", Lost: "bad", Complete: undefined };

/** Counts the allocations of the groups' summaries by state. */
export function tally(groups) {
  return h("span.tally", Object.entries(counted).map(([state, tone]) => {
    const n = groups.reduce((sum, group) => sum + (group?.[state] ?? 0), 0);
    return n > 0 && h("span", { key: state }, h("span.dot", { class: tone }), `${n} ${state.toLowerCase()}`);
  }));
}
