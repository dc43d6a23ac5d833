package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"expvar"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// An election follows 1 to 2 s of silence. Fine ticks make a tie between two
	// candidates, which costs another round, unlikely.
	tickMs, electionTicks = 50, 20
	maxLearners           = 4
	defaultQuota          = 2 << 30
	waitingNotice         = 5 * time.Second
	handOverTimeout       = time.Second
)

// Embedded is an etcd member in this process. It listens on no socket. With only Dir
// set, it is a lone member that nothing can join.
type Embedded struct {
	Dir  string
	Self Self
	// TLS is for calls to the other members, and must exist once Join has returned.
	// Cert and Key are read at each handshake.
	TLS TLSFiles
	// ServePeers is given the handler for the other members' HTTP/1.1 requests. The
	// caller must let only servers reach it.
	ServePeers func(http.Handler)
	// Join asks a server of the cluster to call [Store.AddMember]. It is called only
	// while Dir holds no member. Nil founds a cluster.
	Join func(context.Context) (Seat, error)
	// Alone makes a new cluster of this member only, from its data.
	Alone   bool
	Keyring Keyring

	quota int64
}

type embedded struct {
	*Store
	config Embedded
	server *etcdserver.EtcdServer
	// peers is set once the server runs.
	peers  atomic.Pointer[http.Handler]
	prober *http.Client
	// trusted is the CA that etcd read at its start, and keeps.
	trusted []byte
	// crashed closes when a goroutine of etcd has given up, and may hold its locks for good.
	crashed chan struct{}
}

