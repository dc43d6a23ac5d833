package rpc

import (
	"slices"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// greeting is a hello, and what the node's version can take. Either side may be the older.
type greeting struct {
	wire.Hello
	// Patches says that an assignment may leave out what the link's last one had.
	Patches bool `json:",omitempty"`
}

// patch says where each entry of an assignment comes from: a position in the link's last
// one, or fresh for the next of those that are sent.
type patch struct {
	Allocs, Attachments []int `json:",omitempty"`
}

const fresh = -1

// shorten leaves out of the assignment what the last one had.
func shorten(last, next wire.Assignment) (wire.Assignment, *patch) {
	p := new(patch)
	next.Allocs, p.Allocs = news(last.Allocs, next.Allocs)
	next.Attachments, p.Attachments = news(last.Attachments, next.Attachments)
	return next, p
}

func news[T comparable](last, next []T) (sent []T, sources []int) {
	known := make(map[T]int, len(last))
	for i, entry := range last {
		known[entry] = i
	}
	for _, entry := range next {
		source, ok := known[entry]
		if !ok {
			source, sent = fresh, append(sent, entry)
		}
		sources = append(sources, source)
	}
	return sent, sources
}

// complete undoes [shorten]. A nil patch means that the assignment is whole.
func (p *patch) complete(last, short wire.Assignment) (wire.Assignment, error) {
	if p == nil {
		return short, nil
	}
	var allocsFit, attachmentsFit bool
	short.Allocs, allocsFit = merge(last.Allocs, short.Allocs, p.Allocs)
	short.Attachments, attachmentsFit = merge(last.Attachments, short.Attachments, p.Attachments)
	if !allocsFit || !attachmentsFit {
		// The node would remove what a wrong guess lacks. A new link starts with all.
		return wire.Assignment{}, problem.New(problem.Internal, "the leader's assignment does not follow from its last")
	}
	return short, nil
}

func merge[T any](last, sent []T, sources []int) (all []T, fits bool) {
	for _, source := range sources {
		switch {
		case source == fresh && len(sent) > 0:
			all, sent = append(all, sent[0]), sent[1:]
		case source >= 0 && source < len(last):
			all = append(all, last[source])
		default:
			return nil, false
		}
	}
	return slices.Clip(all), len(sent) == 0
}
