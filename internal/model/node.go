package model

import (
	"cmp"
	"iter"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/problem"
)

// The node pools that always exist. A job in AllPools may run on any node.
const (
	DefaultPool = "default"
	AllPools    = "all"
)

// Node is what a node says about itself. It is rewritten only when that changes.
type Node struct {
	Revision
	ID         NodeID
	Name       string
	Datacenter string
	Class      string `json:",omitempty"`
	Pool       string `json:",omitempty"`
	Home       Home
	Attributes map[string]string `json:",omitempty"`
	Meta       map[string]string `json:",omitempty"`
	// Address is the IP address on which allocations get their ports.
	Address     string
	HostVolumes map[string]HostVolume `json:",omitempty"`
	// HostNetworks are further addresses for ports, by name.
	HostNetworks map[string]string `json:",omitempty"`
	// NoBridge is why the node cannot give a group a bridge network, or empty if it can.
	NoBridge string `json:",omitempty"`
	// Consul is whether the node's agent was given one.
	Consul   bool `json:",omitempty"`
	Cores    int
	Capacity Resources
	Drivers  map[DriverName]DriverInfo `json:",omitempty"`
	// Plugins are the plugin tasks that should be running, healthy or not.
	Plugins []PluginInstance `json:",omitempty"`
}

// HostVolume is a directory that a node offers to jobs.
type HostVolume struct {
	Path     HostPath
	ReadOnly bool `json:",omitempty"`
}

// DriverInfo says whether a driver works on a node.
type DriverInfo struct {
	Healthy bool
	// Reason is why the driver is not healthy, with the setting that would help.
	Reason string `json:",omitempty"`
	// Privileged and Volumes are permissions that Docker jobs name in their constraints.
	Privileged bool `json:",omitempty"`
	Volumes    bool `json:",omitempty"`
}

// ownProperties are the names under "node.".
var ownProperties = map[string]func(*Node) string{
	"unique.id":   func(n *Node) string { return string(n.ID) },
	"unique.name": func(n *Node) string { return n.Name },
	"datacenter":  func(n *Node) string { return n.Datacenter },
	"class":       func(n *Node) string { return n.Class },
	"region":      func(*Node) string { return "global" },
	"pool":        func(n *Node) string { return cmp.Or(n.Pool, DefaultPool) },
}

// Properties lists what jobs can refer to, under names such as "attr.kernel.name".
func (n *Node) Properties() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		own := map[string]string{}
		for key, value := range ownProperties {
			own[key] = value(n)
		}
		for prefix, properties := range map[string]map[string]string{"node.": own, "attr.": n.Attributes, "meta.": n.Meta} {
			for key, value := range properties {
				if !yield(prefix+key, value) {
					return
				}
			}
		}
	}
}

// Resolve returns the value of one of the node's properties.
func (n *Node) Resolve(name string) (value string, ok bool) {
	switch prefix, key, _ := strings.Cut(name, "."); {
	case prefix == "attr":
		value, ok = n.Attributes[key]
	case prefix == "meta":
		value, ok = n.Meta[key]
	case prefix == "node" && ownProperties[key] != nil:
		value, ok = ownProperties[key](n), true
	}
	return value, ok
}

// PluginType says which CSI services a plugin task serves.
type PluginType string

// The plugin types.
const (
	NodePlugin       PluginType = "node"
	ControllerPlugin PluginType = "controller"
	MonolithPlugin   PluginType = "monolith"
)

// Serves reports whether a task of this type can play the role, which is
// [NodePlugin] or [ControllerPlugin].
func (t PluginType) Serves(role PluginType) bool { return t == role || t == MonolithPlugin }

// PluginInstance is one plugin task, as its node last probed it.
type PluginInstance struct {
	ID      PluginID
	Type    PluginType
	Alloc   AllocID
	Task    string
	Fencing Fencing `json:",omitempty"`
	// Problem is nil while the instance is healthy. Since is when that last changed.
	Problem *problem.Problem `json:",omitempty"`
	Since   time.Time
	Info    PluginInfo
	// Degraded says that its calls keep failing, or that its back end is ill. It takes calls all the same.
	Degraded *problem.Problem `json:",omitempty"`
}

// Healthy reports whether the instance takes calls.
func (p *PluginInstance) Healthy() bool { return p.Problem == nil }

// Full says that the node has as many of the plugin's volumes as it may (CSI, NodeGetInfo).
func (p *PluginInstance) Full() *problem.Problem {
	return problem.New(problem.NodeFull, "plugin %q allows the node only %d of its volumes at a time", p.ID, p.Info.MaxVolumes)
}

// Epoch changes whenever the instance becomes healthy anew, which makes an earlier
// refusal or back-off void.
func (p *PluginInstance) Epoch() string {
	return string(p.Alloc) + "@" + p.Since.UTC().Format(time.RFC3339Nano)
}

// PluginInfo is what a plugin says about itself.
type PluginInfo struct {
	Name    string `json:",omitempty"`
	Version string `json:",omitempty"`
	// HasController describes the whole deployment, and not this instance alone.
	HasController bool `json:",omitempty"`
	HasGroups     bool `json:",omitempty"`
	HasTopology   bool `json:",omitempty"`
	ExpandsOnline bool `json:",omitempty"`

	Creates          bool       `json:",omitempty"`
	Attaches         bool       `json:",omitempty"`
	AttachesReadOnly bool       `json:",omitempty"`
	ListsAttachments bool       `json:",omitempty"`
	Snapshots        bool       `json:",omitempty"`
	ListsSnapshots   bool       `json:",omitempty"`
	GroupSnapshots   bool       `json:",omitempty"`
	ListsVolumes     bool       `json:",omitempty"`
	Clones           bool       `json:",omitempty"`
	Expands          bool       `json:",omitempty"`
	Health           HealthCall `json:",omitempty"`
	Modifies         bool       `json:",omitempty"`

	Stages      bool `json:",omitempty"`
	NodeExpands bool `json:",omitempty"`
	Stats       bool `json:",omitempty"`
	// StatsCondition is the VolumeCondition that plugins sent with their stats before CSI 1.13.
	StatsCondition bool     `json:",omitempty"`
	NodeHealth     bool     `json:",omitempty"`
	StorageHealth  bool     `json:",omitempty"`
	MountGroup     bool     `json:",omitempty"`
	CSINode        string   `json:",omitempty"`
	MaxVolumes     int64    `json:",omitempty"`
	Topology       Topology `json:",omitempty"`
}
