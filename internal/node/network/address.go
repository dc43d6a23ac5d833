package network

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
)

// Address returns the IPv4 address of the named interface. Without a name it takes
// the one that has the default route, or else loopback.
func Address(name string) (string, error) {
	named := name != ""
	if !named {
		name = defaultRouteInterface()
	}
	if device, err := net.InterfaceByName(name); err == nil {
		addresses, _ := device.Addrs() // None is as good as unreadable.
		for _, address := range addresses {
			if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil {
				return network.IP.String(), nil
			}
		}
	}
	if named {
		return "", fmt.Errorf("network_interface %q does not exist, or has no IPv4 address", name)
	}
	return "127.0.0.1", nil
}

// HostNetwork picks some of the machine's addresses. What is unset picks all.
type HostNetwork struct {
	Interface string
	Subnet    netip.Prefix
}

// Addresses returns the first IPv4 address of each network that has one.
func Addresses(networks map[string]HostNetwork) map[string]string {
	if len(networks) == 0 {
		return nil
	}
	found := map[string]string{}
	devices, _ := net.Interfaces() // None is as good as unreadable.
	for _, device := range devices {
		addresses, _ := device.Addrs()
		for _, address := range addresses {
			own, err := netip.ParsePrefix(address.String())
			if err != nil || !own.Addr().Is4() {
				continue
			}
			for name, n := range networks {
				if found[name] == "" && (n.Interface == "" || n.Interface == device.Name) && (!n.Subnet.IsValid() || n.Subnet.Contains(own.Addr())) {
					found[name] = own.Addr().String()
				}
			}
		}
	}
	return found
}

func defaultRouteInterface() string {
	routes, _ := os.ReadFile("/proc/net/route") // Without it there is no route.
	for line := range strings.Lines(string(routes)) {
		if fields := strings.Fields(line); len(fields) > 7 && fields[1] == "00000000" && fields[7] == "00000000" {
			return fields[0]
		}
	}
	return ""
}
