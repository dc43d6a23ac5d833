package admit

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// idlers are the connections that have no request under way, oldest first. One that is still
// sending its header is among them. To close the oldest, and not the newest, lets every new client in.
type idlers struct {
	most int

	mu     sync.Mutex
	queue  list.List
	places map[net.Conn]*list.Element
}

func newIdlers(most int) *idlers { return &idlers{most: most, places: map[net.Conn]*list.Element{}} }

func (i *idlers) note(conn net.Conn, state http.ConnState) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // To close TLS is to write, which may block.
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.forget(conn)
	if state != http.StateNew && state != http.StateIdle {
		return
	}
	i.places[conn] = i.queue.PushBack(conn)
	if i.queue.Len() > i.most {
		oldest := i.queue.Front().Value.(net.Conn)
		i.forget(oldest)
		_ = oldest.Close() // It may have closed by itself.
	}
}

func (i *idlers) forget(conn net.Conn) {
	if place, ok := i.places[conn]; ok {
		i.queue.Remove(place)
		delete(i.places, conn)
	}
}
