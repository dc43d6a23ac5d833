package model

import (
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"
)

// treeDegree is small, since each write copies the nodes on its way.
const treeDegree = 8

// State is every record at one moment. It never changes: [State.With] and
// [State.Without] return a new one that shares most of its memory. Lookups return
// nil for what is absent, and listings are in the order of their keys.
type State struct {
	// Index is the store's revision at that moment.
	Index int64
	// tree has each record under its path, and again under each of its indexes.
	tree *btree.Map[string, Record]
	// reads is set while the lookups are traced.
	reads *Reads
}

// NewState returns a state that holds the records.
func NewState(records ...Record) State {
	s := State{tree: btree.NewMap[string, Record](treeDegree)}
	for _, r := range records {
		s = s.With(r)
	}
	return s
}

// With returns a state in which the record replaces any at its path.
func (s State) With(r Record) State {
	path, indexes := r.Path(), r.indexes()
	s.tree = s.fork()
	if old, replaced := s.tree.Set(path, r); replaced {
		for _, index := range old.indexes() {
			if !slices.Contains(indexes, index) {
				s.tree.Delete(index + "/" + path)
			}
		}
	}
	for _, index := range indexes {
		s.tree.Set(index+"/"+path, r)
	}
	return s
}

// Without returns a state that has no record at the path.
func (s State) Without(path string) State {
	old := s.At(path)
	if old == nil {
		return s
	}
	s.tree = s.fork()
	s.tree.Delete(path)
	for _, index := range old.indexes() {
		s.tree.Delete(index + "/" + path)
	}
	return s
}

// fork returns a tree to change. Copy writes to its receiver, which others may be reading, and so gets a stand-in.
func (s State) fork() *btree.Map[string, Record] { return new(*s.tree).Copy() }

// At returns the record at the path.
func (s State) At(path string) Record {
	s.reads.note(path)
	r, _ := s.tree.Get(path)
	return r
}

// get returns the record at the path, or nil. It takes no record to ask for the path, which would put that on the heap.
func get[R Record](s State, path string) R {
	r, _ := s.At(path).(R)
	return r
}

// orElse returns the stored record or, if there is none, a new one.
func orElse[T any](stored *T, blank T) *T {
	if stored == nil {
		return new(blank)
	}
	return stored
}

func list[R Record](s State, prefix string) iter.Seq[R] {
	return func(yield func(R) bool) {
		s.reads.note(prefix)
		s.walk(prefix+"/", func(r Record) bool {
			typed, ok := r.(R)
			return !ok || yield(typed)
		})
	}
}

func (s State) walk(prefix string, more func(Record) bool) {
	s.tree.Ascend(prefix, func(key string, r Record) bool { return strings.HasPrefix(key, prefix) && more(r) })
}

// Job returns a job, even a purged one.
func (s State) Job(key JobKey) *Job { return get[*Job](s, (&Job{Key: key}).Path()) }

// Jobs lists all jobs, even purged ones.
func (s State) Jobs() iter.Seq[*Job] { return list[*Job](s, "job") }

// Spec returns one version of a job.
func (s State) Spec(key JobKey, version uint64) *JobSpec {
	return get[*JobSpec](s, (&JobSpec{Key: key, Version: version}).Path())
}

// Specs lists the versions of a job, oldest first.
func (s State) Specs(key JobKey) iter.Seq[*JobSpec] { return list[*JobSpec](s, "spec/"+key.path()) }

// PeriodicSpecs lists the versions that have a schedule, current or not.
func (s State) PeriodicSpecs() iter.Seq[*JobSpec] { return list[*JobSpec](s, "periodic-specs") }

// Eval returns an evaluation.
func (s State) Eval(id EvalID) *Evaluation { return get[*Evaluation](s, (&Evaluation{ID: id}).Path()) }

// Evals lists all evaluations.
func (s State) Evals() iter.Seq[*Evaluation] { return list[*Evaluation](s, "eval") }

