package containerd

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/berth-project/berth/internal/driver/oci"
	"github.com/berth-project/berth/internal/model"
)

const (
	hostsFile  = "/etc/hosts"
	resolvConf = "/etc/resolv.conf"
)

// addNames gives the container its own copies of the files that name hosts, unless the
// task mounts something in their place.
func addNames(spec *specs.Spec, config *model.ContainerConfig, dir runDir) (err error) {
	hostname := spec.Hostname
	if hostname == "" {
		if hostname, err = os.Hostname(); err != nil {
			return fmt.Errorf("read the host's name: %w", err)
		}
	}
	ownNetwork := oci.OwnNetwork(spec)
	files := map[string][]byte{"/etc/hostname": []byte(hostname + "\n")}
	if files[hostsFile], err = hosts(hostname, config.ExtraHosts, ownNetwork); err != nil {
		return err
	}
	if !config.NoHostDNS {
		if files[resolvConf], err = readIfPresent(oci.Resolver(ownNetwork)); err != nil {
			return err
		}
	}
	for target, content := range files {
		if slices.ContainsFunc(spec.Mounts, func(m specs.Mount) bool { return oci.Beneath(m.Destination, target) }) {
			continue
		}
		source := dir.path(path.Base(target))
		if err := errors.Join(os.WriteFile(source, content, 0o644), os.Chmod(source, 0o644)); err != nil {
			return fmt.Errorf("write the task's %s: %w", target, err)
		}
		// The copy lies on the agent's disk, which a task must not be able to fill through it.
		spec.Mounts = append(spec.Mounts, specs.Mount{Type: oci.Bind, Source: source, Destination: target, Options: []string{"bind", "private", "ro"}})
	}
	return nil
}

func hosts(hostname string, extra []string, ownNetwork bool) (content []byte, err error) {
	for _, entry := range extra {
		name, address, _ := strings.Cut(entry, ":")
		if _, err := netip.ParseAddr(address); err != nil || name == "" {
			return nil, fmt.Errorf("`extra_hosts` holds %q, which is not of the form \"name:address\"", entry)
		}
		content = fmt.Appendf(content, "%s\t%s\n", address, name)
	}
	if ownNetwork {
		return fmt.Appendf(content, "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost\n127.0.1.1\t%s\n", hostname), nil
	}
	own, err := readIfPresent(hostsFile)
	if actual, _ := os.Hostname(); hostname != actual {
		content = fmt.Appendf(content, "127.0.1.1\t%s\n", hostname)
	}
	return append(content, own...), err
}

func readIfPresent(file string) ([]byte, error) {
	content, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("copy the host's file: %w", err)
	}
	return content, nil
}
