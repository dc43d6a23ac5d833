package nomadcompat

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// portLabelPattern keeps a label usable in the name of an environment variable.
var portLabelPattern = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,63}$`)

// groupNetwork is a group's network, with the place where each port was written.
type groupNetwork struct {
	model.Network
	portAt map[string]field
}

// toNetwork also takes the ports of the older network block in a task's resources,
// which become the group's.
func (g groupIn) toNetwork() groupNetwork {
	n := groupNetwork{portAt: map[string]field{}}
	for i, block := range g.group.Networks {
		at := g.at.child("network").index(i)
		if i > 0 {
			at.refuse("there is already a network block in this group; merge the two")
			break
		}
		n.Bridge = isBridge(at.child("mode"), block.Mode)
		n.DNS = g.toDNS(at.child("dns"), orZero(block.DNS))
		if n.Bridge {
			n.Hostname = at.child("hostname").argument(block.Hostname)
		}
		n.add(at, block)
	}
	for _, task := range g.group.Tasks {
		for i, block := range task.Resources.Networks {
			at := g.at.child("task").key(task.Name).child("resources").child("network").index(i)
			if block.Mode != "" && block.Mode != "host" {
				at.child("mode").refuse("mode is not supported yet within resources; move the network block to the group")
			}
			if block.DNS != nil {
				at.child("dns").refuse("dns is not supported yet within resources; move the network block to the group")
			}
			n.add(at, block)
		}
		if model.DriverName(task.Driver) == model.Docker {
			n.mapPorts(options{g.at.child("task").key(task.Name).child("config"), task.Config})
		}
	}
	slices.SortFunc(n.Ports, func(a, b model.Port) int { return cmp.Compare(a.Label, b.Label) })
	return n
}

func (g groupIn) toDNS(at field, dns api.DNSConfig) *model.DNS {
	if len(dns.Servers)+len(dns.Searches)+len(dns.Options) == 0 {
		return nil
	}
	for _, server := range dns.Servers {
		if !isReference(server) && !isAddress(server) {
			at.child("servers").refuse("%q in servers is not an IP address", server)
		}
	}
	for _, task := range g.group.Tasks {
		if task.Driver == string(model.RawExec) {
			at.warn("dns has no effect on task %q, since raw_exec uses the host's resolver", task.Name)
		}
	}
	return &model.DNS{Servers: dns.Servers, Searches: dns.Searches, Options: dns.Options}
}

func isBridge(at field, mode string) bool {
	if mode == "none" || strings.HasPrefix(mode, "cni/") {
		at.refuse(`network mode %q is not supported yet; use "host" or "bridge"`, mode)
		return false
	}
	return oneOf(at, cmp.Or(mode, "host"), "host", "bridge") == "bridge"
}

func (n *groupNetwork) add(at field, block *api.NetworkResource) {
	at.unsupported(map[string]bool{
		"cidr":   block.CIDR != "",
		"cni":    block.CNI != nil,
		"device": block.Device != "",
		"ip":     block.IP != "",
	})
	at.idle(`outside a group's network with mode = "bridge"`, map[string]bool{"hostname": block.Hostname != n.Hostname && block.Hostname != ""})
	if orZero(block.MBits) != 0 {
		at.child("mbits").warn("mbits has no effect: bandwidth is neither reserved nor limited")
	}
	for _, port := range slices.Concat(block.ReservedPorts, block.DynamicPorts) {
		n.addPort(at.child("port").key(port.Label), port)
	}
}

func (n *groupNetwork) addPort(at field, written api.Port) {
	port := model.Port{Label: written.Label, Host: at.child("static").between(written.Value, 0, math.MaxUint16)}
	if written.HostNetwork != "default" {
		port.HostNetwork = written.HostNetwork
	}
	port.Shared = written.IgnoreCollision && port.Host != 0 && !n.Bridge
	at.idle("except on a static port of the host's network", map[string]bool{"ignore_collision": written.IgnoreCollision && !port.Shared})
	if written.To != -1 {
		port.To = at.child("to").between(written.To, 0, math.MaxUint16)
	}
	if !portLabelPattern.MatchString(port.Label) {
		at.refuse(`a port's label must be 1 to 63 letters, digits, ".", "_" and "-", not %q`, port.Label)
	}
	for _, earlier := range n.Ports {
		switch {
		case earlier.Label == port.Label:
			at.refuse("there is already a port %q in this group; rename one", port.Label)
		case earlier.Host == port.Host && port.Host != 0 && earlier.HostNetwork == port.HostNetwork && !port.Shared:
			at.child("static").refuse("static port %d is already taken by port %q; choose another", port.Host, earlier.Label)
		default:
			continue
		}
		break
	}
	n.Ports, n.portAt[port.Label] = append(n.Ports, port), at
}

// mapPorts reads a docker task's port_map, which is the older way to write a port's `to`.
func (n *groupNetwork) mapPorts(config options) {
	at, mapped := config.at.child("port_map"), config.pairs("port_map")
	for _, label := range sortedKeys(mapped) {
		i := slices.IndexFunc(n.Ports, func(port model.Port) bool { return port.Label == label })
		switch to, err := strconv.ParseUint(mapped[label], 10, 16); {
		case i < 0:
			at.refuse("the group has no port %q; declare it in a network block", label)
		case err != nil || to == 0:
			at.refuse("port_map must give %q the number of a port", label)
		case n.Ports[i].To != 0 && n.Ports[i].To != int(to):
			at.refuse("port %q already goes to %d; remove it from port_map", label, n.Ports[i].To)
		default:
			n.Ports[i].To = int(to)
		}
	}
}

// noticeUnmappedPorts warns of a `to` that nothing forwards to.
func (n *groupNetwork) noticeUnmappedPorts(tasks []model.Task) {
	for _, port := range n.Ports {
		publishes := func(task model.Task) bool {
			c := orZero(task.Config.Container)
			return c.NetworkMode != "host" && slices.Contains(c.Ports, port.Label)
		}
		if !n.Bridge && port.To > 0 && port.To != port.Host && !slices.ContainsFunc(tasks, publishes) {
			n.portAt[port.Label].child("to").warn(`nothing forwards port %q to %d; set mode = "bridge", `+
				"or list it in the ports of a docker task that is not on the host's network", port.Label, port.To)
		}
	}
}
