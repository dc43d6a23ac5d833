package model

import (
	"fmt"
	"strconv"
	"strings"
)

// Revision is when the store first and last wrote a record. It is zero for a new one.
type Revision struct {
	CreateIndex int64 `json:"-"`
	ModifyIndex int64 `json:"-"`
}

// Rev gives access to the revision of whichever record embeds it.
func (r *Revision) Rev() *Revision { return r }

// Record is anything that the store keeps. A record in a [State] is shared and
// must not be changed: copy it, change the copy, and put that.
type Record interface {
	Rev() *Revision
	// Path is the record's key in the store. Its first segment names the kind.
	Path() string
	// indexes are further keys under which the record can be found.
	indexes() []string
}

// NewRecord returns an empty record of the kind that lives at the path.
func NewRecord(path string) (Record, error) {
	kind, _, _ := strings.Cut(path, "/")
	switch kind {
	case "job":
		return new(Job), nil
	case "spec":
		return new(JobSpec), nil
	case "annals":
		return new(Annals), nil
	case "eval":
		return new(Evaluation), nil
	case "deployment":
		return new(Deployment), nil
	case "alloc":
		return new(Alloc), nil
	case "status":
		return new(AllocStatus), nil
	case "node":
		return new(Node), nil
	case "order":
		return new(NodeOrder), nil
	case "volume":
		return new(Volume), nil
	case "snapshot":
		return new(Snapshot), nil
	case "launches":
		return new(Launches), nil
	case "namespace":
		return new(Namespace), nil
	case "pool":
		return new(NodePool), nil
	case "sweep":
		return new(Sweep), nil
	case "variable":
		return new(Variable), nil
	case "runs":
		return new(Runs), nil
	case "guard":
		return new(Guard), nil
	case "attachment":
		return new(Attachment), nil
	case "absence":
		return new(Absence), nil
	case "recovery":
		return new(Recovery), nil
	case "ailment":
		return new(Ailment), nil
	case "fill":
		return new(Fill), nil
	case "doubt":
		return new(Doubt), nil
	case "strangers":
		return new(Strangers), nil
	case "authority":
		return new(Authority), nil
	case "identity":
		return new(Identity), nil
	default:
		return newAccessRecord(kind)
	}
}

func newAccessRecord(kind string) (Record, error) {
	switch kind {
	case "access":
		return new(Access), nil
	case "policy":
		return new(Policy), nil
	case "token":
		return new(Token), nil
	default:
		return nil, fmt.Errorf("unknown kind of record %q", kind)
	}
}

// Path implements [Record].
func (j *Job) Path() string { return "job/" + j.Key.path() }

// Path implements [Record]. The padding makes versions sort by number.
func (s *JobSpec) Path() string { return "spec/" + s.Key.path() + "/" + padded(s.Version) }

func padded(version uint64) string {
	const zeros = "0000000000"
	digits := strconv.FormatUint(version, 10)
	return zeros[min(len(digits), len(zeros)):] + digits
}

// Path implements [Record].
func (e *Evaluation) Path() string { return "eval/" + string(e.ID) }

// Path implements [Record].
func (a *Alloc) Path() string { return "alloc/" + string(a.ID) }

// Path implements [Record].
func (s *AllocStatus) Path() string { return "status/" + string(s.ID) }

// Path implements [Record].
func (n *Node) Path() string { return "node/" + string(n.ID) }

// Path implements [Record].
func (v *Volume) Path() string { return "volume/" + v.Key.path() }

// Path implements [Record].
func (g *Guard) Path() string { return "guard/" + g.Handle.path() }

// Path implements [Record].
func (a *Attachment) Path() string { return "attachment/" + a.Handle.path() + "/" + string(a.Node) }

func (*Revision) indexes() []string { return nil }

func (e *Evaluation) indexes() []string {
	return append(e.blockedIndexes(), "job-evals/"+e.Job.path())
}

func (a *Alloc) indexes() []string {
	keys := []string{"job-allocs/" + a.Job.path(), "node-allocs/" + string(a.Node)}
	for _, claim := range a.Claims {
		keys = append(keys, "handle-allocs/"+claim.Handle.path())
	}
	return keys
}

func (s *JobSpec) indexes() []string {
	var keys []string
	for _, plugin := range s.Plugins() {
		keys = append(keys, "plugin-specs/"+join(string(plugin.ID)))
	}
	if s.Periodic != nil {
		keys = append(keys, "periodic-specs")
	}
	return keys
}

func (n *Node) indexes() []string {
	var keys []string
	for i := range n.Plugins {
		instance := &n.Plugins[i]
		keys = append(keys, "plugin-nodes/"+join(string(instance.ID)))
		if instance.Type.Serves(ControllerPlugin) {
			keys = append(keys, "controller-nodes/"+join(string(instance.ID)))
		}
		if says := instance.fencing(); says != "" {
			keys = append(keys, fencingIndex(instance.ID, says))
		}
		if instance.Info.CSINode != "" {
			keys = append(keys, csiNodeIndex(instance))
		}
	}
	return keys
}

func (v *Volume) indexes() []string {
	keys := []string{"named-volumes/" + join(string(v.Spec.Plugin), v.Spec.Name)}
	if v.Storage != nil {
		keys = append(keys, "handle-volumes/"+v.Handle().path())
	}
	if v.Work != nil || v.Failure != nil || v.Growing() || v.Modifying() {
		keys = append(keys, "busy-volumes")
	}
	if v.Storage != nil && v.Spec.Schedule.Cron != "" {
		keys = append(keys, "scheduled-volumes")
	}
	if v.Origin != nil && v.Origin.Ephemeral {
		keys = append(keys, "ephemeral-volumes/"+v.Origin.Job.path())
	}
	return keys
}

func (a *Attachment) indexes() []string {
	keys := []string{"node-attachments/" + string(a.Node)}
	if a.Phase == Attaching || a.Phase == Detaching {
		keys = append(keys, "busy-attachments")
	}
	return keys
}
