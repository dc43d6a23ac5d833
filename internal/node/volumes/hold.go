package volumes

import (
	"sync"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/lease"
)

// Hold keeps an allocation's volumes published while one process may use them.
type Hold struct {
	// Notices are things about the volumes that the task's owner should know.
	Notices []string
	// End is called once the process is gone. It may be repeated.
	End func()
	// watches are by the volume's name. They are those of the mounts that the process got.
	watches map[string]*lease.Watch
	grip    *grip
}

// Lapsed names a volume that the process has lost to the lease, or returns "".
func (h Hold) Lapsed() string {
	for name, watch := range h.watches {
		if watch.Lapsed() {
			return name
		}
	}
	return ""
}

// AfterLapse calls f for each volume that the process loses to the lease, until stop is called.
func (h Hold) AfterLapse(f func()) (stop func()) {
	var stops []func() bool
	for _, watch := range h.watches {
		stops = append(stops, watch.AfterLapse(f))
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// Resume is Acquire for a process that was started before the agent was.
func (m *Manager) Resume(a *model.Alloc) Hold {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hold(a, nil)
}

func (m *Manager) hold(a *model.Alloc, notices []string) Hold {
	u := m.users[a.ID]
	g := &grip{manager: m, alloc: a, condemned: make(chan struct{})}
	u.grips[g] = true
	h := Hold{Notices: notices, watches: map[string]*lease.Watch{}, grip: g}
	for _, claim := range a.Claims {
		if watch := m.Lease.Find(claim.Handle); watch != nil {
			h.watches[claim.Volume.ID] = watch
		}
	}
	h.End = sync.OnceFunc(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(u.grips, g)
		m.nudgeClaims(a)
	})
	return h
}
