package oci

import (
	"bytes"
	"os"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

const (
	hostResolver = "/etc/resolv.conf"
	// systemd-resolved answers on the host's loopback, and lists its own servers in this file.
	systemdStub     = "127.0.0.53"
	systemdResolver = "/run/systemd/resolve/resolv.conf"
)

// OwnNetwork reports whether the spec's task is outside the host's network.
func OwnNetwork(spec *specs.Spec) bool {
	return slices.ContainsFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.NetworkNamespace })
}

// Resolver returns the host's file that should be a task's /etc/resolv.conf.
func Resolver(ownNetwork bool) string {
	content, _ := os.ReadFile(hostResolver) // Whoever opens it next reports the error.
	if _, err := os.Stat(systemdResolver); err == nil && ownNetwork && bytes.Contains(content, []byte(systemdStub)) {
		return systemdResolver
	}
	return hostResolver
}
