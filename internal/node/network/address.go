package network

import (
	"fmt"
	"net"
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

func defaultRouteInterface() string {
	routes, _ := os.ReadFile("/proc/net/route") // Without it there is no route.
	for line := range strings.Lines(string(routes)) {
		if fields := strings.Fields(line); len(fields) > 7 && fields[1] == "00000000" && fields[7] == "00000000" {
			return fields[0]
		}
	}
	return ""
}
