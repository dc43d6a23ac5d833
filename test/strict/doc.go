// Package strict is a CSI plugin for tests. It records every call, judges the
// orchestrator by the record, and misbehaves on request.
//
// # Running it
//
// Build ./cmd/strict and run it as root, as a job or otherwise:
//
//	strict -dir STATE -node-id ID [-role monolith|controller|node] [-endpoint unix:///….sock]
//
// The endpoint defaults to $CSI_ENDPOINT. Any number of processes may share STATE,
// which must have one path for all of them and for the test. All state is in that
// directory, so they may be killed at any moment. Block volumes need the host's /dev.
// Only real file systems need other programs: mount and mkfs. The command builds without
// cgo, needs no network, and may be the first process of a container.
//
// # Driving it
//
// A test works on the same directory, before or while the plugin runs:
//
//	backend := strict.Open(dir)
//	t.Cleanup(func() { backend.ReleaseLoops() })        // if it uses block volumes
//	backend.Configure(strict.Settings{NoAttach: true})  // optional
//
//	hold, _ := backend.Inject(strict.Fault{RPC: strict.Stage, Times: 1, When: strict.After, Hold: true})
//	// … submit a job …
//	call, _ := hold.Reached(ctx)     // the volume is staged, and the reply is held back
//	backend.Kill(ctx, call.Process)  // or kill the agent
//	hold.Clear()
//	// … stop the job …
//	require.NoError(t, backend.Verify()) // no breach and no leak
//
// [Settings] say what the plugin advertises and how it answers. A [Fault] makes calls
// fail, wait or lie. [Backend.Calls] and [Backend.Await] read the record.
// [Backend.Seed], [Backend.Volumes], [Backend.Files] and [Backend.Reformat] reach the
// storage behind the orchestrator's back, and so do [Backend.AttachTo], [Backend.DetachFrom]
// and [Backend.Land]. [Backend.Processes] lists what can be killed.
//
// # Volumes
//
// A volume is a directory. Stage binds it onto the staging directory, and publish binds
// that onto the target, of which it makes only the last component. Mount flags are
// recorded and have no effect, unless [Settings.Filesystems] is set. A block volume is
// a loop device bound onto a file. A created volume's ID is [VolumeID] of its name,
// and it has a volume_context that must come back, also under a second registration.
// A node that has been detached goes on writing through its mounts, unless
// [Settings.Fences] is set.
//
// # Snapshots, growth and health
//
// Each is off until its field of [Settings] is set.
//
// A snapshot, a restore and a clone copy the files or the image, with owners, modes and
// symbolic links, and freeze nothing. IDs are [SnapshotID] and [GroupSnapshotID] of the name.
// A snapshot outlives its source, and its calls lock only itself. A copy that is asked to be
// smaller than its source is OUT_OF_RANGE. [Backend.Snapshots], [Backend.SeedSnapshot] and
// [Backend.RemoveSnapshot] reach them behind the orchestrator's back.
//
// Expansion changes [Volume.Size], and leaves [Volume.Unclaimed] until a required node
// expansion. Only that grows a loop device or a real file system, for which ext4 needs
// CAP_SYS_RESOURCE. Modify merges into [Volume.Mutable], and refuses [InvalidParameter].
// A mount group gets the top directory, with g+rwxs.
//
// The stats of a directory are its volume's claimed size and the sizes of its files.
// [Backend.SetHealth] and [Backend.SetStorageHealth] say what the health calls report, and
// the withdrawn VolumeCondition, which is abnormal with the first ailment's message.
// Calls that only look (stats, health, gets and listings) take no lock, and meet only a
// [Fault] that names their RPC.
//
// # Judgement
//
// [Backend.Breaches] replays the record against the orchestrator's duties, which are
// numbered C1 to C52. It goes by the replies that the orchestrator got: a step that
// failed, or whose caller did not stay for the reply, is neither done nor undone until
// a later call succeeds. Repeating a step, undoing one that never happened and
// repeating an undo are all legal. A request that is malformed in itself is also refused.
//
// A detach whose reason is NODE_CLEANUP_TIMEOUT or NODE_OUT_OF_SERVICE gives up on the
// node's stage and publications, which the node may undo later. Calls by different nodes
// may overlap: the later one is ABORTED, and is no breach. So may a node's call and the
// controller's expand or modify.
//
// [Backend.Leaks] lists what has not been undone, by the record and by the kernel.
//
// # Personalities
//
// Six presets of [Settings] imitate real plugins: [Rocketduck], [Cinder], [CernVMFS],
// [BeeGFS], [Ember] and [JuiceFS]. Each says what it needs. They have IDs of their own,
// which [Settings.VolumeID] and [Settings.NodeID] predict. The record, the faults and the
// judgement work under all of them; a malformed request that the real plugin lets pass is
// performed, and is a breach all the same.
//
// They advertise what the real plugins do, and serve it, except that a snapshot crashes
// [JuiceFS], as it does the real one outside Kubernetes.
package strict
