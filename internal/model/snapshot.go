package model

import (
	"iter"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/problem"
)

// The steps of snapshots, and of the listings that users ask for.
const (
	StepSnapshot       Step = "snapshot"
	StepDeleteSnapshot Step = "delete snapshot"
	StepListSnapshots  Step = "list snapshots"
	StepListVolumes    Step = "list volumes"
)

// SnapshotKey identifies a snapshot. A plugin takes one name for one snapshot (CSI, CreateSnapshot).
type SnapshotKey struct {
	Plugin PluginID
	Name   string
}

func (k SnapshotKey) path() string { return join(string(k.Plugin), k.Name) }

// Snapshot is one cut of one volume, or of a group. The record exists before the first call,
// holds all that a delete needs, and outlives its volumes.
type Snapshot struct {
	Revision
	Key       SnapshotKey
	Namespace string
	// Life tells the record from earlier ones of its name.
	Life  string
	Asked time.Time
	// Members are in the order of their sources. There are several only in a group.
	Members    []Member
	Group      bool              `json:",omitempty"`
	GroupID    string            `json:",omitempty"`
	Parameters map[string]string `json:",omitempty"`
	// Secrets were the volumes', and Given came with the request.
	Secrets Secrets `json:",omitempty"`
	Given   Secrets `json:",omitempty"`
	// SecretsFrom are the volumes' variables, whose items count over Secrets for as long as they exist.
	SecretsFrom []string `json:",omitempty"`
	// Places are where the sources are. Bound says that only a controller there knows the snapshot.
	Places []Topology `json:",omitempty"`
	Bound  bool       `json:",omitempty"`
	// Series is set on a snapshot that a schedule made. See [Volume.Series].
	Series string `json:",omitempty"`
	// Foreign is set on a snapshot that Berth did not make. It has a record only to be deleted.
	Foreign bool `json:",omitempty"`

	Ready   bool     `json:",omitempty"`
	Removal *Removal `json:",omitempty"`
	// Failure is why the snapshot will never be ready.
	Failure *problem.Problem `json:",omitempty"`
	Effort  Effort           `json:",omitzero"`
}

// Member is the snapshot of one volume. It has an ID once it is cut.
type Member struct {
	// Volume is the ID that the source had in Berth.
	Volume string `json:",omitempty"`
	Source ExternalID
	ID     string    `json:",omitempty"`
	Bytes  int64     `json:",omitempty"`
	Cut    time.Time `json:",omitzero"`
	// Topologies are where it can be restored, if the plugin limits that.
	Topologies []Topology `json:",omitempty"`
}

// Removal is the durable intent to delete a snapshot.
type Removal struct {
	// ByUser is false for pruning, and for clearing away a failure.
	ByUser  bool    `json:",omitempty"`
	Secrets Secrets `json:",omitempty"`
}

// Effort is how the calls for a snapshot have gone.
type Effort struct {
	// Request changes whenever a user asks again, which repeats a call that was refused.
	Request string `json:",omitempty"`
	// Problem is the last failure, of Failures in a row. Stalled is set once retries have not helped.
	Problem  *problem.Problem `json:",omitempty"`
	Failures int              `json:",omitempty"`
	Stalled  bool             `json:",omitempty"`
	// Uncertain is set once a call may have had an effect that no reply has told of.
	Uncertain bool `json:",omitempty"`
}

// Path implements [Record].
func (s *Snapshot) Path() string { return "snapshot/" + s.Key.path() }

func (s *Snapshot) indexes() []string {
	var keys []string
	if !s.Ready || s.Removal != nil || s.Foreign {
		keys = append(keys, "busy-snapshots")
	}
	if s.Series != "" {
		keys = append(keys, "series-snapshots/"+s.Series)
	}
	for _, m := range s.Members {
		keys = append(keys, "handle-snapshots/"+Handle{Plugin: s.Key.Plugin, External: m.Source}.path())
	}
	return keys
}

// IsCut reports whether the plugin has told the snapshot's IDs.
func (s *Snapshot) IsCut() bool { return s.Members[0].ID != "" }

// Step is the call that the snapshot is owed, or "". Only repeating a create tells the IDs
// that a delete needs, and whether the snapshot has become ready (CSI, CreateSnapshot).
func (s *Snapshot) Step() Step {
	switch {
	case s.Removal != nil && s.IsCut():
		return StepDeleteSnapshot
	case s.Ready || s.Failure != nil:
		return ""
	default:
		return StepSnapshot
	}
}

// Errand says which controllers may be asked about the snapshot.
func (s *Snapshot) Errand() Errand { return Errand{Plugin: s.Key.Plugin, Places: s.Places} }

// Snapshot returns a snapshot.
func (s State) Snapshot(key SnapshotKey) *Snapshot {
	return get[*Snapshot](s, (&Snapshot{Key: key}).Path())
}

