// Package layout names everything in a node's directory:
//
//	journal.db
//	trace.jsonl                           recent CSI calls; it may be deleted
//	lease                                 a tmpfs, while a volume with a lease is mounted
//	alloc/ALLOC/alloc/{data,logs,tmp}     shared by the allocation's tasks
//	alloc/ALLOC/TASK/{local,secrets,tmp}  one task's own
//	run/ALLOC/TASK/driver                 the driver's record of the process
//	run/ALLOC/TASK/csi/csi.sock           a plugin's socket
//	run/ALLOC/TASK/sub/DIGEST             a bind of a host volume's sub-path
//	run/ALLOC/.netns                      the network namespace of a group in bridge mode
//	cni                                   the CNI plugins' leases and results
//	csi/PLUGIN/data                       ${BERTH_PLUGIN_DIR}
//	csi/PLUGIN/stage/DIGEST               a staging directory
//	csi/PLUGIN/publish/ALLOC-DIGEST/mount a target
//	csi/PLUGIN/publish/ALLOC-DIGEST/sub   binds of its sub-paths
//
// csi is a shared mount, and a plugin finds csi/PLUGIN at the same path as the host (G4).
// Volume IDs appear only as digests, which keeps paths short and free of odd characters.
package layout

import (
	"path/filepath"

	"github.com/berth-project/berth/internal/model"
)

// SocketName is the name of a plugin's socket in its directory.
const SocketName = "csi.sock"

// Root is the node's directory. It is absolute and holds no symbolic link.
type Root model.HostPath

// Join returns a path beneath a directory.
func Join(dir model.HostPath, parts ...string) model.HostPath {
	return model.HostPath(filepath.Join(append([]string{string(dir)}, parts...)...))
}

func (r Root) join(parts ...string) model.HostPath { return Join(model.HostPath(r), parts...) }

// Journal is the journal's file.
func (r Root) Journal() model.HostPath { return r.join("journal.db") }

// Trace is the file of recent CSI calls.
func (r Root) Trace() model.HostPath { return r.join("trace.jsonl") }

// Traces are patterns, relative to the root, of what only a node with a journal makes.
func Traces() []string {
	return []string{"alloc/*", "run/*", "csi/*/stage/*", "csi/*/publish/*", "lease/*"}
}

// Lease holds what the agent shares with the lease's watchdog.
func (r Root) Lease() model.HostPath { return r.join("lease") }

// Allocs holds a directory for each allocation.
func (r Root) Allocs() model.HostPath { return r.join("alloc") }

// Alloc holds all that the allocation's tasks write outside volumes.
func (r Root) Alloc(id model.AllocID) model.HostPath { return r.join("alloc", string(id)) }

// Shared is ${NOMAD_ALLOC_DIR}.
func (r Root) Shared(id model.AllocID) model.HostPath { return Join(r.Alloc(id), "alloc") }

// Logs holds the output of the allocation's tasks.
func (r Root) Logs(id model.AllocID) model.HostPath { return Join(r.Shared(id), "logs") }

// Task is a task's own directory.
func (r Root) Task(id model.AllocID, task string) model.HostPath { return Join(r.Alloc(id), task) }

// Run holds what exists only until the allocation is released.
func (r Root) Run(id model.AllocID) model.HostPath { return r.join("run", string(id)) }

// Namespace is the file that holds the allocation's network namespace.
func (r Root) Namespace(id model.AllocID) model.HostPath { return Join(r.Run(id), ".netns") }

// CNI is for the CNI plugins' own records.
func (r Root) CNI() model.HostPath { return r.join("cni") }

// Driver is the driver's directory for a task.
func (r Root) Driver(id model.AllocID, task string) model.HostPath {
	return Join(r.Run(id), task, "driver")
}

// SubPaths holds the binds of the sub-paths that a task has of host volumes.
func (r Root) SubPaths(id model.AllocID, task string) model.HostPath {
	return Join(r.Run(id), task, "sub")
}

// Downloads is where a task's artifacts are checked and unpacked.
func (r Root) Downloads(id model.AllocID, task string) model.HostPath {
	return Join(r.Run(id), task, "downloads")
}

// SocketDir is where a plugin task makes its socket.
func (r Root) SocketDir(id model.AllocID, task string) model.HostPath {
	return Join(r.Run(id), task, "csi")
}

// Plugins is the shared mount that holds a directory for each plugin.
func (r Root) Plugins() model.HostPath { return r.join("csi") }

// Plugin holds every path that is sent to the plugin.
func (r Root) Plugin(id model.PluginID) model.HostPath { return r.join("csi", string(id)) }

// PluginData is ${BERTH_PLUGIN_DIR}. Berth never removes it.
func (r Root) PluginData(id model.PluginID) model.HostPath { return Join(r.Plugin(id), "data") }

// Stages holds the plugin's staging directories.
func (r Root) Stages(id model.PluginID) model.HostPath { return Join(r.Plugin(id), "stage") }

// Publications holds the parents of the plugin's targets.
func (r Root) Publications(id model.PluginID) model.HostPath { return Join(r.Plugin(id), "publish") }

// Staging is the one staging directory of the storage.
func (r Root) Staging(h model.Handle) model.HostPath {
	return Join(r.Stages(h.Plugin), model.Digest(string(h.External)))
}

// Target is where the storage is published for an allocation.
func (r Root) Target(h model.Handle, id model.AllocID) model.HostPath {
	return Join(r.Publications(h.Plugin), id.Short()+"-"+model.Digest(string(h.External), string(id)), "mount")
}
