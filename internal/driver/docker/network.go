package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

func (p *plan) addNetwork(ctx context.Context, api *api, task *driver.Task) error {
	options := task.Config.Container
	servers := make([]netip.Addr, len(options.DNSServers))
	for i, server := range options.DNSServers {
		var err error
		if servers[i], err = netip.ParseAddr(server); err != nil {
			return fmt.Errorf("`dns_servers`: %w", err)
		}
	}
	if task.Network.Namespace != "" && options.NetworkMode != "host" {
		return p.joinGroup(ctx, api, task)
	}
	p.config.Hostname = options.Hostname
	p.host.DNS, p.host.DNSSearch, p.host.ExtraHosts = servers, options.DNSSearch, options.ExtraHosts
	p.host.DNSOptions, p.host.NetworkMode = options.DNSOptions, container.NetworkMode(options.NetworkMode)
	if err := p.addEndpoint(options); err != nil {
		return err
	}
	if p.host.NetworkMode.IsHost() || p.host.NetworkMode.IsNone() || len(options.Ports) == 0 {
		return nil
	}
	return p.publish(task.Network, options.Ports)
}

// addEndpoint gives the container the names and addresses that it asks for on its network.
func (p *plan) addEndpoint(options *model.ContainerConfig) error {
	if len(options.Aliases) == 0 && options.IPv4Address+options.IPv6Address == "" {
		return nil
	}
	var fixed network.EndpointIPAMConfig
	if err := cmp.Or(fixed.IPv4Address.UnmarshalText([]byte(options.IPv4Address)), fixed.IPv6Address.UnmarshalText([]byte(options.IPv6Address))); err != nil {
		return fmt.Errorf("`ipv4_address` or `ipv6_address`: %w", err)
	}
	p.endpoints = &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{
		options.NetworkMode: {Aliases: options.Aliases, IPAMConfig: &fixed},
	}}
	return nil
}

// publish maps ports of the node's address to the container, for TCP and UDP.
func (p *plan) publish(group driver.Network, labels []string) error {
	p.config.ExposedPorts, p.host.PortBindings = network.PortSet{}, network.PortMap{}
	for _, label := range slices.Compact(slices.Sorted(slices.Values(labels))) {
		i := slices.IndexFunc(group.Ports, func(port model.Port) bool { return port.Label == label })
		if i < 0 {
			return fmt.Errorf("`ports` names %q, which is not a port in the group's network block", label)
		}
		port := group.Ports[i]
		address, err := netip.ParseAddr(cmp.Or(port.Address, group.Address))
		if err != nil {
			return fmt.Errorf("publish `ports` on the node's address: %w", err)
		}
		for _, protocol := range []network.IPProtocol{network.TCP, network.UDP} {
			inner, _ := network.PortFrom(uint16(cmp.Or(port.To, port.Host)), protocol)
			p.config.ExposedPorts[inner] = struct{}{}
			p.host.PortBindings[inner] = append(p.host.PortBindings[inner], network.PortBinding{HostIP: address, HostPort: strconv.Itoa(port.Host)})
		}
	}
	return nil
}

// joinGroup shares the network of the group's holder. The engine then also shares the
// holder's names, so a task with settings of its own gets files of its own.
func (p *plan) joinGroup(ctx context.Context, api *api, task *driver.Task) error {
	options, at := task.Config.Container, placeOf(task)
	if options.Hostname != "" {
		return fmt.Errorf("%w: Docker cannot set `hostname` on one task behind a bridge; set it in the group's network block", driver.ErrForbidden)
	}
	holder, err := holderSlot(task.Network.ID).inspect(ctx, api)
	if err != nil {
		return fmt.Errorf("find the holder of the group's network %s: %w", task.Network.Namespace, err)
	}
	if !holder.State.Running || !sameFile(holder.NetworkSettings.SandboxKey, string(task.Network.Namespace)) {
		return fmt.Errorf("the group's network %s is not the one that Docker holds", task.Network.Namespace)
	}
	p.host.NetworkMode = container.NetworkMode("container:" + holder.ID)
	if len(options.ExtraHosts) > 0 {
		if err := p.amend(at, hostsFile, holder.HostsPath, func(text string) string { return withHosts(text, options.ExtraHosts) }); err != nil {
			return err
		}
	}
	if len(options.DNSServers)+len(options.DNSSearch)+len(options.DNSOptions) == 0 {
		return nil
	}
	return p.amend(at, resolverFile, holder.ResolvConfPath, func(text string) string { return withResolvers(text, options) })
}

// amend mounts a changed copy of one of the holder's files in /etc, unless the task mounts its own.
func (p *plan) amend(at place, name, original string, change func(string) string) error {
	target := "/etc/" + name
	if p.mounts(target) {
		return nil
	}
	text, err := os.ReadFile(original)
	if err == nil {
		err = errors.Join(at.write(name, []byte(change(string(text)))), os.Chmod(at.path(name), 0o644))
	}
	if err != nil {
		return fmt.Errorf("write the task's %s: %w", target, err)
	}
	p.mount(mount.Mount{Type: mount.TypeBind, Source: at.path(name), Target: target, ReadOnly: true})
	return nil
}

func withHosts(text string, hosts []string) string {
	for _, host := range hosts {
		name, address, _ := strings.Cut(host, ":")
		text += address + "\t" + name + "\n"
	}
	return text
}

func withResolvers(text string, options *model.ContainerConfig) string {
	var lines []string
	for _, server := range options.DNSServers {
		lines = append(lines, "nameserver "+server)
	}
	if len(options.DNSSearch) > 0 {
		lines = append(lines, "search "+strings.Join(options.DNSSearch, " "))
	}
	if len(options.DNSOptions) > 0 {
		lines = append(lines, "options "+strings.Join(options.DNSOptions, " "))
	}
	for line := range strings.Lines(text) {
		replaced := len(options.DNSServers) > 0 && strings.HasPrefix(line, "nameserver") ||
			len(options.DNSOptions) > 0 && strings.HasPrefix(line, "options") ||
			len(options.DNSSearch) > 0 && (strings.HasPrefix(line, "search") || strings.HasPrefix(line, "domain"))
		if !replaced {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
