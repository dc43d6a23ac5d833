package httpapi

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
)

// watchAfter spares the many short requests a goroutine that follows their token.
const watchAfter = 50 * time.Millisecond

// operation is one method of one route. One without a need is refused to everyone.
type operation struct {
	need  need
	serve endpoint
}

func secretOf(r *http.Request) string {
	if secret := r.Header.Get("X-Nomad-Token"); secret != "" {
		return secret
	}
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(secret)
	}
	return ""
}

// perform serves the request if its caller has the right, and for as long.
func (h *handler) perform(op operation, w http.ResponseWriter, r *http.Request) error {
	if op.need == nil {
		return access.Denial("this route names no right")
	}
	r, t := withTicket(r)
	digest := access.Digest(secretOf(r))
	if h.server == nil {
		return h.performAlone(op, w, r, t, digest)
	}
	admit := func(s model.State) error {
		g, why := h.server.Grant(s, digest)
		return t.admit(op.need, s, g, why, r)
	}
	s := h.server.State()
	if err := admit(s); err != nil {
		return err
	}
	// Another server may turn ACLs on while a request that needed no token still lasts.
	t.enforced, t.renew = h.server.Enforces(s), admit
	// A change that has been admitted runs to its end: it may be the one that revokes the token.
	if r.Method != http.MethodGet && r.Pattern != importRoute && r.Pattern != checkRoute {
		return op.serve(w, r)
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	defer time.AfterFunc(watchAfter, func() { cancel(h.awaitDenial(ctx, t)) }).Stop()
	err := op.serve(w, r.WithContext(ctx))
	if denial := context.Cause(ctx); err != nil && problem.Is(denial, problem.Denied) {
		return denial
	}
	return err
}

// admit checks the need. A token that is none has an empty grant, and its flaw says more than a missing right.
func (t *ticket) admit(needed need, s model.State, g access.Grant, flaw *problem.Problem, r *http.Request) (err error) {
	if !g.All {
		err = needed(s, g, r)
	}
	if err == nil || t.grant.Load() == nil {
		t.grant.Store(&g)
	}
	if err != nil && flaw != nil {
		return flaw
	}
	return err
}

// awaitDenial returns once the token has expired, or lost the route's right, or ctx has ended.
func (h *handler) awaitDenial(ctx context.Context, t *ticket) (denial error) {
	if token := t.grant.Load().Token; token != nil && !token.Expires.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, token.Expires, access.Denial("ACL token expired"))
		defer cancel()
	}
	if _, err := h.server.Until(ctx, func(s model.State) bool { denial = t.renew(s); return denial != nil }); err != nil {
		return context.Cause(ctx)
	}
	return denial
}

// readmit is for a request that has waited, before it shows anything of the state.
func readmit(s model.State, r *http.Request) error {
	if _, t := withTicket(r); t.renew != nil {
		return t.renew(s)
	}
	return nil
}
