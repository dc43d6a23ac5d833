package server

import (
	"sync"

	"github.com/berth-project/berth/internal/model"
)

// turns keeps each node's writes in order, over all its links.
type turns struct {
	mu sync.Mutex
	// queues has only the nodes with a write under way.
	queues map[model.NodeID]*turnQueue
}

type turnQueue struct {
	sync.Mutex
	length int
}

// turn waits until no other write of the node's is under way.
func (t *turns) turn(id model.NodeID) (done func()) {
	t.mu.Lock()
	queue := t.queues[id]
	if queue == nil {
		queue = new(turnQueue)
		t.queues[id] = queue
	}
	queue.length++
	t.mu.Unlock()
	queue.Lock()
	return func() {
		queue.Unlock()
		t.mu.Lock()
		defer t.mu.Unlock()
		if queue.length--; queue.length == 0 {
			delete(t.queues, id)
		}
	}
}
