package httpapi

import (
	"net/http"

	"github.com/berth-project/berth/internal/model"
)

// endpoint answers one method of one route. It returns an error only if it has written nothing.
type endpoint func(http.ResponseWriter, *http.Request) error

// read makes an endpoint of a function of one snapshot, and gives it blocking queries.
func read[T any](h *handler, show func(model.State, *http.Request) (T, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := refusePaging(r); err != nil {
			return err
		}
		s, err := h.await(r)
		if err == nil {
			err = readmit(s, r)
		}
		if err != nil {
			return err
		}
		h.setIndex(w, s.Index)
		view, err := show(s, r)
		if err != nil {
			return err
		}
		return reply(w, http.StatusOK, view)
	}
}

// write makes an endpoint of a function that may change the state.
func write[T any](h *handler, do func(*http.Request) (T, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := oneNamespace(namespace(r), "a change"); err != nil {
			return err
		}
		return global(h, do)(w, r)
	}
}

// global makes an endpoint of a change that belongs to no namespace, and so ignores the one that clients send unasked.
func global[T any](h *handler, do func(*http.Request) (T, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		result, err := do(r)
		if err != nil {
			return err
		}
		h.setIndex(w, h.server.State().Index)
		return reply(w, http.StatusOK, result)
	}
}

// done is the reply of a change that has no result.
type done struct{}
