package httpapi

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
)

// ticket is what is known of a request's caller.
type ticket struct {
	// grant is nil until the token has been looked up. It follows the token's policies while the request lasts.
	grant atomic.Pointer[access.Grant]
	// enforced says that ACLs were on when the request was admitted.
	enforced bool
	// renew looks the token up in a state, and checks the route's need again.
	renew func(model.State) error
}

type ticketKey struct{}

// withTicket makes room for the caller's identity, unless an outer handler has.
func withTicket(r *http.Request) (*http.Request, *ticket) {
	if t, ok := r.Context().Value(ticketKey{}).(*ticket); ok {
		return r, t
	}
	t := new(ticket)
	return r.WithContext(context.WithValue(r.Context(), ticketKey{}, t)), t
}

// grantOf is what the request may do. That is nothing until it has been admitted.
func grantOf(r *http.Request) access.Grant {
	if t, ok := r.Context().Value(ticketKey{}).(*ticket); ok {
		if g := t.grant.Load(); g != nil {
			return *g
		}
	}
	return access.Grant{}
}

// caller names the request's token, even if that lacked the right. Both are empty without a valid
// token, and while ACLs are off. A handler around the routes calls [withTicket] first, and this afterwards.
func caller(r *http.Request) (accessor, name string) {
	if token := grantOf(r).Token; token != nil {
		return token.Accessor, token.Name
	}
	return "", ""
}
