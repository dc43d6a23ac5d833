package trust

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/problem"
)

const (
	nodeKeyFile   = "node.key"
	nodeChainFile = "node.crt"
)

// Credentials are a node's key, and its certificate once it has joined.
type Credentials struct {
	dir string
	key *ecdsa.PrivateKey

	mu      sync.Mutex
	shown   *tls.Certificate
	cluster Fingerprint
	due     time.Time
}

// NodeCluster names the cluster that the node in dir has joined, or is empty. It writes nothing.
func NodeCluster(dir string) (Fingerprint, error) {
	chain, _, err := readChain(dir)
	if chain == nil {
		return "", err
	}
	return fingerprint(chain[1]), nil
}

func readChain(dir string) (Chain, *x509.Certificate, error) {
	path := filepath.Join(dir, nodeChainFile)
	chain, err := readPEM(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("read the node's certificate: %w", err)
	}
	leaf, err := Chain(chain).leaf()
	if err != nil {
		return nil, nil, problem.New(problem.Untrusted, "the certificate in %s is damaged", path).
			Fix("Remove that file; the node then gets a new one with the join token.")
	}
	return chain, leaf, nil
}

func (c Chain) leaf() (*x509.Certificate, error) {
	if len(c) != 2 {
		return nil, errors.New("a chain has two certificates")
	}
	if _, err := x509.ParseCertificate(c[1]); err != nil {
		return nil, err
	}
	return x509.ParseCertificate(c[0])
}

// OpenCredentials reads what dir holds. A new key is on disk before any server sees it.
func OpenCredentials(dir string) (*Credentials, error) {
	chain, leaf, err := readChain(dir)
	if err != nil {
		return nil, err
	}
	key, err := openKey(filepath.Join(dir, nodeKeyFile), "Remove that file, run `berth node purge` for this node, and let it join again with the token.")
	if err != nil {
		return nil, err
	}
	c := &Credentials{dir: dir, key: key}
	if chain != nil {
		c.cluster = fingerprint(chain[1])
	}
	if chain != nil && key.PublicKey.Equal(leaf.PublicKey) {
		c.due = leaf.NotAfter.Add(-lifetime(leaf) / 2)
	} else {
		// A certificate of its own making lets the handshake prove the key.
		template := &x509.Certificate{NotAfter: time.Now()}
		der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		if err != nil {
			return nil, fmt.Errorf("make a certificate to join with: %w", err)
		}
		chain = Chain{der}
	}
	c.shown = &tls.Certificate{Certificate: chain, PrivateKey: key}
	return c, nil
}

func lifetime(leaf *x509.Certificate) time.Duration { return leaf.NotAfter.Sub(leaf.NotBefore) - Skew }

// Certificate is what the node shows in a handshake.
func (c *Credentials) Certificate() *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shown
}

// Cluster is empty until the node has joined.
func (c *Credentials) Cluster() Fingerprint {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cluster
}

// Due is when the certificate should be renewed. It is zero while there is none.
func (c *Credentials) Due() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.due
}

// Peer is the node as the authority's servers would see it.
func (c *Credentials) Peer(a *Authority) (Peer, error) {
	leaf, err := x509.ParseCertificate(c.Certificate().Certificate[0])
	if err != nil {
		return Peer{}, fmt.Errorf("read the node's certificate: %w", err)
	}
	return a.Identify([]*x509.Certificate{leaf}), nil
}

// Accept takes a new certificate. The first of a cluster counts only once it is on disk.
// A later one is in use even if the error says that it could not be saved, so that a
// full disk does not cut the node off.
func (c *Credentials) Accept(chain Chain) error {
	leaf, err := chain.leaf()
	if err != nil {
		return fmt.Errorf("read the node's new certificate: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	cluster := fingerprint(chain[1])
	err = writeChain(filepath.Join(c.dir, nodeChainFile), chain)
	if err == nil || cluster == c.cluster {
		// Counted from now, the time is right whatever the servers' clocks say.
		c.shown, c.cluster, c.due = &tls.Certificate{Certificate: chain, PrivateKey: c.key}, cluster, time.Now().Add(lifetime(leaf)/2)
	}
	return err
}
