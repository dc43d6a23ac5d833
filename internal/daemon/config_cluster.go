package daemon

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/plan/collect"
	"github.com/berth-project/berth/internal/store"
)

const (
	defaultRPCPort        = 4647
	defaultCertificateTTL = 72 * time.Hour
	leastDownAfter        = 3 * time.Second
	// A certificate's dates are whole seconds, and it is renewed at half its life.
	leastCertificateTTL = 4 * time.Second
)

// ServerConfig describes the agent's server.
type ServerConfig struct {
	Enabled bool
	// Join has no TokenFile on the server that founds a cluster.
	Join Join
	// DownAfter is the silence until a node is down. Zero is the server's default.
	DownAfter      time.Duration
	CertificateTTL time.Duration
	Keep           collect.Limits
	// Etcd is nil for embedded etcd. Its Self is not set.
	Etcd            *store.External
	ForceNewCluster bool
}

// Join is how an agent finds its cluster, and gets in.
type Join struct {
	TokenFile string
	// Servers have a host and a port each.
	Servers []string
}

func (r *configReader) joinKeys(join *Join) configRule {
	servers := r.list(&join.Servers, parseServerAddr)
	return r.block(configRules{"retry_join": servers, "start_join": servers}, "retry_interval retry_max")
}

func (r *configReader) etcdKeys() configRule {
	return func(s setting) {
		if r.config.Server.Etcd == nil {
			r.config.Server.Etcd = new(store.External)
		}
		etcd := r.config.Server.Etcd
		r.block(configRules{
			"endpoints": r.list(&etcd.Endpoints, parseEtcdEndpoint),
			"ca_file":   r.text(&etcd.TLS.CA),
			"cert_file": r.text(&etcd.TLS.Cert),
			"key_file":  r.text(&etcd.TLS.Key),
			"username":  r.text(&etcd.Username),
			"password":  r.text(&etcd.Password),
			"prefix":    r.text(&etcd.Prefix),
		}, "")(s)
	}
}

// reviewCluster warns of keys that the rest of the configuration leaves without effect.
func (r *configReader) reviewCluster(c Config) {
	switch join := c.Server.Join; {
	case c.Server.Etcd != nil || join.TokenFile != "":
	case r.expectsPeers != nil:
		r.warn("Berth does not wait for other servers: one without join_token_file founds a cluster, as this one does. " +
			"Give each other server a copy of its server/join-token in `server { join_token_file = … }`")(*r.expectsPeers)
	case c.Server.Enabled && len(join.Servers) > 0:
		r.warnings = append(r.warnings, "retry_join has no effect without server.join_token_file: with an empty data directory, this server founds a cluster of its own")
	}
	if c.Server.Enabled && c.Server.Etcd != nil && c.Server.Join.TokenFile != "" {
		r.warnings = append(r.warnings, "server.join_token_file has no effect, because the servers of an external etcd meet there")
	}
	if c.Server.Enabled && c.Server.Join.TokenFile == "" && len(c.Client.Join.Servers) > 0 {
		r.warnings = append(r.warnings, "client.servers has no effect, because the node of a server's agent belongs to that server's cluster")
	}
}

func (c *Config) checkCluster() error {
	s := c.Server
	switch embedded := s.Enabled && s.Etcd == nil; {
	case s.ForceNewCluster && !embedded:
		return errors.New("-force-new-cluster is only for a server with embedded etcd")
	case !s.Enabled && len(c.Client.Join.Servers) == 0:
		return errors.New("a client needs servers: name them in `client { servers = [\"HOST\"] }`, or add `server { enabled = true }`")
	case !s.Enabled:
		return nil
	case c.HTTPPort == c.RPCPort && c.BindAddr == c.RPCAddr:
		return fmt.Errorf("ports.http and ports.rpc are both %d; give each its own", c.RPCPort)
	case embedded && s.Join.TokenFile != "" && len(s.Join.Servers) == 0:
		return errors.New("a server with join_token_file needs the others' addresses: add `server_join { retry_join = [\"HOST\"] }`")
	case embedded && s.Join.TokenFile != "" && onLoopback(c.Advertise) && !slices.ContainsFunc(s.Join.Servers, onLoopback):
		return fmt.Errorf("the other servers could not reach this one at %s: set bind_addr or `addresses { rpc = … }`, or name them by a loopback address", c.Advertise)
	case embedded && s.Join.TokenFile == "" && c.Client.Enabled && c.Client.Join.TokenFile != "":
		return errors.New("the client is to join a cluster, but the server in its agent would found another: move join_token_file to the server block, or disable the server")
	case !embedded && len(s.Etcd.Endpoints) == 0:
		return errors.New("server.etcd needs endpoints, as in `endpoints = [\"https://HOST:2379\"]`")
	case !embedded && (s.Etcd.TLS.Cert == "") != (s.Etcd.TLS.Key == ""):
		return errors.New("server.etcd needs both cert_file and key_file, or neither")
	}
	return nil
}

// advertised completes advertise.rpc from the rpc port's own address.
func (c *Config) advertised() string {
	switch {
	case c.Advertise != "":
		return withPort(c.Advertise, c.RPCPort)
	case netip.MustParseAddr(c.RPCAddr).IsUnspecified():
		return ""
	default:
		return withPort(c.RPCAddr, c.RPCPort)
	}
}

func onLoopback(addr string) bool {
	parsed, _ := netip.ParseAddrPort(addr) // A name has no address, which is not loopback.
	return parsed.Addr().IsLoopback() || strings.HasPrefix(addr, "localhost:")
}

func withPort(addr string, port int) string {
	if _, _, err := net.SplitHostPort(addr); err == nil {
		return addr
	}
	return net.JoinHostPort(strings.Trim(addr, "[]"), strconv.Itoa(port))
}

var hostNamePattern = regexp.MustCompile(`^\w([\w.-]*)$`)

func parseServerAddr(text string) (string, error) {
	if strings.Contains(text, "{{") || strings.Contains(text, "provider=") {
		return "", errors.New("address templates and cloud auto-join are not built; write a host name or an IP address")
	}
	addr := withPort(text, defaultRPCPort)
	host, port, err := net.SplitHostPort(addr)
	number, badPort := strconv.ParseUint(port, 10, 16)
	ip, notIP := netip.ParseAddr(host)
	switch {
	case err != nil || badPort != nil || number == 0 || notIP != nil && !hostNamePattern.MatchString(host):
		return "", fmt.Errorf("%q is not a host with an optional port, such as 10.0.0.1:%d", text, defaultRPCPort)
	case ip.IsUnspecified():
		return "", fmt.Errorf("%s names no machine; write an address at which others reach the server", host)
	}
	return addr, nil
}

// parseAdvertised leaves a missing port missing, since ports.rpc may come later.
func parseAdvertised(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	_, err := parseServerAddr(text)
	return text, err
}

// parseEtcdEndpoint does not quote the text, which may hold a password.
func parseEtcdEndpoint(text string) (string, error) {
	if u, err := url.Parse(text); text == "" || strings.Contains(text, "://") && (err != nil || u.User != nil) {
		return "", errors.New("expected an address such as https://10.0.0.1:2379; a login belongs in username and password")
	}
	return text, nil
}

var poolPattern = regexp.MustCompile(`^[\w-]{0,128}$`)

func parsePool(text string) (string, error) {
	if text == "all" {
		return "", errors.New(`"all" stands for every pool in a job, so no node can be in it`)
	}
	if !poolPattern.MatchString(text) {
		return "", fmt.Errorf("%q cannot name a pool; use at most 128 letters, digits, dashes and underscores", text)
	}
	return text, nil
}