// JobEvals lists a job's evaluations.
func (s State) JobEvals(key JobKey) iter.Seq[*Evaluation] {
	return list[*Evaluation](s, "job-evals/"+key.path())
}

// Alloc returns an allocation.
func (s State) Alloc(id AllocID) *Alloc { return get[*Alloc](s, (&Alloc{ID: id}).Path()) }

// Allocs lists all allocations.
func (s State) Allocs() iter.Seq[*Alloc] { return list[*Alloc](s, "alloc") }

// JobAllocs lists a job's allocations.
func (s State) JobAllocs(key JobKey) iter.Seq[*Alloc] {
	return list[*Alloc](s, "job-allocs/"+key.path())
}

// NodeAllocs lists a node's allocations.
func (s State) NodeAllocs(id NodeID) iter.Seq[*Alloc] {
	return list[*Alloc](s, "node-allocs/"+string(id))
}

// Status returns an allocation's status. It is never nil: an allocation that its
// node has not spoken of is pending.
func (s State) Status(id AllocID) *AllocStatus {
	pending := AllocStatus{ID: id, Phase: Pending}
	return orElse(get[*AllocStatus](s, pending.Path()), pending)
}

// Node returns a node.
func (s State) Node(id NodeID) *Node { return get[*Node](s, (&Node{ID: id}).Path()) }

// Nodes lists all nodes.
func (s State) Nodes() iter.Seq[*Node] { return list[*Node](s, "node") }

// Volume returns a volume's record, even one that fails [Volume.Exists].
func (s State) Volume(key VolumeKey) *Volume { return get[*Volume](s, (&Volume{Key: key}).Path()) }

// Volumes lists all volume records.
func (s State) Volumes() iter.Seq[*Volume] { return list[*Volume](s, "volume") }

// BusyVolumes lists the volumes that have work or a failure, or are not yet as their spec wants them.
func (s State) BusyVolumes() iter.Seq[*Volume] { return list[*Volume](s, "busy-volumes") }

// EphemeralVolumes lists a job's ephemeral volumes.
func (s State) EphemeralVolumes(key JobKey) iter.Seq[*Volume] {
	return list[*Volume](s, "ephemeral-volumes/"+key.path())
}

// AllEphemeralVolumes lists those of all jobs, even of jobs that are gone.
func (s State) AllEphemeralVolumes() iter.Seq[*Volume] { return list[*Volume](s, "ephemeral-volumes") }

// HandleVolumes lists the volumes that point at the storage.
func (s State) HandleVolumes(h Handle) iter.Seq[*Volume] {
	return list[*Volume](s, "handle-volumes/"+h.path())
}

// NamedVolumes lists the volumes that have the name at the plugin.
func (s State) NamedVolumes(plugin PluginID, name string) iter.Seq[*Volume] {
	return list[*Volume](s, "named-volumes/"+join(string(plugin), name))
}

// Guard returns the storage's guard. It is never nil: a missing one is new and empty.
func (s State) Guard(h Handle) *Guard {
	fresh := Guard{Handle: h}
	return orElse(get[*Guard](s, fresh.Path()), fresh)
}

// Attachment returns the storage's attachment on a node.
func (s State) Attachment(h Handle, node NodeID) *Attachment {
	return get[*Attachment](s, (&Attachment{Handle: h, Node: node}).Path())
}

// Attachments lists all attachments.
func (s State) Attachments() iter.Seq[*Attachment] { return list[*Attachment](s, "attachment") }

// BusyAttachments lists those that are owed a call to a controller.
func (s State) BusyAttachments() iter.Seq[*Attachment] {
	return list[*Attachment](s, "busy-attachments")
}

// HandleAttachments lists the storage's attachments.
func (s State) HandleAttachments(h Handle) iter.Seq[*Attachment] {
	return list[*Attachment](s, "attachment/"+h.path())
}

// NodeAttachments lists a node's attachments.
func (s State) NodeAttachments(id NodeID) iter.Seq[*Attachment] {
	return list[*Attachment](s, "node-attachments/"+string(id))
}