// Snapshots lists all snapshots.
func (s State) Snapshots() iter.Seq[*Snapshot] { return list[*Snapshot](s, "snapshot") }

// PluginSnapshots lists a plugin's snapshots.
func (s State) PluginSnapshots(id PluginID) iter.Seq[*Snapshot] {
	return list[*Snapshot](s, "snapshot/"+join(string(id)))
}

// BusySnapshots lists the snapshots that are not ready, are being deleted, or are foreign.
func (s State) BusySnapshots() iter.Seq[*Snapshot] { return list[*Snapshot](s, "busy-snapshots") }

// HandleSnapshots lists the snapshots of the storage.
func (s State) HandleSnapshots(h Handle) iter.Seq[*Snapshot] {
	return list[*Snapshot](s, "handle-snapshots/"+h.path())
}

// SeriesSnapshots lists the snapshots that one schedule made.
func (s State) SeriesSnapshots(series string) iter.Seq[*Snapshot] {
	return list[*Snapshot](s, "series-snapshots/"+series)
}

// FindSnapshot returns the snapshot that a user means by a plugin's ID or, failing that, by a
// name. A group's member also goes by NAME/VOLUME. The member is nil for a group as a whole.
func (s State) FindSnapshot(plugin PluginID, reference string) (found *Snapshot, member *Member) {
	for snap := range s.PluginSnapshots(plugin) {
		for i := range snap.Members {
			switch m := &snap.Members[i]; {
			case reference == m.ID:
				return snap, m
			case reference == snap.GroupID:
				return snap, nil
			case reference == snap.Key.Name && snap.Group:
				found, member = snap, nil
			case reference == snap.Key.Name, found == nil && snap.Group && reference == snap.Key.Name+"/"+m.Volume:
				found, member = snap, m
			}
		}
	}
	return found, member
}

// Restoring returns a volume whose unfinished create reads from the snapshot, or nil.
func (s State) Restoring(snap *Snapshot) *Volume {
	for v := range s.BusyVolumes() {
		if v.Work != nil && v.Spec.Plugin == snap.Key.Plugin && v.Work.Source.Snapshot != "" &&
			slices.ContainsFunc(snap.Members, func(m Member) bool { return m.ID == v.Work.Source.Snapshot }) {
			return v
		}
	}
	return nil
}

// Runs is how far a volume's schedule has come. A run's snapshot is written together with it,
// so no leader can skip or repeat one.
type Runs struct {
	Revision
	Volume VolumeKey
	Series string
	Cron   string
	// Next is the first run that is not accounted for. It is zero when the expression has no more.
	Next time.Time `json:",omitzero"`

	Missed     int              `json:",omitempty"`
	LastMissed time.Time        `json:",omitzero"`
	Failed     int              `json:",omitempty"`
	LastFailed time.Time        `json:",omitzero"`
	Failure    *problem.Problem `json:",omitempty"`
}

// Path implements [Record].
func (r *Runs) Path() string { return "runs/" + r.Volume.path() }

// Runs returns the progress of a volume's schedule.
func (s State) Runs(key VolumeKey) *Runs { return get[*Runs](s, (&Runs{Volume: key}).Path()) }

// AllRuns lists the progress of all schedules.
func (s State) AllRuns() iter.Seq[*Runs] { return list[*Runs](s, "runs") }

// ScheduledVolumes lists the volumes that have storage and a schedule.
func (s State) ScheduledVolumes() iter.Seq[*Volume] { return list[*Volume](s, "scheduled-volumes") }

// Series names the volume's scheduled snapshots. A later volume of the same ID has another,
// so an empty successor never prunes what is left of its predecessor.
func (v *Volume) Series() string {
	return Digest(v.Key.Namespace, v.Key.ID, v.Created.UTC().Format(time.RFC3339Nano))
}

// Fit is what a source asks of the volume that it fills, beyond that volume's spec.
type Fit struct {
	Bytes    int64            `json:",omitempty"`
	Topology *TopologyRequest `json:",omitempty"`
}

// Onto returns the spec as the plugin is to get it.
func (f Fit) Onto(spec VolumeSpec) *VolumeSpec {
	spec.MinBytes = max(spec.MinBytes, f.Bytes)
	if f.Topology != nil {
		spec.Topology = f.Topology
	}
	return &spec
}

// Inquiry narrows a listing that a user has asked for.
type Inquiry struct {
	SnapshotID string  `json:",omitempty"`
	Secrets    Secrets `json:",omitempty"`
}

// FoundSnapshot is a snapshot as its plugin describes it.
type FoundSnapshot struct {
	Member
	GroupID string `json:",omitempty"`
	Ready   bool   `json:",omitempty"`
}

// FoundVolume is storage as its plugin lists it.
type FoundVolume struct {
	External ExternalID
	Bytes    int64             `json:",omitempty"`
	Context  map[string]string `json:",omitempty"`
	Source   Source            `json:",omitzero"`
	CSINodes []string          `json:",omitempty"`
}
