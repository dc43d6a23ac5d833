// Package network gives a group a network namespace behind the node's bridge, through
// the standard CNI plugins.
package network

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"

	"github.com/berth-project/berth/internal/model"
)

const (
	defaultPath   = "/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni"
	defaultName   = "berth"
	defaultSubnet = "172.26.64.0/20"
)

// pluginList takes the bridge's name, its subnet, and the directory of its leases.
const pluginList = `{
  "cniVersion": "0.4.0",
  "name": "berth",
  "plugins": [
    {"type": "loopback"},
    {
      "type": "bridge", "bridge": %s, "isGateway": true, "ipMasq": true, "hairpinMode": true,
      "ipam": {"type": "host-local", "ranges": [[{"subnet": %s}]], "routes": [{"dst": "0.0.0.0/0"}], "dataDir": %s}
    },
    {"type": "firewall", "backend": "iptables"},
    {"type": "portmap", "capabilities": {"portMappings": true}, "snat": true}
  ]
}`

// Config describes the node's bridge. What is empty has a default.
type Config struct {
	// Path lists the directories of the CNI plugins, separated by colons.
	Path   string
	Name   string
	Subnet string
}

// Bridge connects namespaces to the node's bridge.
type Bridge struct {
	path    []string
	cni     *libcni.CNIConfig
	plugins *libcni.NetworkConfigList
}

// NewBridge touches nothing yet. The plugins keep their leases and results in dir.
func NewBridge(config Config, dir model.HostPath) (*Bridge, error) {
	quoted := func(text string) []byte {
		out, _ := json.Marshal(text) // A string always encodes.
		return out
	}
	plugins, err := libcni.ConfListFromBytes(fmt.Appendf(nil, pluginList,
		quoted(cmp.Or(config.Name, defaultName)), quoted(cmp.Or(config.Subnet, defaultSubnet)), quoted(string(dir))))
	if err != nil {
		return nil, fmt.Errorf("describe the bridge: %w", err)
	}
	path := filepath.SplitList(cmp.Or(config.Path, defaultPath))
	return &Bridge{path: path, cni: libcni.NewCNIConfigWithCacheDir(path, string(dir), nil), plugins: plugins}, nil
}

// Lacks says why the node cannot offer a bridge network, or returns "".
func (b *Bridge) Lacks() string {
	for _, plugin := range []string{"loopback", "bridge", "host-local", "firewall", "portmap"} {
		if _, err := invoke.FindInPath(plugin, b.path); err != nil {
			return fmt.Sprintf("the CNI plugin %q is not in %s; install the CNI plugins, or set cni_path", plugin, strings.Join(b.path, ":"))
		}
	}
	if _, err := exec.LookPath("iptables"); err != nil {
		return "iptables, which the CNI plugins run, is not on the agent's PATH"
	}
	return ""
}

// Group is one allocation's place behind the bridge.
type Group struct {
	ID string
	// Namespace is the file that keeps the namespace alive. While it exists, there may
	// be something to undo.
	Namespace model.HostPath
	Address   string
	Ports     []model.Port
}

// connected exists once the plugins have all succeeded.
func (g Group) connected() string { return string(g.Namespace) + ".connected" }

// Up connects the group, unless it is connected already. It uses the namespace in the
// file given, or makes one if that is empty.
func (b *Bridge) Up(ctx context.Context, g Group, given model.HostPath) error {
	if _, err := os.Stat(g.connected()); err == nil && pinned(g.Namespace, given) {
		return nil
	}
	if err := b.Down(ctx, g); err != nil {
		return err
	}
	if err := pin(g.Namespace, given); err != nil {
		return err
	}
	if _, err := b.cni.AddNetworkList(ctx, b.plugins, g.runtime(g.Namespace)); err != nil {
		return fmt.Errorf("connect to the bridge: %w", err)
	}
	return os.WriteFile(g.connected(), nil, 0o600)
}

// Down undoes all or part of Up, also after a reboot. It may be repeated.
func (b *Bridge) Down(ctx context.Context, g Group) error {
	if _, err := os.Lstat(string(g.Namespace)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.Remove(g.connected()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var namespace model.HostPath
	if pinned(g.Namespace, "") {
		namespace = g.Namespace
	}
	if err := b.cni.DelNetworkList(ctx, b.plugins, g.runtime(namespace)); err != nil {
		return fmt.Errorf("disconnect from the bridge: %w", err)
	}
	return unpin(g.Namespace)
}

type portMapping struct {
	HostPort      int    `json:"hostPort"`
	ContainerPort int    `json:"containerPort"`
	Protocol      string `json:"protocol"`
	HostIP        string `json:"hostIP"`
}

func (g Group) runtime(namespace model.HostPath) *libcni.RuntimeConf {
	var mappings []portMapping
	for _, port := range g.Ports {
		for _, protocol := range []string{"tcp", "udp"} {
			mappings = append(mappings, portMapping{HostPort: port.Host, ContainerPort: port.To, Protocol: protocol, HostIP: cmp.Or(port.Address, g.Address)})
		}
	}
	return &libcni.RuntimeConf{ContainerID: g.ID, NetNS: string(namespace), IfName: "eth0", CapabilityArgs: map[string]any{"portMappings": mappings}}
}
