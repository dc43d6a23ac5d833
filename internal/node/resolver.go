package node

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/oci"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/layout"
)

const resolvConf = "/etc/resolv.conf"

func (t *taskRunner) resolverFile() model.HostPath {
	return layout.Join(parent(t.node.config.Dir.Driver(t.alloc.alloc.ID, t.spec.Name)), path.Base(resolvConf))
}

// usesGroupResolver reports whether the group's dns block applies. A task's own settings win.
func (t *taskRunner) usesGroupResolver() bool {
	config := t.spec.Config
	own := config.Container != nil && len(config.Container.DNSServers)+len(config.Container.DNSSearch)+len(config.Container.DNSOptions) > 0
	for _, m := range config.Mounts {
		own = own || path.Join("/", m.Target) == resolvConf
	}
	return t.alloc.group.Network.DNS != nil && t.driver.Isolated() && !own
}

func (t *taskRunner) addResolver(task *driver.Task) {
	if t.usesGroupResolver() {
		task.Mounts = append(task.Mounts, driver.Mount{Source: t.resolverFile(), Target: resolvConf, ReadOnly: true})
	}
}

// writeResolver takes from the host's file whatever the dns block leaves out.
func (t *taskRunner) writeResolver() error {
	if !t.usesGroupResolver() {
		return nil
	}
	network, env := t.alloc.group.Network, t.environment()
	expand := func(words ...string) string { return t.expand(strings.Join(words, " "), env) }
	var text strings.Builder
	var replaced []string
	for _, server := range network.DNS.Servers {
		if _, err := netip.ParseAddr(expand(server)); err != nil {
			return fmt.Errorf("the dns server %q does not come to an IP address on this node", server)
		}
		fmt.Fprintln(&text, "nameserver", expand(server))
		replaced = append(replaced, "nameserver")
	}
	if searches := network.DNS.Searches; len(searches) > 0 {
		fmt.Fprintln(&text, "search", expand(searches...))
		replaced = append(replaced, "search", "domain")
	}
	if options := network.DNS.Options; len(options) > 0 {
		fmt.Fprintln(&text, "options", expand(options...))
		replaced = append(replaced, "options")
	}
	apart := network.Bridge
	if container := t.spec.Config.Container; container != nil {
		apart = container.NetworkMode != "host"
	}
	host, err := os.ReadFile(oci.Resolver(apart))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range strings.Lines(string(host)) {
		if words := strings.Fields(line); len(words) > 0 && !slices.Contains(replaced, words[0]) {
			fmt.Fprintln(&text, strings.TrimSpace(line))
		}
	}
	file := string(t.resolverFile())
	return errors.Join(os.WriteFile(file, []byte(text.String()), 0o644), os.Chmod(file, 0o644))
}
