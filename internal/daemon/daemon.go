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
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/containerd"
	"github.com/berth-project/berth/internal/driver/docker"
	"github.com/berth-project/berth/internal/driver/exec"
	"github.com/berth-project/berth/internal/driver/rawexec"
	"github.com/berth-project/berth/internal/httpapi"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/internal/node/network"
	"github.com/berth-project/berth/internal/server"
	"github.com/berth-project/berth/internal/store"
)

// Version is Berth's version.
const Version = "0.1.0"

const headerTimeout = 10 * time.Second

// Run is an agent until ctx ends. Tasks and mounts outlive it, unless its data
// directory is temporary. It writes one line to out once it takes requests.
func Run(ctx context.Context, c Config, log *slog.Logger, out io.Writer) error {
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
	listener, err := listen(ctx, c)
	if err != nil {
		return err
	}
	defer listener.Close()
	st, err := store.OpenEmbedded(ctx, filepath.Join(dir.path, "server", "etcd"), log)
	if err != nil {
		return err
	}
	defer st.Close()

	a := &agent{config: c, log: log, server: server.New(st, "server", log)}
	if c.Client.Enabled {
		if a.node, err = node.Open(ctx, nodeConfig(c, dir.path, log)); err != nil {
			return err
		}
		defer a.node.Close()
	}
	return a.run(ctx, listener, dir, out)
}

type agent struct {
	config Config
	log    *slog.Logger
	server *server.Server
	// node is nil on a server that runs no tasks.
	node *node.Node
}

func (a *agent) run(ctx context.Context, listener net.Listener, dir *dataDir, out io.Writer) error {
	// The loops outlast ctx, to clear a temporary directory.
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	defer loops.Wait()
	defer stop()
	loops.Go(func() { a.server.Run(working) })
	about := httpapi.Agent{Name: a.config.Name, Datacenter: a.config.Datacenter, Version: Version, Addr: listener.Addr().String()}
	if a.node != nil {
		about.NodeID = a.node.ID()
		loops.Go(func() { a.node.Run(working, a.server) })
		select {
		case <-a.node.Ready():
		case <-ctx.Done():
			return nil
		}
	}
	if dir.temporary {
		defer func() { dir.inUse = !a.clear(working) }()
	}
	if a.config.Dev && a.node != nil {
		if err := a.runLocalPlugin(working); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "Berth %s is ready at http://%s, with its data in %s\n", Version, about.Addr, dir.path)
	return serve(ctx, listener, httpapi.New(a.server, about, a.log), a.log)
}

func listen(ctx context.Context, c Config) (net.Listener, error) {
	addr := net.JoinHostPort(c.BindAddr, strconv.Itoa(c.HTTPPort))
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the address %s is already in use: stop what listens there, or set `ports { http = … }`", addr)
	} else if err != nil {
		return nil, fmt.Errorf("open the HTTP API: %w", err)
	}
	return listener, nil
}

// serve answers requests until ctx ends. Those under way are cut off, which loses
// nothing: what they asked for is either stored or not.
func serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	api := &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn)}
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
	c.Docker.CoreMHz = cmp.Or(c.Client.CPUMHz/runtime.NumCPU(), node.CoreMHz())
	return node.Config{
		Dir:         layout.Root(filepath.Join(dataDir, "client")),
		Name:        c.Name,
		Datacenter:  c.Datacenter,
		Class:       c.Client.Class,
		Meta:        c.Client.Meta,
		Version:     Version,
		Capacity:    model.Resources{CPUMHz: c.Client.CPUMHz, MemoryMiB: c.Client.MemoryMiB},
		HostVolumes: c.Client.HostVolumes,
		Interface:   c.Client.Interface,
		Bridge:      network.Config{Path: c.Client.CNIPath, Name: c.Client.BridgeName, Subnet: c.Client.BridgeSubnet},
		Drivers: map[model.DriverName]driver.Driver{
			model.Exec: exec.New(c.Exec), model.RawExec: rawexec.New(c.RawExec),
			model.Docker: docker.New(c.Docker), model.Containerd: containerd.New(c.Containerd),
		},
		Log: log,
	}
}
