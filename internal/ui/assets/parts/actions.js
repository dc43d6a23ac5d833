// All that the UI can change. Each is a button that asks first, and acts on an exact ID.

import { path, withQuery, write } from "../core/api.js";
import { h } from "../core/dom.js";
import { short } from "../core/format.js";
import { confirm } from "./dialog.js";

const hour = 3600e9;

const action = (label, question) => h("button", { key: label, onclick: () => confirm(question) }, label);

const inNamespace = (url, { Namespace }) => withQuery(url, { namespace: Namespace });

export const stopJob = (job) => action("Stop", {
  title: `Stop job ${job.ID}?`,
  text: "Its allocations stop and let go of their volumes. The job stays listed, and only ephemeral volumes are deleted.",
  verb: "Stop job",
  danger: true,
  run: () => write("DELETE", inNamespace(path`/job/${job.ID}`, job)),
  done: `Job ${job.ID} is stopping.`,
});

export const restartAlloc = (alloc) => action("Restart", {
  title: `Restart ${alloc.Name}?`,
  text: `Its running tasks end and start again on ${alloc.NodeName}. Its volumes stay mounted.`,
  verb: "Restart tasks",
  run: () => write("PUT", inNamespace(path`/client/allocation/${alloc.ID}/restart`, alloc), {}),
  done: `The tasks of ${alloc.Name} are starting again.`,
});

export const stopAlloc = (alloc) => action("Stop", {
  title: `Stop ${alloc.Name}?`,
  text: `Allocation ${short(alloc.ID)} stops, and another is placed in its stead, perhaps on another node.`,
  verb: "Stop allocation",
  danger: true,
  run: () => write("PUT", inNamespace(path`/allocation/${alloc.ID}/stop`, alloc), {}),
  done: `Allocation ${short(alloc.ID)} is stopping.`,
});

export const snapshotVolume = (volume) => action("Snapshot", {
  title: `Take a snapshot of ${volume.ID}?`,
  text: "The plugin cuts it while the volume stays in use, so it holds what a power cut would leave.",
  fields: h("label.field", "Name", h("input", { name: "name", maxlength: 128, autocomplete: "off", placeholder: "Made from the time, if empty" })),
  verb: "Take snapshot",
  run: ({ name }) => write("PUT", inNamespace("/volumes/snapshot", volume), { Snapshots: [{ SourceVolumeID: volume.ID, Name: name.trim() }] }),
  done: `The snapshot of ${volume.ID} is cut.`,
});

export const drainNode = (node) => action("Drain", {
  title: `Drain ${node.Name}?`,
  text: "It takes no new work, and what runs there moves away: users of volumes first, and plugins last.",
  fields: [
    h("label.field", "Batch jobs", h("select", { name: "deadline" },
      h("option", { value: hour }, "may finish within an hour"),
      h("option", { value: 0 }, "may finish, however long they take"),
      h("option", { value: -1 }, "stop at once"))),
    h("label.choice", h("input", { type: "checkbox", name: "keep" }), "Leave system jobs running"),
  ],
  verb: "Drain node",
  danger: true,
  run: ({ deadline, keep }) => write("PUT", path`/node/${node.ID}/drain`, { DrainSpec: { Deadline: Number(deadline), IgnoreSystemJobs: Boolean(keep) } }),
  done: `Node ${node.Name} is draining.`,
});

export const resumeNode = (node) => action(node.Drain ? "End drain" : "Make eligible", {
  title: `Let ${node.Name} take work again?`,
  text: "Any drain ends, and new allocations may be placed there. What has moved away does not move back.",
  verb: "Make eligible",
  run: () => write("PUT", path`/node/${node.ID}/drain`, { DrainSpec: null, MarkEligible: true }),
  done: `Node ${node.Name} takes work again.`,
});

export const fenceNode = (node) => action("Fence", {
  title: `Is ${node.Name} really off?`,
  text: "Fencing is your word that its machine is off, and its volumes move at once. If it still runs, its tasks and their replacements may write at the same time, and destroy data.",
  fields: h("label.field", "Type the node's name to attest that it is off", h("input", { name: "name", required: true, autocomplete: "off" })),
  verb: "Fence node",
  danger: true,
  run: async ({ name }) => {
    if (name !== node.Name) throw new Error(`That is not its name, ${node.Name}. Nothing was changed.`);
    await write("PUT", path`/node/${node.ID}/fence`, {});
  },
  done: `Node ${node.Name} is fenced; its volumes are free to move.`,
});
