package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-project/berth/internal/driver/containerd"
	"github.com/berth-project/berth/internal/driver/docker"
	"github.com/berth-project/berth/internal/driver/exec"
	"github.com/berth-project/berth/internal/driver/rawexec"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/network"
)

// Config is all that an agent is told.
type Config struct {
	Dev bool
	// Insecure allows an API without ACLs or TLS beyond loopback.
	Insecure   bool
	Name       string
	Datacenter string
	// DataDir is absolute. It is empty only with Dev, and then means a temporary one.
	DataDir string
	// BindAddr is the IP address of the HTTP API, and RPCAddr that of a server's rpc port.
	BindAddr, RPCAddr string
	HTTPPort, RPCPort int
	// Advertise is the host and port at which others reach the rpc port. It is empty
	// when that is for the default route to say.
	Advertise  string
	LogLevel   slog.Level
	ACL        ACLConfig
	Server     ServerConfig
	Client     ClientConfig
	Exec       exec.Config
	RawExec    rawexec.Config
	Docker     docker.Config
	Containerd containerd.Config
	// Consul is nil without a consul block.
	Consul *model.Consul
	TLS    TLSConfig
	// HTTPNames are the host names under which browsers may reach a plain API on loopback.
	HTTPNames []string
	// Paths are the files and directories that this was read from.
	Paths []string
}

// ClientConfig describes the agent's node.
type ClientConfig struct {
	Enabled bool
	// Join is unused in a server's agent, whose node belongs to that server's cluster.
	Join  Join
	Pool  string
	Class string
	Meta  map[string]string
	// CPUMHz and MemoryMiB are measured when they are zero.
	CPUMHz    int
	MemoryMiB int
	// HostVolumes have absolute paths, which need not exist yet.
	HostVolumes map[string]model.HostVolume
	// CNIPath is a list of absolute directories, separated by colons. It and the
	// settings below are empty for their defaults.
	CNIPath    string
	BridgeName string
	// BridgeSubnet is an IPv4 prefix.
	BridgeSubnet string
	// Interface is the one whose address the node's ports are on.
	Interface    string
	HostNetworks map[string]network.HostNetwork
	// Artifacts is nil without an artifact block.
	Artifacts *model.ArtifactLimits
}

// ConfigFlags is the agent's command line. What it sets wins over the files.
type ConfigFlags struct {
	Dev             bool
	Insecure        bool
	ForceNewCluster bool
	// Paths name files, or directories of them. A later one wins over an earlier one.
	Paths      []string
	DataDir    string
	Name       string
	Datacenter string
	BindAddr   string
	LogLevel   string
}

// DefaultConfig is what holds where neither a file nor a flag speaks.
func DefaultConfig() Config {
	return Config{
		Datacenter: "dc1", BindAddr: "127.0.0.1", HTTPPort: 4646, RPCPort: defaultRPCPort, LogLevel: slog.LevelInfo,
		Server: ServerConfig{CertificateTTL: defaultCertificateTTL},
	}
}

// DevConfig is the default under -dev: one agent that does everything and allows everything.
func DevConfig() Config {
	c := DefaultConfig()
	c.Dev, c.Server.Enabled, c.Client.Enabled = true, true, true
	c.Exec = exec.Config{AllowPrivileged: true, AllowCaps: []string{"ALL"}, Volumes: true}
	c.Docker = docker.Config{AllowPrivileged: true, AllowCaps: []string{"ALL"}, Volumes: true}
	c.Containerd = containerd.Config{AllowPrivileged: true, AllowCaps: []string{"ALL"}, Volumes: true}
	c.RawExec = rawexec.Config{Enabled: true}
	return c
}

