package daemon

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"

	"github.com/berth-project/berth/internal/node/network"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/server"
	"github.com/berth-project/berth/internal/store"
	"github.com/berth-project/berth/internal/wire/rpc"
	"github.com/berth-project/berth/internal/wire/trust"
)

var errNoQuorum = problem.New(problem.NoQuorum, "this server is starting, and waits for a quorum of its cluster's servers")

// openServer returns once the server has the state, and answers on its rpc port.
func (a *agent) openServer(ctx context.Context) error {
	spreadOverThreads()
	self, err := a.self()
	if err != nil {
		return err
	}
	listener, err := listen(ctx, "rpc", a.config.RPCAddr, a.config.RPCPort)
	if err != nil {
		return err
	}
	a.onStop(func() { _ = listener.Close() }) // The port has closed it, if it ever served.
	keyring, err := a.keyring()
	if err != nil {
		return err
	}
	open := a.openEmbedded
	if a.config.Server.Etcd != nil {
		open = a.openExternal
	}
	st, keeper, err := open(ctx, self, keyring, listener)
	if err != nil {
		return err
	}
	a.start(func(ctx context.Context) { keeper.Follow(ctx, st, a.log) })
	a.server = server.New(st, server.Config{Name: self.Name, Log: a.log, DownAfter: a.config.Server.DownAfter, Keep: a.config.Server.Keep, Relay: a.port.Relay})
	servers := &roster{store: st, self: self}
	a.start(servers.follow)
	a.port.Open(rpc.Backend{Name: self.Name, Server: a.server, Store: st, Servers: servers.addresses, AddMember: rpc.SeatWith(st.AddMember), Keys: st.Keys})
	a.start(a.server.Run)
	a.start(func(ctx context.Context) {
		select {
		case <-st.Done():
			a.fail(st.Err())
		case <-ctx.Done():
		}
	})
	return nil
}

// self is the server as the others see it.
func (a *agent) self() (store.Self, error) {
	c := a.config
	self := store.Self{Name: c.Name, Addr: c.Advertise, HTTPAddr: a.about.Addr, Datacenter: c.Datacenter, Version: Version, Format: store.Format}
	if self.Addr == "" {
		ip, err := network.Address("")
		if err != nil || netip.MustParseAddr(ip).IsLoopback() && len(c.Server.Join.Servers) > 0 {
			return self, errors.New("the rpc port is bound to every address, and no default route says which one others can reach: set `advertise { rpc = … }`")
		}
		self.Addr = withPort(ip, c.RPCPort)
	}
	if netip.MustParseAddr(c.BindAddr).IsUnspecified() {
		host, _, _ := net.SplitHostPort(self.Addr) // It was given a port above.
		self.HTTPAddr = net.JoinHostPort(host, strconv.Itoa(c.HTTPPort))
	}
	return self, nil
}

// openPort puts the server's certificate on disk, and serves with it.
func (a *agent) openPort(authority *trust.Authority, listener net.Listener) (*trust.Keeper, error) {
	keeper, err := trust.NewKeeper(trust.ServerFiles(a.dir.server()), authority, a.config.Server.CertificateTTL)
	if err != nil {
		return nil, err
	}
	a.port = rpc.NewPort(keeper, a.log)
	a.start(func(ctx context.Context) { keeper.Rotate(ctx, a.log) })
	a.start(func(ctx context.Context) { a.port.Serve(ctx, listener) })
	return keeper, nil
}

func (a *agent) openEmbedded(ctx context.Context, self store.Self, keyring store.Keyring, listener net.Listener) (*store.Store, *trust.Keeper, error) {
	files, join := trust.ServerFiles(a.dir.server()), a.config.Server.Join
	authority, err := a.embeddedAuthority(ctx, files)
	if err != nil {
		return nil, nil, err
	}
	keeper, err := a.openPort(authority, listener)
	if err != nil {
		return nil, nil, err
	}
	embedded := store.Embedded{
		Dir: a.dir.etcd(), Self: self, TLS: store.TLSFiles{CA: files.CA, Cert: files.Cert, Key: files.Key},
		Alone: a.config.Server.ForceNewCluster, ServePeers: a.port.ServePeers, Keyring: keyring,
	}
	if join.TokenFile != "" {
		embedded.Join = func(ctx context.Context) (store.Seat, error) {
			defer a.gate.waitFor(errNoQuorum)
			return keepJoining(ctx, a, func() (store.Seat, error) { return rpc.AddMember[store.Seat](ctx, join.Servers, keeper, self) })
		}
	}
	a.gate.waitFor(errNoQuorum)
	st, err := store.OpenEmbedded(ctx, embedded, a.log)
	if err != nil {
		return nil, nil, err
	}
	a.onStop(st.Close)
	if authority, err = a.establish(ctx, st, authority); err != nil {
		return nil, nil, err
	}
	return st, keeper, keeper.Adopt(authority)
}

// openExternal needs no token: whoever can write to that etcd gets the keys, and with them the authority.
func (a *agent) openExternal(ctx context.Context, self store.Self, keyring store.Keyring, listener net.Listener) (*store.Store, *trust.Keeper, error) {
	external := *a.config.Server.Etcd
	external.Self, external.Keyring = self, keyring
	st, err := keepJoining(ctx, a, func() (*store.Store, error) { return store.OpenExternal(ctx, external, a.log) })
	if err != nil {
		return nil, nil, err
	}
	a.onStop(st.Close)
	if st.State().Authority() == nil {
		if err := a.checkOwnNode(""); err != nil {
			return nil, nil, err
		}
	}
	authority, err := trust.NewAuthority()
	if err == nil {
		authority, err = a.establish(ctx, st, authority)
	}
	if err == nil {
		err = a.checkOwnNode(authority.Cluster())
	}
	if err != nil {
		return nil, nil, err
	}
	keeper, err := a.openPort(authority, listener)
	if err != nil {
		return nil, nil, err
	}
	return st, keeper, keeper.Adopt(authority)
}

func (a *agent) establish(ctx context.Context, st *store.Store, candidate *trust.Authority) (*trust.Authority, error) {
	return keepJoining(ctx, a, func() (*trust.Authority, error) {
		authority, err := trust.Establish(ctx, st, candidate)
		if err != nil {
			return nil, cmp.Or(st.Err(), err)
		}
		return authority, nil
	})
}
