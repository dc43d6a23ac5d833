import { path, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { stopJob } from "../parts/actions.js";
import { card, facts, heading, loaded, subject } from "../parts/layout.js";
import { paged, pages, table } from "../parts/table.js";
import { aside, badge, link, mono, when } from "../parts/values.js";
import { whyIfTroubled } from "../parts/why.js";
import { allocTable } from "./allocations.js";
import { jobBadge, tally } from "./jobs.js";

export function jobPage(id, { namespace }) {
  const url = (rest) => withQuery(path`/job/${id}` + rest, { namespace });
  return {
    title: () => id,
    sources: {
      job: url(""),
      why: url("/why"),
      summary: url("/summary"),
      deployment: url("/deployment"),
      allocs: paged(url("/allocations"), { reverse: true }),
    },
    draw: (data) => subject(data.job, "jobs", id, (job) => [
      heading({ title: id, section: "jobs", badges: jobBadge(job, data.summary?.value), tools: !job.Stop && stopJob(job) }),
      about(job, data.deployment?.value),
      whyIfTroubled(data.why),
      card("Groups", loaded(data.summary, (summary) => groups(job, summary))),
      card("Allocations", pages(data.allocs, (rows) => allocTable(rows, "Nothing has been placed.", { without: "Job" }))),
    ]),
  };
}

function about(job, deployment) {
  return facts({
    Name: job.Name !== job.ID && job.Name,
    Type: job.Type,
    Namespace: job.Namespace,
    Parent: link("jobs", job.ParentID, job.Namespace),
    Schedule: mono(job.Periodic?.Specs?.join(", ") || job.Periodic?.Spec),
    Datacenters: job.Datacenters?.join(", "),
    Priority: job.Priority,
    Version: job.Version,
    Submitted: when(job.SubmitTime),
    Deployment: deployment && progress(deployment),
  });
}

function progress({ Status, StatusDescription, TaskGroups }) {
  if (Status === "successful") return badge(Status);
  const sum = (field) => Object.values(TaskGroups ?? {}).reduce((n, group) => n + group[field], 0);
  const plain = StatusDescription === `Deployment is ${Status}`;
  return [
    Status === "running" ? badge("under way", "warn") : badge(Status),
    aside([`${sum("HealthyAllocs")} of ${sum("DesiredTotal")} healthy`, !plain && ` · ${StatusDescription}`]),
  ];
}

function groups(job, { Summary }) {
  // A volume for each allocation has an index in its ID, and the group's source is only their stem.
  const volume = ({ Type, Source, PerAlloc }) =>
    h("div", Type === "csi" && !PerAlloc ? link("volumes", Source, job.Namespace) : `${Source}${PerAlloc ? "[…]" : " (host)"}`);
  return table(job.TaskGroups.map((group) => ({ ID: group.Name, ...group })), {
    Group: (group) => h("strong", group.Name),
    Count: job.Type !== "system" && ((group) => group.Count),
    Tasks: (group) => group.Tasks.map((task) => h("div", task.Name, aside(task.Driver))),
    Volumes: (group) => Object.values(group.Volumes ?? {}).map(volume),
    Allocations: (group) => tally([Summary?.[group.Name]]),
  });
}
