package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/berth-project/berth/internal/seal"
	"github.com/berth-project/berth/internal/wire/trust"
)

// FetchKeys asks all the servers for their keys, and returns those of the ones that answer. It
// shows no certificate: a new server of an external etcd can have one only once it reads the state.
func FetchKeys(ctx context.Context, servers []string, cluster trust.Fingerprint, ticket string) ([]*seal.Key, error) {
	given, failures := make([][]*seal.Key, len(servers)), make([]error, len(servers))
	var askers sync.WaitGroup
	for i, addr := range servers {
		askers.Go(func() {
			if given[i], failures[i] = askKeys(ctx, addr, cluster, ticket); failures[i] != nil {
				failures[i] = fmt.Errorf("%s: %w", addr, failures[i])
			}
		})
	}
	askers.Wait()
	return slices.Concat(given...), errors.Join(failures...)
}

func askKeys(ctx context.Context, addr string, cluster trust.Fingerprint, ticket string) ([]*seal.Key, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	c, err := dial(ctx, addr, trust.Dialing(cluster, new(tls.Certificate)))
	if err != nil {
		return nil, err
	}
	defer c.close()
	texts, err := keysMethod.call(ctx, c, ticket)
	if err != nil {
		return nil, err
	}
	keys := make([]*seal.Key, len(texts))
	for i, text := range texts {
		if keys[i], err = seal.Parse(text); err != nil {
			return nil, fmt.Errorf("read a key: %w", err)
		}
	}
	return keys, nil
}

func giveKeys(ctx context.Context, c caller, ticket string) (texts []string, _ error) {
	keys, err := c.Keys(ctx, ticket)
	for _, key := range keys {
		texts = append(texts, key.Text())
	}
	return texts, err
}
