package model

import (
	"iter"
	"time"
)

// Doubt outlives an attachment of which an attach may still land. It is what lets the
// audit tell a late attachment of ours from a stranger's.
type Doubt struct {
	Revision
	Attachment Attachment
	// Since is when the audit first saw the record.
	Since time.Time `json:",omitzero"`
}

// Path implements [Record].
func (d *Doubt) Path() string {
	return "doubt/" + d.Attachment.Handle.path() + "/" + string(d.Attachment.Node)
}

// Doubts lists all doubts.
func (s State) Doubts() iter.Seq[*Doubt] { return list[*Doubt](s, "doubt") }

// HandleDoubts lists the doubts about the storage.
func (s State) HandleDoubts(h Handle) iter.Seq[*Doubt] { return list[*Doubt](s, "doubt/"+h.path()) }

// Strangers are the machines, by the plugin's IDs, to which something other than Berth
// has attached the storage.
type Strangers struct {
	Revision
	Handle   Handle
	CSINodes []string
}

// Path implements [Record].
func (s *Strangers) Path() string { return "strangers/" + s.Handle.path() }

// Strangers returns what the last audit found on the storage. It is never nil.
func (s State) Strangers(h Handle) *Strangers {
	none := Strangers{Handle: h}
	return orElse(get[*Strangers](s, none.Path()), none)
}

// AllStrangers lists the storage that has strangers.
func (s State) AllStrangers() iter.Seq[*Strangers] { return list[*Strangers](s, "strangers") }

// HealthCall is how a controller tells of its volumes' health.
type HealthCall string

// The calls. Those for a condition are from before CSI 1.13.
const (
	GetHealth     HealthCall = "get-health"
	ListHealth    HealthCall = "list-health"
	GetCondition  HealthCall = "get-condition"
	ListCondition HealthCall = "list-condition"
)

// Ailment is what a controller last said was wrong with attached storage.
type Ailment struct {
	Revision
	Handle     Handle
	PluginSaid string
}

// Path implements [Record].
func (a *Ailment) Path() string { return "ailment/" + a.Handle.path() }

// Ailment returns the storage's ailment. It is never nil.
func (s State) Ailment(h Handle) *Ailment {
	none := Ailment{Handle: h}
	return orElse(get[*Ailment](s, none.Path()), none)
}

// Ailments lists the storage that has one.
func (s State) Ailments() iter.Seq[*Ailment] { return list[*Ailment](s, "ailment") }
