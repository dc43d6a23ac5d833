package daemon

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/network"
)

// hostVolume reads one host_volume block, whose key is its label. It replaces an
// earlier block of that name.
func (r *configReader) hostVolume(s setting) {
	var volume model.HostVolume
	mistakes := len(r.errors)
	r.block(configRules{
		"path":      configValue(r, &volume.Path, parseHostPath),
		"read_only": r.flag(&volume.ReadOnly),
	}, "")(s)
	switch client := &r.config.Client; {
	case len(r.errors) > mistakes:
	case volume.Path == "":
		r.refuse(s, "a host volume needs a name and a path, as in `host_volume \"data\" { path = \"/srv/data\" }`")
	case client.HostVolumes == nil:
		client.HostVolumes = map[string]model.HostVolume{s.key: volume}
	default:
		client.HostVolumes[s.key] = volume
	}
}

// hostNetwork reads one host_network block, whose key is its label. One that Berth cannot
// follow draws a warning, and the node then takes no port that names it.
func (r *configReader) hostNetwork(s setting) {
	var device, cidr string
	r.block(configRules{"interface": r.text(&device), "cidr": r.text(&cidr)}, "reserved_ports")(s)
	subnet, malformed := netip.ParsePrefix(cidr)
	switch _, err := parseInterfaceName(device); {
	case s.key == "default":
		r.warn("has no effect: network_interface chooses the default network")(s)
	case err != nil:
		r.warn("has no effect: " + err.Error())(s)
	case cidr == "" && device == "", cidr != "" && (malformed != nil || !subnet.Addr().Is4()):
		r.warn(`has no effect without an interface, or an IPv4 cidr such as "10.0.0.0/8"`)(s)
	default:
		if r.config.Client.HostNetworks == nil {
			r.config.Client.HostNetworks = map[string]network.HostNetwork{}
		}
		r.config.Client.HostNetworks[s.key] = network.HostNetwork{Interface: device, Subnet: subnet}
	}
}

func parseHostPath(text string) (model.HostPath, error) {
	if !filepath.IsAbs(text) {
		return "", fmt.Errorf("%q is not an absolute path", text)
	}
	return model.HostPath(filepath.Clean(text)), nil
}

func parseSearchPath(text string) (string, error) {
	for _, dir := range filepath.SplitList(text) {
		if _, err := parseHostPath(dir); err != nil {
			return "", err
		}
	}
	return text, nil
}

// interfaceNamePattern is what Linux accepts, or nothing.
var interfaceNamePattern = regexp.MustCompile(`^[^\s/:\x00]*$`)

func parseInterfaceName(text string) (string, error) {
	const maxBytes = 15
	if strings.Contains(text, "{{") {
		return "", errors.New("address templates are not built yet; write the interface's name")
	}
	if len(text) > maxBytes || text == "." || text == ".." || !interfaceNamePattern.MatchString(text) {
		return "", fmt.Errorf("%q cannot name a network interface; use at most %d bytes, without spaces, slashes or colons", text, maxBytes)
	}
	return text, nil
}

func parseSubnet(text string) (string, error) {
	// The smallest subnet with an address for the bridge and one for an allocation.
	const maxBits = 30
	if text == "" {
		return "", nil
	}
	subnet, err := netip.ParsePrefix(text)
	switch {
	case err != nil || !subnet.Addr().Is4():
		return "", fmt.Errorf("%q is not an IPv4 subnet such as 172.26.64.0/20", text)
	case subnet.Bits() > maxBits:
		return "", fmt.Errorf("%s has no room for an allocation; use /%d or a larger subnet", text, maxBits)
	case subnet != subnet.Masked():
		return "", fmt.Errorf("%s is an address within a subnet; did you mean %s?", text, subnet.Masked())
	}
	return text, nil
}
