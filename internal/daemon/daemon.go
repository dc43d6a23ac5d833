// Package daemon reads an agent's configuration, and wires its parts together.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/berth-project/berth/internal/daemon/quiet"
	"github.com/berth-project/berth/internal/httpapi"
	"github.com/berth-project/berth/internal/server"
	"github.com/berth-project/berth/internal/wire/rpc"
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
