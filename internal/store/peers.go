package store

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

const (
	// serverName is in every server's certificate, whatever its address.
	serverName   = "server.berth"
	probePath    = "/berth/member"
	probeTimeout = time.Second
	// leaderSilence is how long a leader may fail to answer before it is replaced.
	leaderSilence = 2500 * time.Millisecond
)

func peerURLs(addr string) (types.URLs, error) { return types.NewURLs([]string{"https://" + addr}) }

func described(m *membership.Member) Self {
	return Self{Name: m.Name, Addr: strings.TrimPrefix(m.PeerURLs[0], "https://")}
}

func (e *embedded) voters() []*membership.Member {
	return slices.DeleteFunc(e.server.Cluster().Members(), func(m *membership.Member) bool { return m.IsLearner })
}

func (e *embedded) seat() (seat Seat) {
	for _, m := range e.server.Cluster().Members() {
		seat.Peers = append(seat.Peers, described(m))
	}
	return seat
}

// report is what a member says of itself.
type report struct {
	Self    Self
	ID      types.ID
	Leading bool
	Applied uint64
	Seat    Seat
}

func (e *embedded) report() report {
	return report{Self: e.self, ID: e.server.MemberID(), Leading: e.holding.Load() > 0, Applied: e.server.AppliedIndex(), Seat: e.seat()}
}

// ServeHTTP answers the other members.
func (e *embedded) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer func() {
		// etcd drops a connection by panicking, as for a message to an earlier member at
		// this address. This way no trace is logged.
		if cause := recover(); cause != nil {
			e.log.Debug("dropped a connection of another server", "cause", cause)
			panic(http.ErrAbortHandler)
		}
	}()
	switch peers := e.peers.Load(); {
	case peers == nil:
		// Unlike an unknown status, this one makes etcd try again quietly.
		http.Error(w, "this server is starting", http.StatusNotFound)
	case r.URL.Path != probePath:
		(*peers).ServeHTTP(w, r)
	case e.Err() != nil:
		http.Error(w, "this server is stopping", http.StatusServiceUnavailable)
	default:
		_ = json.NewEncoder(w).Encode(e.report()) // The caller has gone.
	}
}

func newProber(files TLSFiles) *http.Client {
	return &http.Client{Timeout: probeTimeout, Transport: &http.Transport{
		IdleConnTimeout: time.Minute,
		DialTLSContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			config, err := transport.TLSInfo{TrustedCAFile: files.CA, CertFile: files.Cert, KeyFile: files.Key, ServerName: serverName}.ClientConfig()
			if err != nil {
				return nil, err
			}
			return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: quorumPatience}, Config: config}).DialContext(ctx, network, addr)
		},
	}}
}

func (e *embedded) probe(ctx context.Context, addr string) (r report, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+addr+probePath, nil)
	if err != nil {
		return r, err
	}
	reply, err := e.prober.Do(request)
	if err != nil {
		return r, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return r, fmt.Errorf("the server at %s answered %s", addr, reply.Status)
	}
	return r, json.NewDecoder(reply.Body).Decode(&r)
}

// survey returns the reports of those among the members that answer.
func (e *embedded) survey(ctx context.Context, members []*membership.Member) map[types.ID]report {
	var mu sync.Mutex
	var probes sync.WaitGroup
	reports := map[types.ID]report{e.server.MemberID(): e.report()}
	for _, m := range members {
		if m.ID == e.server.MemberID() {
			continue
		}
		probes.Go(func() {
			if r, err := e.probe(ctx, described(m).Addr); err == nil && r.ID == m.ID {
				mu.Lock()
				defer mu.Unlock()
				reports[m.ID] = r
			}
		})
	}
	probes.Wait()
	return reports
}

func (e *embedded) members(ctx context.Context) (members []Member) {
	all := e.server.Cluster().Members()
	reports := e.survey(ctx, all)
	for _, m := range all {
		r, alive := reports[m.ID]
		if !alive {
			r.Self = described(m)
		}
		members = append(members, Member{Self: r.Self, Alive: alive, Voter: !m.IsLearner})
	}
	return members
}

// abandoned lets only etcd's leader depose Berth's, since it alone is known to be with
// the majority. It asks first, so an election in etcd need not end a term.
func (e *embedded) abandoned(ctx context.Context, v view, heard *time.Time) bool {
	if !e.leadsEtcd() {
		// If this member is elected next, the old leader has been silent for about so long.
		*heard = time.Now().Add(probeTimeout - leaderSilence)
		return false
	}
	if !slices.ContainsFunc(e.voters(), func(m *membership.Member) bool { return m.Name == v.leader.Name }) {
		return true
	}
	r, err := e.probe(ctx, v.leader.Addr)
	if err == nil {
		*heard = time.Now()
		return !r.Leading
	}
	return errors.Is(err, syscall.ECONNREFUSED) || time.Since(*heard) >= leaderSilence
}