// LoadConfig builds a configuration from the defaults, the files and the flags.
// The warnings are worth showing even when it fails.
func LoadConfig(flags ConfigFlags) (c Config, warnings []string, err error) {
	r := configReader{config: DefaultConfig()}
	if flags.Dev {
		r.config = DevConfig()
	}
	for _, path := range flags.Paths {
		r.readPath(path)
	}
	if err := errors.Join(r.errors...); err != nil {
		return Config{}, r.warnings, err
	}
	c = r.config
	if err := c.override(flags); err != nil {
		return Config{}, r.warnings, err
	}
	c.BindAddr, c.RPCAddr = cmp.Or(r.httpAddr, c.BindAddr), cmp.Or(c.RPCAddr, c.BindAddr)
	c.Advertise = c.advertised()
	r.reviewCluster(c)
	r.reviewTLS(c.TLS)
	if err := cmp.Or(c.check(), c.TLS.check(), c.checkExposure(), c.checkCluster()); err != nil {
		return Config{}, r.warnings, err
	}
	return c, r.warnings, nil
}

func (c *Config) override(flags ConfigFlags) (err error) {
	c.Paths, c.Insecure, c.Server.ForceNewCluster = flags.Paths, flags.Insecure, flags.ForceNewCluster
	c.Datacenter = cmp.Or(flags.Datacenter, c.Datacenter)
	if c.Name = cmp.Or(flags.Name, c.Name); c.Name == "" {
		if c.Name, err = os.Hostname(); err != nil {
			return fmt.Errorf("name the node with -node, since the host name is unknown: %w", err)
		}
	}
	if c.DataDir = cmp.Or(flags.DataDir, c.DataDir); c.DataDir != "" {
		if c.DataDir, err = filepath.Abs(c.DataDir); err != nil {
			return fmt.Errorf("find the data directory: %w", err)
		}
	}
	if flags.BindAddr != "" {
		if c.BindAddr, err = parseBindAddr(flags.BindAddr); err != nil {
			return fmt.Errorf("-bind: %w", err)
		}
	}
	if flags.LogLevel != "" {
		if c.LogLevel, err = parseLogLevel(flags.LogLevel); err != nil {
			return fmt.Errorf("-log-level: %w", err)
		}
	}
	return nil
}

func (c *Config) check() error {
	switch {
	case !c.Server.Enabled && !c.Client.Enabled:
		return errors.New("the agent has nothing to do: pass -dev, or a -config file with `server { enabled = true }`, `client { enabled = true }` or both")
	case c.DataDir == "" && !c.Dev:
		return errors.New("the agent needs a directory for its state: set data_dir or pass -data-dir")
	}
	return nil
}

func parseBindAddr(text string) (string, error) {
	if text == "" || text == "localhost" {
		return DefaultConfig().BindAddr, nil
	}
	if strings.Contains(text, "{{") {
		return "", errors.New("address templates are not built yet; write an IP address")
	}
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return "", fmt.Errorf("%q is not an IP address such as 127.0.0.1; a port belongs in `ports { … }`", text)
	}
	return addr.String(), nil
}

func parseLogLevel(text string) (slog.Level, error) {
	switch strings.ToLower(text) {
	case "trace", "debug":
		return slog.LevelDebug, nil
	case "info":
		return slog.LevelInfo, nil
	case "warn":
		return slog.LevelWarn, nil
	case "error":
		return slog.LevelError, nil
	default:
		return 0, fmt.Errorf("%q is not a log level; use debug, info, warn or error", text)
	}
}

// secretPaths are the files and directories of the agent's that lie outside its data directory.
func (c *Config) secretPaths() (absolute []string) {
	paths := append([]string{c.TLS.KeyFile, c.Server.Join.TokenFile, c.Client.Join.TokenFile, c.Docker.AuthConfig}, c.Paths...)
	if c.Server.Etcd != nil {
		paths = append(paths, c.Server.Etcd.TLS.Key)
	}
	if c.Consul != nil {
		paths = append(paths, c.Consul.KeyFile)
	}
	for _, path := range paths {
		if whole, err := filepath.Abs(path); err == nil && path != "" {
			absolute = append(absolute, whole)
		}
	}
	return absolute
}
