// Package daemon reads an agent's configuration, and wires its parts together.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/berth-project/berth/internal/daemon/quiet"
	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/containerd"
	"github.com/berth-project/berth/internal/driver/docker"
	"github.com/berth-project/berth/internal/driver/exec"
	"github.com/berth-project/berth/internal/driver/rawexec"
	"github.com/berth-project/berth/internal/httpapi"
	"github.com/berth-project/berth/internal/httpapi/admit"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/internal/node/network"
	"github.com/berth-project/berth/internal/server"
	"github.com/berth-project/berth/internal/wire/rpc"
	"github.com/berth-project/berth/internal/wire/trust"
)

// Version is Berth's version.
const Version = "0.2.0"

// Run is an agent until ctx ends. Tasks and mounts outlive it, unless its data
// directory is temporary. It writes one line to out once it has joined its cluster.
func Run(ctx context.Context, c Config, log *slog.Logger, out io.Writer) error {
	log = quiet.Repeats(log)
	if c.Client.Enabled && os.Geteuid() != 0 {
		return errors.New("the agent must run as root, because it mounts volumes and isolates tasks")
	}
	dir, err := openDataDir(c.DataDir)
	if err != nil {
		return err
	}
	defer dir.close(log)
	if shown := c.Exec.Shows(dir.path); c.Client.Enabled && shown != "" {
		return fmt.Errorf("every exec task would see the data directory, since it lies in %s: move it, as to /var/lib/berth, or set chroot_env", shown)
	}
	if c.Client.Enabled {
		if err := dir.refuseCopy(); err != nil {
			return err
		}
	}
	a := &agent{config: c, log: log, dir: dir, gate: newGate()}
	listener, err := a.listenHTTP(ctx)
	if err != nil {
		return err
	}
	a.about = httpapi.Agent{Name: c.Name, Datacenter: c.Datacenter, Version: Version, Addr: listener.Addr().String(), Names: c.HTTPNames}
	running, fail := context.WithCancelCause(ctx)
	a.fail = fail
	defer a.stop()
	a.start(func(context.Context) { fail(serve(running, listener, a.front(), log)) })

	if err = a.open(running); err == nil {
		fmt.Fprintf(out, "Berth %s is ready at %s://%s, with its data in %s\n", Version, c.TLS.scheme(), a.about.Addr, dir.path)
		<-running.Done()
	}
	if fail(err); ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

// agent is the parts of a process. They stop in the reverse order of their start: the
// node takes its leave while the server runs, and etcd while the rpc port is open.
type agent struct {
	config Config
	log    *slog.Logger
	dir    *dataDir
	about  httpapi.Agent
	gate   *gate
	// fail ends the agent with a cause.
	fail  func(error)
	stops []func()

	// server and port are nil in an agent that has only a node.
	server *server.Server
	port   *rpc.Port
}

// start runs a part until it is that part's turn to stop.
func (a *agent) start(run func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	a.onStop(func() { cancel(); running.Wait() })
}

func (a *agent) onStop(stop func()) { a.stops = append(a.stops, stop) }

func (a *agent) stop() {
	for _, stop := range slices.Backward(a.stops) {
		stop()
	}
}

// open returns once the agent has joined.
func (a *agent) open(ctx context.Context) (err error) {
	if a.config.Server.Enabled {
		err = a.openServer(ctx)
	} else {
		err = a.checkNodeToken()
	}
	if err != nil {
		return err
	}
	if a.server != nil {
		a.applyACL(ctx)
	}
	if a.config.Client.Enabled {
		if err := a.openNode(ctx); err != nil {
			return err
		}
	}
	if a.server == nil {
		return nil
	}
	if a.dir.temporary {
		a.onStop(func() { a.dir.inUse = !a.clear(context.WithoutCancel(ctx)) })
	}
	if a.config.Dev && a.config.Client.Enabled {
		if err := a.runLocalPlugin(ctx); err != nil {
			return err
		}
	}
	a.gate.open(httpapi.New(a.server, a.about, a.log))
	return nil
}

// openNode returns once the node has its first assignment.
func (a *agent) openNode(ctx context.Context) error {
	n, err := node.Open(ctx, nodeConfig(a.config, a.dir.path, a.log))
	if err != nil {
		return err
	}
	a.onStop(n.Close)
	if err := a.dir.notePlace(); err != nil {
		a.log.Warn("cannot note where the data directory is", "error", err)
	}
	credentials, err := trust.OpenCredentials(a.dir.nodeTrust())
	if err != nil {
		return err
	}
	dialer := rpc.NewDialer(rpc.DialerConfig{
		Node: n.ID(), Credentials: credentials, Home: a.port, Log: a.log,
		TokenFile: a.config.Client.Join.TokenFile, Servers: a.config.Client.Join.Servers, LearntFile: a.dir.learntServers(),
	})
	a.about.NodeID, a.about.Linked, a.about.Metrics = n.ID(), n.Linked, n.Metrics()
	a.about.Grant = n.Grant
	switch {
	case a.server == nil:
		a.gate.open(httpapi.Alone(a.about, dialer.Servers, a.log))
	case !a.config.Dev || a.server.State().Recovery() != nil:
		// The node may wait long, and the API is the way out. Only -dev has its plugin to submit first.
		a.gate.open(httpapi.New(a.server, a.about, a.log))
	}
	a.start(dialer.Rotate)
	a.start(func(ctx context.Context) {
		if err := n.Run(ctx, dialer); err != nil {
			a.fail(err)
		}
	})
	select {
	case <-n.Ready():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// listen opens the port that the key names in the configuration.
func listen(ctx context.Context, key, ip string, port int) (net.Listener, error) {
	addr := net.JoinHostPort(ip, strconv.Itoa(port))
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the address %s is already in use: stop what listens there, or set `ports { %s = … }`", addr, key)
	} else if err != nil {
		return nil, fmt.Errorf("open the %s port: %w", key, err)
	}
	return listener, nil
}

// serve answers requests until ctx ends. Those under way are cut off, which loses
// nothing: what they asked for is either stored or not.
func serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	api := &http.Server{Handler: handler, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn)}
	admit.Usual().Apply(api)
	defer context.AfterFunc(ctx, func() { _ = api.Close() })() // Serve reports what matters.
	if err := api.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve the HTTP API: %w", err)
	}
	return nil
}

