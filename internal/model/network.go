package model

// Network is a group's network block. The zero value is the host's network, without ports.
type Network struct {
	// Bridge gives the group a network namespace of its own, behind the node's bridge.
	Bridge bool   `json:",omitempty"`
	Ports  []Port `json:",omitempty"`
}

// Port is a port of the node, reserved for a group.
type Port struct {
	Label string
	// Host is the port on the node. In a group, zero leaves it to the scheduler.
	Host int `json:",omitempty"`
	// To is the port that the task listens on. In a group, zero means the same as Host.
	To int `json:",omitempty"`
}
