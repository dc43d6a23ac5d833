package httpapi

import (
	"bytes"
	"encoding/base64"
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
	// encoder serves a listing whose entries cost too much to show all of for one page. It may be nil.
	encoder func(model.State) func(T) ([]byte, error)
}

// byName puts an exact match before the others of its prefix.
func byName(name, namespace string) string { return name + "\x00" + namespace }

// byAge puts the oldest first.
func byAge(createIndex uint64, id string) string { return fmt.Sprintf("%016x%s", createIndex, id) }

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
		return reply(w, http.StatusOK, answer.body)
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
	type placed struct {
		place string
		entry T
	}
	ordered := make([]placed, 0, len(entries))
	for _, entry := range entries {
		if place := l.place(entry); asked.from == "" || asked.compare(place, asked.from) >= 0 {
			ordered = append(ordered, placed{place, entry})
		}
	}
	slices.SortFunc(ordered, func(a, b placed) int { return asked.compare(a.place, b.place) })
	selected := []json.RawMessage{}
	encode := func(entry T) ([]byte, error) { return json.Marshal(entry) }
	if l.encoder != nil {
		encode = l.encoder(s)
	}
	for _, p := range ordered {
		encoded, err := encode(p.entry)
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
	answer.body, err = json.Marshal(selected)
	return answer, err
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
