package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire/trust"
)

// patience is how long anything may take before a test gives up. It is no speed aim.
const patience = 90 * time.Second

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, patience, 10*time.Millisecond, what)
}

// host is a place for one member: a directory, and a port on loopback.
type host struct {
	*Store
	t      *testing.T
	config Embedded
	keeper *trust.Keeper
	web    *http.Server
	cut    atomic.Bool
	// misdirected counts the raft messages that the member did not take.
	misdirected atomic.Int32
}

func newHosts(t *testing.T, count int) (hosts []*host) {
	authority, err := trust.NewAuthority()
	require.NoError(t, err)
	for i := range count {
		files := trust.ServerFiles(t.TempDir())
		h := &host{t: t, config: Embedded{
			Dir: t.TempDir(), TLS: TLSFiles{CA: files.CA, Cert: files.Cert, Key: files.Key},
			Self: Self{Name: fmt.Sprint("s", i), Addr: fmt.Sprint("127.0.0.1:", 5000+i)},
		}}
		h.keeper, err = trust.NewKeeper(files, authority, time.Hour)
		require.NoError(t, err)
		t.Cleanup(h.stop)
		hosts = append(hosts, h)
	}
	return hosts
}

// newCluster has the others join the first, all at once.
func newCluster(t *testing.T, count int) []*host {
	hosts := newHosts(t, count)
	startAll(hosts[0])
	for _, h := range hosts[1:] {
		h.joins(hosts[0])
	}
	startAll(hosts[1:]...)
	return hosts
}

func (h *host) joins(via *host) {
	h.config.Join = func(ctx context.Context) (Seat, error) { return via.AddMember(ctx, h.config.Self) }
}

func startAll(hosts ...*host) {
	errs := make([]error, len(hosts))
	var starts sync.WaitGroup
	for i, h := range hosts {
		starts.Go(func() { errs[i] = h.start(patient(h.t)) })
	}
	starts.Wait()
	require.NoError(hosts[0].t, errors.Join(errs...))
}

func (h *host) start(ctx context.Context) (err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", h.config.Self.Addr)
	if err != nil {
		return err
	}
	config := h.config
	config.ServePeers = func(peers http.Handler) {
		web := &http.Server{ErrorLog: log.New(h.t.Output(), "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if assert.Empty(h.t, r.TLS.NegotiatedProtocol); h.cut.Load() {
				<-r.Context().Done()
				return
			}
			if r.URL.Path != "/raft" {
				peers.ServeHTTP(w, r)
				return
			}
			reply := httptest.NewRecorder()
			defer func() {
				if reply.Code != http.StatusNoContent {
					h.misdirected.Add(1)
				}
			}()
			peers.ServeHTTP(reply, r)
			w.WriteHeader(reply.Code)
		})}
		h.web = web
		secure := &tls.Config{Certificates: []tls.Certificate{*h.keeper.Certificate()}, ClientAuth: tls.RequireAnyClientCert, NextProtos: []string{"h2"}}
		go func() { _ = web.Serve(tls.NewListener(listener, secure)) }()
	}
	logger := slog.New(slog.NewTextHandler(h.t.Output(), nil)).With("at", config.Self.Name)
	if h.Store, err = OpenEmbedded(ctx, config, logger); err != nil {
		h.stop()
		_ = listener.Close()
	}
	return err
}

func (h *host) stop() {
	if h.Store != nil {
		h.Close()
	}
	if h.web != nil {
		_ = h.web.Close()
	}
}

// crash stops the member without its handing anything over.
func (h *host) crash() {
	h.end(errors.New("crashed"))
	h.stop()
}

func (h *host) member() *embedded { return h.cluster.(*embedded) }

// partition drops all that the member sends and is sent, or ends that.
func (h *host) partition(cut bool) {
	h.cut.Store(cut)
	if cut {
		h.member().server.PauseSending()
	} else {
		h.member().server.ResumeSending()
	}
}

// office is a term, and the store that has it.
type office struct {
	*Term
	over <-chan struct{}
}

// stand has the store stand for leader again and again, until the function is called.
func stand(t *testing.T, s *Store, terms chan<- office) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var loop sync.WaitGroup
	loop.Go(func() {
		for ctx.Err() == nil && s.Err() == nil {
			_ = s.Lead(ctx, func(ctx context.Context, term *Term) {
				terms <- office{term, ctx.Done()}
				<-ctx.Done()
			})
		}
	})
	stop = func() { cancel(); loop.Wait() }
	t.Cleanup(stop)
	return stop
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "waited in vain")
	}
	return value
}

func put(t *testing.T, s *Store, records ...model.Record) {
	t.Helper()
	_, err := s.Update(patient(t), func(draft *model.Draft) error {
		for _, record := range records {
			draft.Put(record)
		}
		return nil
	})
	require.NoError(t, err)
}

func synced(t *testing.T, s *Store) model.State {
	t.Helper()
	require.NoError(t, s.Sync(patient(t)))
	return s.State()
}

// roster lists the members, with a mark for each that has no vote or does not answer.
func roster(t *testing.T, s *Store) (names []string) {
	members, err := s.Members(patient(t))
	require.NoError(t, err)
	for _, m := range members {
		if !m.Voter {
			m.Name += " joining"
		}
		if !m.Alive {
			m.Name += " failed"
		}
		names = append(names, m.Name)
	}
	return names
}

func hasRoster(t *testing.T, s *Store, names ...string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Equal(c, names, roster(t, s)) }, patience, 10*time.Millisecond)
}
