package model

import (
	"iter"
	"time"

	"github.com/tidwall/btree"
)

// vagueTurns is how many records a transaction decides about that are due only because they
// read everything. Those are the costly ones, and must not hold up the rest.
const vagueTurns = 16

// Agenda spares a loop from deciding about every record of a kind at every change. It remembers
// what each decision read and when it wants to be made again, so the work follows what has
// changed. It is never stored. With the zero value, every record is due.
type Agenda[R Record] struct {
	entries map[string]*entry
	readers Readers[*entry]
	// due and vague are queues. An entry counts in the one that its turn names.
	due, vague []*entry
	alarms     *btree.BTreeG[*entry]
}

type entry struct {
	path   string
	reader *Reader[*entry]
	turn   turn
	wake   time.Time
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
			e.turn, a.vague = vaguelyDue, append(a.vague, e)
		}
	})
}

// Work decides about the records that are due, until the draft is full, and says when more will
// be. Only the first call reads all. A decision may depend on the draft, and on the time if it
// returns when that will matter. Whether or not the draft is committed, nothing is missed.
func (a *Agenda[R]) Work(draft *Draft, all iter.Seq[R], now time.Time, decide func(R) (wake time.Time)) (wake time.Time) {
	if a.entries == nil {
		a.begin(all)
	}
	a.Notice(draft.Touch())
	for e, ok := a.alarms.Min(); ok && !now.Before(e.wake); e, ok = a.alarms.Min() {
		a.setAlarm(e, time.Time{})
		a.enqueue(e)
	}
	var again []*entry
	decided := false
	for e := range a.turns(draft) {
		if decided = true; !a.settle(draft, e, now, decide) {
			again = append(again, e)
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

func (a *Agenda[R]) begin(all iter.Seq[R]) {
	a.entries = map[string]*entry{}
	a.alarms = btree.NewBTreeGOptions(func(x, y *entry) bool {
		return x.wake.Before(y.wake) || x.wake.Equal(y.wake) && x.reader.order < y.reader.order
	}, btree.Options{NoLocks: true})
	for r := range all {
		a.enter(r.Path())
	}
}

// turns takes the entries out of the queues, for as long as the draft has room.
func (a *Agenda[R]) turns(draft *Draft) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for left := vagueTurns; !draft.Full(); {
			var e *entry
			switch {
			case len(a.due) > 0:
				e, a.due = a.due[0], a.due[1:]
			case len(a.vague) == 0 || left == 0:
				return
			default:
				if e, a.vague = a.vague[0], a.vague[1:]; e.turn != vaguelyDue {
					continue
				}
				left--
			}
			if e.turn = notDue; !yield(e) {
				return
			}
		}
	}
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
