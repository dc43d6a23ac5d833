package model

import (
	"iter"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// State is every record at one moment. It never changes: [State.With] and
// [State.Without] return a new one that shares most of its memory. Lookups return
// nil for what is absent, and listings are in the order of their keys.
type State struct {
	// Index is the store's revision at that moment.
	Index int64
	tree  *iradix.Tree[Record]
}

// NewState returns a state that holds the records.
func NewState(records ...Record) State {
	s := State{tree: iradix.New[Record]()}
	for _, r := range records {
		s = s.With(r)
	}
	return s
}

// With returns a state in which the record replaces any at its path.
func (s State) With(r Record) State {
	path, indexes, txn := r.Path(), r.indexes(), s.tree.Txn()
	if old, replaced := txn.Insert([]byte(path), r); replaced {
		for _, index := range old.indexes() {
			if !slices.Contains(indexes, index) {
				txn.Delete([]byte(index + "/" + path))
			}
		}
	}
	for _, index := range indexes {
		txn.Insert([]byte(index+"/"+path), r)
	}
	return State{Index: s.Index, tree: txn.Commit()}
}

// Without returns a state that has no record at the path.
func (s State) Without(path string) State {
	old := s.At(path)
	if old == nil {
		return s
	}
	txn := s.tree.Txn()
	txn.Delete([]byte(path))
	for _, index := range old.indexes() {
		txn.Delete([]byte(index + "/" + path))
	}
	return State{Index: s.Index, tree: txn.Commit()}
}

// At returns the record at the path.
func (s State) At(path string) Record {
	r, _ := s.tree.Get([]byte(path))
	return r
}

// get returns the stored record that has the same path as like.
func get[R Record](s State, like R) R {
	r, _ := s.At(like.Path()).(R)
	return r
}

func list[R Record](s State, prefix string) iter.Seq[R] {
	return func(yield func(R) bool) {
		s.tree.Root().WalkPrefix([]byte(prefix+"/"), func(_ []byte, r Record) bool {
			typed, ok := r.(R)
			return ok && !yield(typed)
		})
	}
}

// Job returns a job, even a purged one.
func (s State) Job(key JobKey) *Job { return get(s, &Job{Key: key}) }

// Jobs lists all jobs, even purged ones.
func (s State) Jobs() iter.Seq[*Job] { return list[*Job](s, "job") }

// Spec returns one version of a job.
func (s State) Spec(key JobKey, version uint64) *JobSpec {
	return get(s, &JobSpec{Key: key, Version: version})
}

// Specs lists the versions of a job, oldest first.
func (s State) Specs(key JobKey) iter.Seq[*JobSpec] { return list[*JobSpec](s, "spec/"+key.path()) }

// Eval returns an evaluation.
func (s State) Eval(id EvalID) *Evaluation { return get(s, &Evaluation{ID: id}) }

// Evals lists all evaluations.
func (s State) Evals() iter.Seq[*Evaluation] { return list[*Evaluation](s, "eval") }

// JobEvals lists a job's evaluations.
func (s State) JobEvals(key JobKey) iter.Seq[*Evaluation] {
	return list[*Evaluation](s, "job-evals/"+key.path())
}

// Alloc returns an allocation.
func (s State) Alloc(id AllocID) *Alloc { return get(s, &Alloc{ID: id}) }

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
	pending := &AllocStatus{ID: id, Phase: Pending}
	if status := get(s, pending); status != nil {
		return status
	}
	return pending
}

// Node returns a node.
func (s State) Node(id NodeID) *Node { return get(s, &Node{ID: id}) }

// Nodes lists all nodes.
func (s State) Nodes() iter.Seq[*Node] { return list[*Node](s, "node") }

// Volume returns a volume's record, even one that fails [Volume.Exists].
func (s State) Volume(key VolumeKey) *Volume { return get(s, &Volume{Key: key}) }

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

// Guard returns the storage's guard. It is never nil: a missing one is new and empty.
func (s State) Guard(h Handle) *Guard {
	fresh := &Guard{Handle: h}
	if guard := get(s, fresh); guard != nil {
		return guard
	}
	return fresh
}

// Attachment returns the storage's attachment on a node.
func (s State) Attachment(h Handle, node NodeID) *Attachment {
	return get(s, &Attachment{Handle: h, Node: node})
}

// Attachments lists all attachments.
func (s State) Attachments() iter.Seq[*Attachment] { return list[*Attachment](s, "attachment") }

// HandleAttachments lists the storage's attachments.
func (s State) HandleAttachments(h Handle) iter.Seq[*Attachment] {
	return list[*Attachment](s, "attachment/"+h.path())
}

// NodeAttachments lists a node's attachments.
func (s State) NodeAttachments(id NodeID) iter.Seq[*Attachment] {
	return list[*Attachment](s, "node-attachments/"+string(id))
}
