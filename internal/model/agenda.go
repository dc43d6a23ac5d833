package model

import (
	"iter"
	"time"

	"github.com/tidwall/btree"
)

// vagueTurns is how many records a transaction decides about that are due only because they
// read everything. Those are the costly ones, and must not hold up the rest.
const vagueTurns = 16

// clockStep is by how much the wall clock must have been set for the alarms to be worked out anew.
const clockStep = time.Second

// Agenda spares a loop from deciding about every record of a kind at every change. It remembers
// what each decision read and when it wants to be made again, so the work follows what has
// changed. It is never stored. With the zero value, every record is due.
type Agenda[R Record] struct {
	entries map[string]*entry
	readers Readers[*entry]
	// due and vague are queues. An entry counts in the one that its turn names.
	due, vague []*entry
	alarms     *btree.BTreeG[*entry]
	// epoch is a moment since which the wall clock has not been set.
	epoch time.Time
}

type entry struct {
	path   string
	reader *Reader[*entry]
	turn   turn
	// lined is set while the vague queue has it, whether or not it counts there.
	lined bool
	wake  time.Time
}

type turn int

const (
	notDue turn = iota
	vaguelyDue
	due
)

// Notice must be told of every change of the state between two calls of [Agenda.Work].
func (a *Agenda[R]) Notice(t Touch) {
	if a.entries == nil {
		return
	}
	for _, r := range t.Records {
		if _, ours := r.(R); ours {
			a.enter(r.Path())
		}
	}
	a.readers.Concerned(t, func(e *entry, direct bool) {
		if direct {
			a.enqueue(e)
		} else if e.turn == notDue {
			if e.turn = vaguelyDue; !e.lined {
				e.lined, a.vague = true, append(a.vague, e)
			}
		}
	})
}

// Work decides about the records that are due, until the draft is full, and says when more will
// be. Only the first call reads all. A decision may depend on the draft, and on the time if it
// returns when that will matter. Whether or not the draft is committed, nothing is missed.
func (a *Agenda[R]) Work(draft *Draft, all iter.Seq[R], now time.Time, decide func(R) (wake time.Time)) (wake time.Time) {
	if a.entries == nil {
		a.begin(all, now)
	}
	a.Notice(draft.Touch())
	a.ring(now)
	var again []*entry
	decided := false
	for e := range a.turns(draft) {
		if decided = true; !a.settle(draft, e, now, decide) {
			again = append(again, e)
		}
	}
	// However much else keeps coming, the vague ones move on.
	if draft.Full() {
		if e := a.nextVague(); e != nil {
			a.enqueue(e)
		}
	}
	for _, e := range again {
		a.enqueue(e)
	}
	if decided {
		// What was read of the draft's own writes may never be stored.
		a.Notice(draft.Touch())
	}
	if len(a.vague) > 0 && draft.Empty() {
		return now
	}
	if e, ok := a.alarms.Min(); ok {
		return e.wake
	}
	return wake
}

func (a *Agenda[R]) begin(all iter.Seq[R], now time.Time) {
	a.entries, a.epoch = map[string]*entry{}, now
	a.alarms = btree.NewBTreeGOptions(func(x, y *entry) bool {
		return x.wake.Before(y.wake) || x.wake.Equal(y.wake) && x.reader.order < y.reader.order
	}, btree.Options{NoLocks: true})
	for r := range all {
		a.enter(r.Path())
	}
}

// ring makes those due whose time has come. The alarms go by the monotonic clock, but most
// stand for a stored time, so all ring once the wall clock has been set.
func (a *Agenda[R]) ring(now time.Time) {
	set := (now.Round(0).Sub(a.epoch) - now.Sub(a.epoch)).Abs() > clockStep
	if set {
		a.epoch = now
	}
	for e, ok := a.alarms.Min(); ok && (set || !now.Before(e.wake)); e, ok = a.alarms.Min() {
		a.setAlarm(e, time.Time{})
		a.enqueue(e)
	}
}

// turns takes the entries out of the queues, for as long as the draft has room.
func (a *Agenda[R]) turns(draft *Draft) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for left := vagueTurns; !draft.Full(); {
			var e *entry
			if len(a.due) > 0 {
				e, a.due = a.due[0], a.due[1:]
			} else if left > 0 {
				e, left = a.nextVague(), left-1
			}
			if e == nil {
				return
			}
			if e.turn = notDue; !yield(e) {
				return
			}
		}
	}
}

// nextVague takes the first entry that counts out of the vague queue, or returns nil.
func (a *Agenda[R]) nextVague() (e *entry) {
	for len(a.vague) > 0 {
		e, a.vague = a.vague[0], a.vague[1:]
		if e.lined = false; e.turn == vaguelyDue {
			return e
		}
	}
	return nil
}

// settle decides about one record, and reports whether that is sure to have left nothing to do.
func (a *Agenda[R]) settle(draft *Draft, e *entry, now time.Time, decide func(R) time.Time) bool {
	r, exists := draft.At(e.path).(R)
	if !exists {
		a.readers.Set(e.reader, nil)
		a.setAlarm(e, time.Time{})
		delete(a.entries, e.path)
		return true
	}
	reads, writes := new(Reads), len(draft.written)
	draft.reads = reads
	wake := decide(r)
	draft.reads = nil
	if !wake.IsZero() {
		// All alarms go by the clock of now, or a step of the wall clock would upset their order.
		wake = now.Add(wake.Sub(now))
	}
	a.setAlarm(e, wake)
	if len(draft.written) > writes || draft.Full() {
		return false
	}
	a.readers.Set(e.reader, reads.end())
	return true
}

func (a *Agenda[R]) enter(path string) {
	e := a.entries[path]
	if e == nil {
		e = &entry{path: path}
		e.reader, a.entries[path] = a.readers.Add(e), e
	}
	a.enqueue(e)
}

func (a *Agenda[R]) enqueue(e *entry) {
	if e.turn != due {
		e.turn, a.due = due, append(a.due, e)
	}
}

func (a *Agenda[R]) setAlarm(e *entry, wake time.Time) {
	if !e.wake.IsZero() {
		a.alarms.Delete(e)
	}
	if e.wake = wake; !wake.IsZero() {
		a.alarms.Set(e)
	}
}
