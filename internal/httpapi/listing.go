package httpapi

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// listing describes a route that answers with a list.
type listing[T any] struct {
	// entries are those of the request's namespace and prefix (see [selection]), in any order.
	entries func(model.State, *http.Request) ([]T, error)
	// place is an entry's position, which no other shares: [byName] or [byAge].
	place func(T) string
	// whole is the JSON that a filter sees beneath the entry's own. It may be nil.
	whole func(model.State, *http.Request, T) json.RawMessage
	// encode is the entry as it is shown. Without it, that is the entry itself.
	encode func(model.State, T) ([]byte, error)
}

// shownAs serves a listing of records, of which there are too many to show all for one page.
func shownAs[T, View any](view func(model.State, T) View) func(model.State, T) ([]byte, error) {
	return func(s model.State, entry T) ([]byte, error) { return json.Marshal(view(s, entry)) }
}

// byName puts an exact match before the others of its prefix.
func byName(name, namespace string) string { return name + "\x00" + namespace }

// byAge puts the oldest first.
func byAge(createIndex uint64, id string) string {
	return string(append(hex.AppendEncode(make([]byte, 0, 64), binary.BigEndian.AppendUint64(make([]byte, 0, 8), createIndex)), id...))
}

// list makes an endpoint of a function that lists entries, and gives it order,
// filters, pages and blocking queries.
func list[T any](h *handler, entries func(model.State, *http.Request) ([]T, error), place func(T) string) endpoint {
	return listing[T]{entries: entries, place: place}.on(h)
}

// listPage is one answer of a listing.
type listPage struct {
	body json.RawMessage
	next string
}

func (l listing[T]) on(h *handler) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		asked, err := pagingOf(r)
		if err != nil {
			return err
		}
		index, ctx, cancel, err := blocking(r)
		if err != nil {
			return err
		}
		defer cancel()
		s := h.server.State()
		if s.Index < index {
			s = h.server.WaitPast(ctx, index-1)
		}
		answer, err := l.page(s, r, asked)
		// Only the state at the client's own index tells what the client has seen.
		for seen, unchanged := answer, index > 0 && s.Index <= index; unchanged && err == nil && ctx.Err() == nil; {
			s = h.server.WaitPast(ctx, s.Index)
			answer, err = l.page(s, r, asked)
			unchanged = bytes.Equal(answer.body, seen.body) && answer.next == seen.next
		}
		h.setIndex(w, s.Index)
		if err != nil {
			return err
		}
		if answer.next != "" {
			w.Header().Set("X-Nomad-NextToken", answer.next)
		}
		replyEncoded(w, http.StatusOK, answer.body)
		return nil
	}
}

func (l listing[T]) page(s model.State, r *http.Request, asked paging) (answer listPage, _ error) {
	if err := readmit(s, r); err != nil {
		return answer, err
	}
	entries, err := l.entries(s, r)
	if err != nil {
		return answer, err
	}
	ordered := l.order(entries, asked)
	var selected [][]byte
	if l.encode == nil {
		l.encode = shownAs(func(_ model.State, entry T) T { return entry })
	}
	for _, p := range ordered {
		encoded, err := l.encode(s, p.entry)
		if err != nil {
			return answer, fmt.Errorf("encode an entry: %w", err)
		}
		var whole json.RawMessage
		if asked.filter != nil && l.whole != nil {
			whole = l.whole(s, r, p.entry)
		}
		if match, err := asked.filter.matches(encoded, whole); err != nil {
			return answer, err
		} else if !match {
			continue
		}
		if asked.size > 0 && int64(len(selected)) == asked.size {
			answer.next = base64.RawURLEncoding.EncodeToString([]byte(p.place))
			break
		}
		selected = append(selected, encoded)
	}
	answer.body = slices.Concat([]byte("["), bytes.Join(selected, []byte(",")), []byte("]"))
	return answer, nil
}

type placed[T any] struct {
	place string
	entry T
}

// order sorts the entries from the page's beginning on. Without a filter, it keeps only the page and the first of the next.
func (l listing[T]) order(entries []T, asked paging) (ordered []placed[T]) {
	wanted := len(entries)
	if asked.size > 0 && asked.size < int64(wanted) && asked.filter == nil {
		wanted = int(asked.size) + 1
	}
	var beyond string
	trim := func() {
		slices.SortFunc(ordered, func(a, b placed[T]) int { return asked.compare(a.place, b.place) })
		if len(ordered) > wanted {
			ordered, beyond = ordered[:wanted], ordered[wanted].place
		}
	}
	for _, entry := range entries {
		place := l.place(entry)
		if asked.from != "" && asked.compare(place, asked.from) < 0 || beyond != "" && asked.compare(place, beyond) > 0 {
			continue
		}
		if ordered = append(ordered, placed[T]{place, entry}); len(ordered) > 2*wanted {
			trim()
		}
	}
	trim()
	return ordered
}

// paging is which part of a listing a request asks for.
type paging struct {
	filter  *filter
	size    int64
	reverse bool
	// from is the place at which the page begins. Its entry may have gone since.
	from string
}

func pagingOf(r *http.Request) (p paging, err error) {
	if p.size, err = numberParameter(r, "per_page"); err != nil {
		return p, err
	}
	if p.reverse, err = flagParameter(r, "reverse"); err != nil {
		return p, err
	}
	from, err := base64.RawURLEncoding.DecodeString(r.URL.Query().Get("next_token"))
	if err != nil {
		return p, problem.New(problem.Invalid, `the parameter "next_token" must be the X-Nomad-NextToken of an earlier page`)
	}
	p.from = string(from)
	p.filter, err = newFilter(r.URL.Query().Get("filter"))
	return p, err
}

func (p paging) compare(a, b string) int {
	if p.reverse {
		a, b = b, a
	}
	return strings.Compare(a, b)
}
