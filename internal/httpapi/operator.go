package httpapi

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/store"
)

const snapshotRoute = "/v1/operator/snapshot"

func (h *handler) listPeers(_ model.State, r *http.Request) ([]string, error) {
	members, err := h.server.Members(r.Context())
	peers := []string{}
	for _, m := range members {
		if m.Voter {
			peers = append(peers, m.Addr)
		}
	}
	return peers, err
}

func (h *handler) getRaftConfiguration(s model.State, r *http.Request) (*api.RaftConfiguration, error) {
	members, err := h.server.Members(r.Context())
	configuration := &api.RaftConfiguration{Index: uint64(s.Index)}
	for _, m := range members {
		configuration.Servers = append(configuration.Servers, &api.RaftServer{
			ID: m.Name, Node: m.Name + regionSuffix, Address: m.Addr, Leader: m.Leader, Voter: m.Voter, RaftProtocol: "3",
		})
	}
	return configuration, err
}

func (h *handler) removePeer(r *http.Request) (done, error) {
	name, address := r.URL.Query().Get("id"), r.URL.Query().Get("address")
	if (name == "") == (address == "") {
		return done{}, problem.New(problem.Invalid, `name the server with either the parameter "id" or "address"`)
	}
	if name == "" {
		members, err := h.server.Members(r.Context())
		at := slices.IndexFunc(members, func(m store.Member) bool { return m.Addr == address })
		if err != nil || at < 0 {
			return done{}, cmp.Or(err, notFound("server at", address))
		}
		name = members[at].Name
	}
	return done{}, h.server.RemoveMember(r.Context(), name)
}

// forceLeave removes only a server that has failed, since in Nomad a running one comes back.
func (h *handler) forceLeave(r *http.Request) (done, error) {
	name := r.URL.Query().Get("node")
	if name == "" {
		return done{}, problem.New(problem.Invalid, `name the server with the parameter "node"`)
	}
	members, err := h.server.Members(r.Context())
	if err != nil {
		return done{}, err
	}
	if !slices.ContainsFunc(members, func(m store.Member) bool { return m.Name == name }) {
		name = strings.TrimSuffix(name, regionSuffix)
	}
	if slices.ContainsFunc(members, func(m store.Member) bool { return m.Name == name && m.Alive }) {
		return done{}, problem.New(problem.Conflict, "server %s is running", name).Fix("To remove it for good, run `berth server remove %s`.", name)
	}
	return done{}, h.server.RemoveMember(r.Context(), name)
}

func (h *handler) saveSnapshot(w http.ResponseWriter, r *http.Request) error {
	// A web page that has pointed its own name at loopback sends no Origin with a read.
	if h.foreignHost(r) {
		return problem.New(problem.Untrusted, "a snapshot holds secrets, and is not served under the name %q", r.Host).Fix(useOwnName)
	}
	stale, err := allowsStale(r)
	if err != nil {
		return err
	}
	var snapshot bytes.Buffer
	if err := h.server.Save(r.Context(), &snapshot, stale); err != nil {
		return err
	}
	sum := sha256.Sum256(snapshot.Bytes())
	h.setIndex(w, h.server.State().Index)
	w.Header().Set("Digest", "sha-256="+base64.StdEncoding.EncodeToString(sum[:]))
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(snapshot.Len()))
	w.Header().Set("Cache-Control", "no-store")
	_, _ = snapshot.WriteTo(w) // The digest tells the client if it is cut short.
	return nil
}

func (h *handler) restoreSnapshot(r *http.Request) (done, error) {
	return done{}, h.server.Restore(r.Context(), r.Body)
}
