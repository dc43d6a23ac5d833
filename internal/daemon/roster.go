package daemon

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/berth-project/berth/internal/store"
)

const rosterEvery = time.Second

// roster knows the servers' addresses without asking anybody.
type roster struct {
	store   *store.Store
	self    store.Self
	members atomic.Pointer[[]string]
}

func (r *roster) follow(ctx context.Context) {
	for ctx.Err() == nil {
		// Without an answer, the last list remains the best.
		if members, err := r.store.Members(ctx); err == nil {
			var addrs []string
			for _, member := range members {
				addrs = append(addrs, member.Addr)
			}
			r.members.Store(&addrs)
		}
		select {
		case <-time.After(rosterEvery):
		case <-ctx.Done():
		}
	}
}

func (r *roster) addresses() []string {
	addrs := append([]string{r.self.Addr}, *cmp.Or(r.members.Load(), new([]string))...)
	if leader, ok := r.store.Leader(); ok {
		addrs = append(addrs, leader.Addr)
	}
	slices.Sort(addrs)
	return slices.DeleteFunc(slices.Compact(addrs), func(addr string) bool { return addr == "" })
}