// OpenEmbedded starts the member, and waits until it has a vote and a quorum.
func OpenEmbedded(ctx context.Context, config Embedded, log *slog.Logger) (*Store, error) {
	config.Self.Name, config.Self.Addr = cmp.Or(config.Self.Name, "server"), cmp.Or(config.Self.Addr, "127.0.0.1:0")
	config.quota = cmp.Or(config.quota, defaultQuota)
	if err := config.Self.check(); err != nil {
		return nil, err
	}
	s := newStore(ctx, config.Self, defaultPrefix, config.Keyring, log)
	e := &embedded{Store: s, config: config, prober: newProber(config.TLS), crashed: make(chan struct{})}
	s.cluster = e
	if config.ServePeers != nil {
		config.ServePeers(e)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	if err := e.open(ctx); err != nil {
		err = cmp.Or(s.Err(), err)
		s.Close()
		return nil, err
	}
	return s, nil
}

func (e *embedded) open(ctx context.Context) error {
	note, fresh, err := e.inspect()
	if err != nil {
		return err
	}
	if err := e.scrubLog(); err != nil {
		e.log.Warn("cannot clear etcd's log of values from before the present key; the next start tries again", "error", err)
	}
	switch {
	case fresh && e.config.Join != nil:
		err = e.join(ctx)
	default:
		if err = e.writeNote(note); err == nil {
			err = e.start([]Self{e.self}, fresh)
		}
	}
	if err != nil {
		return err
	}
	if err := e.awaitReady(ctx); err != nil {
		return err
	}
	// From here on the member may get a vote, so its data must never be thrown away.
	if err := e.writeNote(note); err != nil {
		return err
	}
	if err := e.takeSeat(ctx); err != nil {
		return err
	}
	if err := e.begin(ctx); err != nil {
		return err
	}
	e.sealAtOnce(ctx)
	e.workers.Go(func() { e.maintain(e.life) })
	if note.Behind {
		if _, err := e.Update(ctx, func(draft *model.Draft) error { draft.Put(&model.Recovery{}); return nil }); err != nil {
			return fmt.Errorf("begin the recovery: %w", err)
		}
	}
	return e.writeNote(memberNote{Addr: e.self.Addr})
}

func (e *embedded) serverConfig(peers []Self, found bool) (config.ServerConfig, error) {
	members := types.URLsMap{}
	for _, peer := range peers {
		var err error
		if members[peer.Name], err = peerURLs(peer.Addr); err != nil {
			return config.ServerConfig{}, err
		}
	}
	defaults, files := embed.NewConfig(), e.config.TLS
	return config.ServerConfig{
		Name: e.self.Name, DataDir: e.config.Dir, PeerURLs: members[e.self.Name],
		InitialPeerURLsMap: members, InitialClusterToken: rand.Text(), NewCluster: found, ForceNewCluster: e.config.Alone,
		PeerTLSInfo: transport.TLSInfo{TrustedCAFile: files.CA, CertFile: files.Cert, KeyFile: files.Key, ServerName: serverName},
		TickMs:      tickMs, ElectionTicks: electionTicks, InitialElectionTickAdvance: true, PreVote: true,
		// etcd's own check refuses any change for five seconds after a member connects.
		StrictReconfigCheck: false, MaxLearners: maxLearners,
		QuotaBackendBytes: e.config.quota, BackendFreelistType: bolt.FreelistMapType,
		SnapshotCount: defaults.SnapshotCount, SnapshotCatchUpEntries: defaults.SnapshotCatchUpEntries,
		MaxSnapFiles: 2, MaxWALFiles: 2, MaxTxnOps: defaults.MaxTxnOps, MaxRequestBytes: defaults.MaxRequestBytes,
		AuthToken: defaults.AuthToken, BcryptCost: defaults.BcryptCost, TokenTTL: defaults.AuthTokenTTL,
		WarningApplyDuration: defaults.WarningApplyDuration, WarningUnaryRequestDuration: embed.DefaultWarningUnaryRequestDuration,
		DowngradeCheckTime: defaults.DowngradeCheckTime, V2Deprecation: defaults.V2DeprecationEffective(),
		ServerFeatureGate: defaults.ServerFeatureGate, Logger: e.etcdLogger(),
	}, nil
}

// start runs etcd. The peers count only if the directory holds no member yet.
func (e *embedded) start(peers []Self, found bool) error {
	config, err := e.serverConfig(peers, found)
	if err != nil {
		return err
	}
	e.trusted, _ = os.ReadFile(e.config.TLS.CA) // etcd says so if it cannot read it.
	var server *etcdserver.EtcdServer
	made := make(chan error, 1)
	go func() {
		made <- surviving(func() (err error) { server, err = etcdserver.NewServer(config); return err })
	}()
	select {
	case err = <-made:
	case <-e.crashed:
		return e.Err()
	}
	if err != nil {
		return e.failure(err.Error())
	}
	server.Start()
	e.server, e.etcd = server, v3client.New(server)
	e.peers.Store(new(etcdhttp.NewPeerHandler(config.Logger, server)))
	e.workers.Go(func() {
		select {
		case <-server.StoppingNotify(): // etcd stops by itself for no other reason.
			e.endAsRemoved(e.wasRemoved())
		case <-e.Done():
		}
	})
	return nil
}

func (e *embedded) awaitReady(ctx context.Context) error {
	notice := time.NewTicker(waitingNotice)
	defer notice.Stop()
	for {
		pause := retryPause
		if id := uint64(e.server.MemberID()); e.alone() && e.server.Lead() == 0 {
			if replayed(id) {
				// A lone voter has nobody to wait for. This is how a leader tells its successor to stand.
				_ = e.server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &id, To: &id})
			}
			pause = 10 * time.Millisecond
		} else if len(e.voters()) == 0 {
			pause = time.Millisecond * 5
		}
		select {
		case <-e.server.ReadyNotify():
			return nil
		case <-time.After(pause):
		case <-notice.C:
			e.log.Warn("waiting for more than half of the servers; if they are lost for good, start this one with -force-new-cluster",
				"servers", len(e.voters()))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// replayed reports whether raft knows the member's log to be applied. etcd trims the log before it
// tells raft so, and a member that stands in between panics. Only the last member to start in a
// process shows its status; any other waits for an ordinary election.
func replayed(id uint64) bool {
	report, _ := expvar.Get("raft.status").(expvar.Func)
	if report == nil {
		return false
	}
	status, _ := report().(raft.Status)
	return status.ID == id && status.Applied == status.GetCommit()
}

func (e *embedded) alone() bool {
	voters := e.voters()
	return len(voters) == 1 && voters[0].ID == e.server.MemberID()
}

func (e *embedded) leadsEtcd() bool            { return e.server.Leader() == e.server.MemberID() }
func (e *embedded) mayLead(view) bool          { return e.server.Lead() != 0 }
func (e *embedded) reelected() <-chan struct{} { return e.server.LeaderChangedNotify() }

func (e *embedded) noQuorum() *problem.Problem {
	return problem.New(problem.NoQuorum, "server %s cannot reach a quorum of the cluster's %d servers", e.self.Name, len(e.voters()))
}

func (e *embedded) close() {
	defer e.prober.CloseIdleConnections()
	if e.server == nil {
		return
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if errors.Is(e.Err(), errClosed) && e.server.IsMemberExist(e.server.MemberID()) {
			e.handOver(context.Background(), e.server.MemberID())
		}
		_ = e.etcd.Close() // It reports only its own cancellation.
		e.server.HardStop()
	}()
	select {
	case <-stopped:
	case <-e.crashed:
	}
}
