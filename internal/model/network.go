package model

// Network is a group's network block. The zero value is the host's network, without ports.
type Network struct {
	// Bridge gives the group a network namespace of its own, behind the node's bridge.
	Bridge bool   `json:",omitempty"`
	Ports  []Port `json:",omitempty"`
	// Hostname is that of the tasks behind the bridge. It may hold references.
	Hostname string `json:",omitempty"`
	// DNS is nil for a group that leaves name resolution to its tasks' drivers.
	DNS *DNS `json:",omitempty"`
}

// DNS is what a group sets in its tasks' /etc/resolv.conf. Its words may hold references.
type DNS struct {
	Servers, Searches, Options []string `json:",omitempty"`
}

// Port is a port of the node, reserved for a group.
type Port struct {
	Label string
	// Host is the port on the node. In a group, zero leaves it to the scheduler.
	Host int `json:",omitempty"`
	// To is the port that the task listens on. In a group, zero means the same as Host.
	To int `json:",omitempty"`
	// HostNetwork names one of the node's, and may be a reference to a property of the node.
	HostNetwork string `json:",omitempty"`
	// Address is that network's, in an allocation. Empty means the node's own.
	Address string `json:",omitempty"`
	// Shared lets the static port be taken although another allocation has it.
	Shared bool `json:",omitempty"`
}
