package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/wire"
)

// uplink lends the node's current link to its tasks' templates.
type uplink struct {
	mu   sync.Mutex
	link wire.Link
	// replaced closes when link is no longer the current one.
	replaced chan struct{}
}

func (u *uplink) current() (wire.Link, <-chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.replaced == nil {
		u.replaced = make(chan struct{})
	}
	return u.link, u.replaced
}

func (u *uplink) set(link wire.Link) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.replaced != nil {
		close(u.replaced)
	}
	u.link, u.replaced = link, nil
}

// follow makes one blocking query after another, over whichever link the node has. A
// query ends with its link.
func (u *uplink) follow(ctx context.Context, query wire.Query, tell func(wire.Found, error)) {
	for ctx.Err() == nil {
		link, replaced := u.current()
		found, err, retry := wire.Found{}, errors.New("the node has no link to them"), (<-chan time.Time)(nil)
		if link != nil {
			found, err = link.Lookup(ctx, query)
			retry = time.After(troublePause)
		}
		if tell(found, err); err == nil {
			query.Seen = found.Version
			continue
		}
		select {
		case <-replaced:
		case <-retry:
		case <-ctx.Done():
		}
	}
}
