import { path, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, count, date, short } from "../core/format.js";
import { here } from "../core/router.js";
import { restartAlloc, stopAlloc } from "../parts/actions.js";
import { card, empty, facts, heading, subject, tabs } from "../parts/layout.js";
import { log } from "../parts/log.js";
import { table } from "../parts/table.js";
import { aside, badge, link, mono, nodeLink, when } from "../parts/values.js";
import { whyIfTroubled } from "../parts/why.js";
import { active, allocBadge } from "./allocations.js";

export function allocPage(id, query) {
  const url = (rest) => withQuery(path`/allocation/${id}` + rest, { namespace: query.namespace });
  return {
    title: ({ alloc }) => alloc?.value?.Name ?? short(id),
    sources: { alloc: url(""), why: url("/why") },
    draw: (data) => subject(data.alloc, "allocations", short(id), (alloc) => {
      const tasks = alloc.Job.TaskGroups.find(({ Name }) => Name === alloc.TaskGroup).Tasks;
      const task = tasks.find(({ Name }) => Name === query.task) ?? tasks.find(({ Lifecycle }) => !Lifecycle) ?? tasks[0];
      const wanted = active(alloc) && alloc.DesiredStatus === "run";
      return [
        heading({
          title: alloc.Name,
          section: "allocations",
          badges: allocBadge(alloc),
          tools: wanted && [alloc.ClientStatus === "running" && restartAlloc(alloc), stopAlloc(alloc)],
        }),
        about(alloc),
        whyIfTroubled(data.why),
        logs(alloc, tasks, task, query.log === "stderr" ? "stderr" : "stdout"),
        h("div.halves",
          h("div.stack", card("Tasks", taskTable(alloc, tasks)), alloc.Claims && card("Volumes", claims(alloc))),
          card("Events", events(alloc, tasks))),
      ];
    }),
  };
}

function about(alloc) {
  const other = (id) => link("allocations", id, alloc.Namespace, mono(short(id)));
  return facts({
    ID: mono(alloc.ID),
    Job: [link("jobs", alloc.JobID, alloc.Namespace), aside(`version ${alloc.Job.Version}`)],
    Namespace: alloc.Namespace,
    Node: nodeLink(alloc),
    Ports: mono(alloc.AllocatedResources?.Shared?.Ports?.map((port) => `${port.Label} ${port.HostIP}:${port.Value}`).join(", ")),
    Created: when(alloc.CreateTime),
    Replaces: other(alloc.PreviousAllocation),
    "Replaced by": other(alloc.NextAllocation),
    "Stopped because": alloc.DesiredDescription,
  });
}

function logs(alloc, tasks, task, type) {
  const state = alloc.TaskStates?.[task.Name];
  const src = withQuery(path`/client/fs/logs/${alloc.ID}`, { namespace: alloc.Namespace, task: task.Name, type });
  return card("Logs", date(state?.StartedAt) ? log(src, state.State === "dead") : empty(`Task ${task.Name} has not started.`), [
    tasks.length > 1 && tabs("Task", tasks.map(({ Name }) => ({ label: Name, address: here({ task: Name }), current: Name === task.Name }))),
    tabs("Stream", ["stdout", "stderr"].map((name) => ({ label: name, address: here({ log: name }), current: name === type }))),
  ]);
}

function taskTable(alloc, tasks) {
  return table(tasks.map((task) => ({ ID: task.Name, ...task, ...alloc.TaskStates?.[task.Name] })), {
    Task: (task) => [h("strong", task.Name), aside(task.Driver)],
    State: (task) => [badge(task.Failed ? "failed" : (task.State ?? "pending")), task.Restarts > 0 && aside(count(task.Restarts, "restart"))],
    Reserves: ({ Resources }) => `${Resources.CPU} MHz, ${bytes(Resources.MemoryMB * 2 ** 20)}`,
  });
}

function claims(alloc) {
  return table(alloc.Claims.map((claim) => ({ ID: claim.Name, ...claim })), {
    Volume: (claim) => link("volumes", claim.VolumeID, alloc.Namespace),
    Plugin: (claim) => link("plugins", claim.PluginID),
    Access: (claim) => (claim.ReadOnly ? "read-only" : claim.Capability.AccessMode),
  });
}

function events(alloc, tasks) {
  const all = tasks.flatMap(({ Name }) => (alloc.TaskStates?.[Name]?.Events ?? []).map((event) => ({ ID: `${Name} ${event.Time}`, Task: Name, ...event })));
  return table(all.reverse().sort((a, b) => b.Time - a.Time), {
    Event: (event) => [h("strong", event.Type), h("div.muted", event.DisplayMessage)],
    Task: tasks.length > 1 && ((event) => event.Task),
    When: (event) => when(event.Time),
  }, "Nothing has happened yet.");
}
