package nfs

import (
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// claims allows one operation on each thing at a time (CSI, Concurrency).
type claims[K comparable] struct{ held sync.Map }

func (c *claims[K]) take(key K) (release func(), free bool) {
	if _, held := c.held.LoadOrStore(key, struct{}{}); held {
		return nil, false
	}
	return func() { c.held.Delete(key) }, true
}

func errBusy(what string) error {
	return status.Errorf(codes.Aborted, "another operation on %s is under way", what)
}
