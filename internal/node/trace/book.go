// Package trace keeps a node's recent CSI calls, by volume. It is an aid and no record of
// intent: nothing waits for its file, and losing that loses only the history.
package trace

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// The bounds. Periodic calls have room of their own, so they never push out the others.
const (
	callsPerVolume    = 100
	periodicPerVolume = 10
	bytesPerVolume    = 128 << 10
	bytesInAll        = 4 << 20
	// likeCalls is how many retries in a row are kept. The last then stands for all further ones.
	likeCalls = 5
	// overhead is about what an entry takes besides its texts.
	overhead = 300
)

// entry is a call with the volume that it was about. It is also a line of the file.
type entry struct {
	About model.Traced
	Call  model.Exchange
}

func (e *entry) size() int {
	return overhead + len(e.Call.Request) + len(e.Call.Reply) + len(e.Call.Error) + len(e.About.Volume.ID) + len(e.About.Handle.External)
}

// repeats reports whether the entry tells nothing that the earlier one did not.
func (e *entry) repeats(earlier *entry) bool {
	a, b := &e.Call, &earlier.Call
	return a.Method == b.Method && a.Code == b.Code && bytes.Equal(a.Request, b.Request) &&
		(!a.Periodic || a.Error == b.Error) && // The words of a retry often hold a time or an ID.
		(a.Method == "NodeGetVolumeStats" || bytes.Equal(a.Reply, b.Reply))
}

// chapter is the calls of one volume, oldest first.
type chapter struct {
	calls, periodic []entry
	size            int
	// turn is the book's when the last call was added.
	turn int
}

// add reports whether the entry is worth a line in the file.
func (c *chapter) add(e entry) (news bool) {
	if e.Call.Periodic {
		c.periodic, news = addPeriodic(c.periodic, e)
	} else {
		c.calls, news = addCall(c.calls, e), true
	}
	c.calls = slices.Delete(c.calls, 0, max(len(c.calls)-callsPerVolume, 0))
	c.periodic = slices.Delete(c.periodic, 0, max(len(c.periodic)-periodicPerVolume, 0))
	for c.size = sizeOf(c.calls) + sizeOf(c.periodic); c.size > bytesPerVolume && len(c.calls) > 1; {
		c.size -= c.calls[0].size()
		c.calls = slices.Delete(c.calls, 0, 1)
	}
	return news
}

func sizeOf(entries []entry) (size int) {
	for i := range entries {
		size += entries[i].size()
	}
	return size
}

// addCall takes the end of a call in place of its beginning.
func addCall(calls []entry, e entry) []entry {
	calls = slices.DeleteFunc(calls, func(begun entry) bool {
		return begun.Call.Code == model.InFlight && begun.Call.Method == e.Call.Method && begun.Call.At.Equal(e.Call.At)
	})
	last := len(calls) - 1
	if len(calls) >= likeCalls && !slices.ContainsFunc(calls[len(calls)-likeCalls:], func(old entry) bool { return !e.repeats(&old) }) {
		e.Call.Repeats += calls[last].Call.Repeats + 1
		calls = calls[:last]
	}
	return append(calls, e)
}

func addPeriodic(calls []entry, e entry) (_ []entry, news bool) {
	for i, old := range slices.Backward(calls) {
		if e.repeats(&old) {
			e.Call.Repeats += old.Call.Repeats + 1
			return append(slices.Delete(calls, i, i+1), e), false
		} else if old.Call.Method == e.Call.Method {
			break
		}
	}
	return append(calls, e), true
}

// book is all that a node keeps.
type book struct {
	chapters map[model.Traced]*chapter
	size     int
	// turn counts the calls that were added.
	turn int
}

func (b *book) add(e entry) (news bool) {
	title := e.About
	if title.Volume.ID != "" {
		title.Handle = model.Handle{}
	}
	c := cmp.Or(b.chapters[title], new(chapter))
	b.size -= c.size
	news = c.add(e)
	b.turn++
	b.chapters[title], b.size, c.turn = c, b.size+c.size, b.turn
	if b.size > bytesInAll {
		b.shed()
	}
	return news
}

// shed forgets the volumes that have been quiet for longest. It frees a tenth, and so is rare.
func (b *book) shed() {
	for _, title := range b.titles() {
		if b.size <= bytesInAll/10*9 {
			return
		}
		b.size -= b.chapters[title].size
		delete(b.chapters, title)
	}
}

func (b *book) titles() []model.Traced {
	return slices.SortedFunc(maps.Keys(b.chapters), func(x, y model.Traced) int { return b.chapters[x].turn - b.chapters[y].turn })
}

// entries returns what makes the same book again.
func (b *book) entries() (all []entry) {
	for _, title := range b.titles() {
		all = append(append(all, b.chapters[title].calls...), b.chapters[title].periodic...)
	}
	return all
}

// interrupt closes the calls that an earlier agent began.
func (b *book) interrupt() {
	for _, c := range b.chapters {
		for i := range c.calls {
			if call := &c.calls[i].Call; call.Code == model.InFlight {
				call.Code = model.Interrupted
			}
		}
	}
}

func (b *book) find(about model.Traced, now time.Time) (calls []model.Exchange) {
	for _, c := range b.chapters {
		for _, lane := range [][]entry{c.calls, c.periodic} {
			for i := range lane {
				if call := lane[i].Call; lane[i].About.Meets(about) {
					if call.Code == model.InFlight {
						call.Duration = now.Sub(call.At)
					}
					calls = append(calls, call)
				}
			}
		}
	}
	slices.SortStableFunc(calls, func(x, y model.Exchange) int { return x.At.Compare(y.At) })
	return calls
}
