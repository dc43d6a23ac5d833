import { path, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes } from "../core/format.js";
import { snapshotVolume } from "../parts/actions.js";
import { card, facts, heading, pairs, subject } from "../parts/layout.js";
import { firstWait } from "../parts/problem.js";
import { table } from "../parts/table.js";
import { trace } from "../parts/trace.js";
import { aside, badge, link, meter, mono, nodeLink, usage, when } from "../parts/values.js";
import { whyBeside } from "../parts/why.js";
import { allocTable } from "./allocations.js";
import { volumeBadge } from "./volumes.js";

export function volumePage(id, { namespace }) {
  const url = (rest) => withQuery(path`/volume/csi/${id}` + rest, { namespace });
  return {
    title: () => id,
    sources: { volume: url(""), why: url("/why"), trace: url("/trace") },
    costly: ["trace"], // It asks every node.
    draw: (data) => subject(data.volume, "volumes", id, (volume) => [
      heading({ title: id, section: "volumes", badges: volumeBadge(volume), tools: volume.State === "ready" && snapshotVolume(volume) }),
      about(volume),
      whyBeside(data.why, trace(data.trace), [link("plugins", volume.PluginID), volume.Provider && ` (${volume.Provider})`]),
      card("Users", allocTable(volume.Allocations, "No allocation holds this volume.")),
      card("Snapshots", snapshots(volume), schedule(volume)),
      card("Specification", specification(volume)),
    ]),
  };
}

function about(volume) {
  const inodes = volume.Usage?.Inodes;
  return facts({
    Space: usage(volume),
    Inodes: inodes?.Total > 0 && meter("Inodes used", inodes.Used ?? 0, inodes.Total, `${(inodes.Used ?? 0).toLocaleString("en")} of ${inodes.Total.toLocaleString("en")}`),
    Measured: when(volume.Usage?.At),
    Namespace: volume.Namespace,
    Plugin: link("plugins", volume.PluginID),
    Attachments: volume.Attachments?.map((attachment) => h("div", nodeLink(attachment), " ", badge(attachment.Phase))),
    "Last left": volume.Handover && [nodeLink(volume.Handover), aside(`evidence: ${volume.Handover.Evidence}`)],
    "Made by": volume.Origin && link("jobs", volume.Origin.Job.ID, volume.Origin.Job.Namespace),
  });
}

function snapshots({ Snapshots }) {
  return table(Snapshots?.toReversed(), {
    Snapshot: (snapshot) => [h("strong", snapshot.Name), firstWait(snapshot.Waits)],
    State: (snapshot) => badge(snapshot.State),
    ID: (snapshot) => mono(snapshot.ID),
    Size: (snapshot) => snapshot.SizeBytes > 0 && h("span.whole", bytes(snapshot.SizeBytes)),
    "Made by": (snapshot) => snapshot.MadeBy,
    Cut: (snapshot) => when(snapshot.CreateTime * 1e9),
  }, "This volume has no snapshots.");
}

function schedule({ Schedule }) {
  if (!Schedule) return undefined;
  const next = when(Schedule.Next);
  return h("span.muted", mono(Schedule.Cron), ` · keeps ${Schedule.Keep}`, next && [" · next ", next],
    Schedule.Missed > 0 && ` · ${Schedule.Missed} missed`, Schedule.Failed > 0 && ` · ${Schedule.Failed} failed`);
}

function specification(volume) {
  // A reserved parameter goes by the name that it has in a spec.
  const under = (prefix, map) => Object.fromEntries(Object.entries(map ?? {}).map(([name, value]) =>
    [name.startsWith("berth/") ? name.slice("berth/".length) : `${prefix}.${name}`, value]));
  const fields = {
    name: volume.Name,
    external_id: volume.ExternalID,
    capacity: volume.Capacity > 0 && bytes(volume.Capacity),
    capability: volume.RequestedCapabilities?.map((use) => `${use.AccessMode}, ${use.AttachmentMode}`).join("; "),
    fs_type: volume.MountOptions?.FSType,
    mount_flags: volume.ShownMountFlags?.join(", "),
    snapshot_id: volume.SnapshotID,
    clone_id: volume.CloneID,
    topology: volume.Topologies?.map(({ Segments }) => Object.entries(Segments ?? {}).map((pair) => pair.join("=")).join(", ")).join("; "),
  };
  return pairs({
    ...Object.fromEntries(Object.entries(fields).filter(([, value]) => value)),
    ...under("parameters", volume.Parameters),
    ...under("context", volume.Context),
  });
}