func nodeConfig(c Config, dataDir string, log *slog.Logger) node.Config {
	if c.Dev && c.Client.Interface == "" {
		c.Client.Interface = "lo"
	}
	c.Exec.Secret = c.secretPaths()
	c.Docker.CoreMHz = cmp.Or(c.Client.CPUMHz/runtime.NumCPU(), node.CoreMHz())
	return node.Config{
		Dir:          layout.Root(filepath.Join(dataDir, "client")),
		Name:         c.Name,
		Datacenter:   c.Datacenter,
		Class:        c.Client.Class,
		Pool:         c.Client.Pool,
		Meta:         c.Client.Meta,
		Version:      Version,
		Capacity:     model.Resources{CPUMHz: c.Client.CPUMHz, MemoryMiB: c.Client.MemoryMiB},
		HostVolumes:  c.Client.HostVolumes,
		Artifacts:    *cmp.Or(c.Client.Artifacts, new(model.DefaultArtifactLimits())),
		Consul:       c.Consul,
		ACL:          c.ACL.Enabled,
		Interface:    c.Client.Interface,
		HostNetworks: c.Client.HostNetworks,
		Bridge:       network.Config{Path: c.Client.CNIPath, Name: c.Client.BridgeName, Subnet: c.Client.BridgeSubnet},
		Drivers: map[model.DriverName]driver.Driver{
			model.Exec: exec.New(c.Exec), model.RawExec: rawexec.New(c.RawExec),
			model.Docker: docker.New(c.Docker), model.Containerd: containerd.New(c.Containerd),
		},
		Log: log,
	}
}
