package trust

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/durable"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Files are the paths of what a server keeps.
type Files struct {
	// Authority is a copy of the stored one, without which the server could not reach the store.
	Authority string
	// CA, Cert and Key are in PEM.
	CA, Cert, Key string
	Token         string
	// Former names the cluster whose authority the server gave up for a restored one.
	Former string
}

// ServerFiles names the files in a server's directory.
func ServerFiles(dir string) Files {
	in := func(name string) string { return filepath.Join(dir, "tls", name) }
	return Files{
		Authority: in("authority.json"), CA: in("ca.crt"), Cert: in("server.crt"), Key: in("server.key"),
		Token: filepath.Join(dir, "join-token"), Former: in("former"),
	}
}

// FormerCluster is empty unless the server has adopted another cluster's authority. Its
// own node may not have followed yet.
func (f Files) FormerCluster() Fingerprint {
	text, _ := os.ReadFile(f.Former) // Without the file there is none.
	return Fingerprint(text)
}

// ReadAuthority returns the server's copy of the authority, or nil if it has none.
func (f Files) ReadAuthority() (*Authority, error) {
	text, err := os.ReadFile(f.Authority)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the cluster's authority: %w", err)
	}
	var record model.Authority
	if json.Unmarshal(text, &record) == nil {
		if authority, err := ParseAuthority(record); err == nil {
			return authority, nil
		}
	}
	return nil, problem.New(problem.Untrusted, "the cluster's authority in %s is damaged", f.Authority).
		Fix("Copy that file from another server or, if there is no other, remove it.")
}

// Store is what this package needs of the cluster's store.
type Store interface {
	Watch() (model.State, <-chan struct{})
	Update(ctx context.Context, decide func(*model.Draft) error) (model.State, error)
	// Sync returns once the state shows every write that came before.
	Sync(ctx context.Context) error
}

// Keeper keeps a server's certificate and files in step with the time and the stored authority.
type Keeper struct {
	files Files
	ttl   time.Duration
	key   *ecdsa.PrivateKey

	// writing guards the files and due. A handshake never waits for it.
	writing sync.Mutex
	due     time.Time

	mu        sync.Mutex
	authority *Authority
	shown     *tls.Certificate
}

// NewKeeper issues the server a certificate, so it does not matter how long it was off.
func NewKeeper(files Files, authority *Authority, ttl time.Duration) (*Keeper, error) {
	key, err := openKey(files.Key, "Remove that file; the server then makes a new one.")
	if err != nil {
		return nil, err
	}
	k := &Keeper{files: files, ttl: ttl, key: key}
	return k, k.issue(authority)
}

// Authority is the one in force.
func (k *Keeper) Authority() *Authority {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.authority
}

// Certificate is what the server shows in a handshake.
func (k *Keeper) Certificate() *tls.Certificate {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.shown
}

// issue puts a new certificate in force even if the files cannot be written. It then stays due.
func (k *Keeper) issue(a *Authority) error {
	// Without its monotonic reading, the time also counts a suspension and a step of the clock.
	now := time.Now().Round(0)
	chain, err := a.IssueServer(k.key.Public(), now, k.ttl)
	if err != nil {
		return err
	}
	record, err := json.Marshal(a.record)
	if err == nil {
		err = durable.WriteFile(k.files.Authority, record)
	}
	if err == nil {
		err = errors.Join(writeChain(k.files.CA, chain[1:]), writeChain(k.files.Cert, chain))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.authority, k.shown, k.due = a, &tls.Certificate{Certificate: chain, PrivateKey: k.key}, now
	if err == nil {
		k.due = now.Add(k.ttl / 2)
	}
	return err
}

// Establish returns the stored authority. If there is none yet, the candidate becomes it.
func Establish(ctx context.Context, store Store, candidate *Authority) (*Authority, error) {
	state, err := store.Update(ctx, func(d *model.Draft) error {
		if d.Authority() == nil {
			d.Put(new(candidate.record))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("store the cluster's authority: %w", err)
	}
	if state.Authority() == nil {
		return nil, problem.New(problem.Unavailable, "the cluster's authority was removed while this server started")
	}
	return ParseAuthority(*state.Authority())
}

// Adopt puts the stored authority in force, and writes its token.
func (k *Keeper) Adopt(stored *Authority) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	if stored.Token() != k.Authority().Token() {
		if err := durable.WriteFile(k.files.Former, []byte(k.Authority().Cluster())); err != nil {
			return err
		}
		if err := k.issue(stored); err != nil {
			return err
		}
	}
	return durable.WriteFile(k.files.Token, []byte(stored.Token().Text()))
}

// Rotate renews the certificate at half its life, until ctx ends. It needs no store, so
// it goes on while there is no quorum.
func (k *Keeper) Rotate(ctx context.Context, log *slog.Logger) {
	tick := time.NewTicker(min(k.ttl/10, time.Minute))
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		if err := k.renew(); err != nil {
			log.Error("cannot renew the server's certificate; trying again", "error", err)
		}
	}
}

func (k *Keeper) renew() error {
	k.writing.Lock()
	defer k.writing.Unlock()
	// A certificate from the future shows that the clock was set back.
	if left := time.Until(k.due); left > 0 && left <= k.ttl/2 {
		return nil
	}
	return k.issue(k.Authority())
}

// Follow adopts each new stored authority, as a restore brings one, until ctx ends.
func (k *Keeper) Follow(ctx context.Context, store Store, log *slog.Logger) {
	for adopted := k.Authority().record; ; {
		state, changed := store.Watch()
		var retry <-chan time.Time
		if record := state.Authority(); record != nil && (record.Secret != adopted.Secret || !bytes.Equal(record.Certificate, adopted.Certificate)) {
			stored, err := ParseAuthority(*record)
			if err == nil {
				err = k.Adopt(stored)
			}
			if err != nil {
				log.Error("cannot adopt the stored authority; trying again", "error", err)
				changed, retry = nil, time.After(time.Second)
			} else {
				log.Info("the state is now that of another cluster, and so is the join token", "cluster", stored.Cluster().Short())
				adopted = *record
			}
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}
