package strict

// Settings are read at each call. The zero value is a healthy plugin that creates,
// attaches and stages.
type Settings struct {
	// Personality is the real plugin to imitate. It belongs with the other fields of its
	// preset, such as [Cinder], and must be set before a process starts.
	Personality Personality `json:",omitzero"`
	// NFSServer, as in "127.0.0.1:/export", makes [Rocketduck] keep its volumes on a real
	// export, where [Backend.Files] and [Backend.Seed] do not reach. The host is an IP address.
	NFSServer string `json:",omitzero"`
	// NFSOptions go to the kernel with each mount of NFSServer. The default is "vers=4.2".
	NFSOptions string `json:",omitzero"`
	// AutofsRoot, as in "/cvmfs", makes [CernVMFS] publish that autofs mount, whose
	// automounts must propagate to the plugin.
	AutofsRoot string `json:",omitzero"`

	NoCreate        bool `json:",omitzero"` // without CREATE_DELETE_VOLUME
	NoAttach        bool `json:",omitzero"` // without PUBLISH_UNPUBLISH_VOLUME
	NoStage         bool `json:",omitzero"` // without STAGE_UNSTAGE_VOLUME
	PublishReadOnly bool `json:",omitzero"` // with PUBLISH_READONLY
	// Noisy lists UNKNOWN among the capabilities of each service, and every capability twice.
	Noisy bool `json:",omitzero"`
	// Topology advertises VOLUME_ACCESSIBILITY_CONSTRAINTS. A node reports its ID under
	// [TopologyKey]. A volume lands in the first topology asked for, or else everywhere.
	Topology bool `json:",omitzero"`
	// MaxVolumes is each node's limit, which attach enforces. Zero means none.
	MaxVolumes int64 `json:",omitzero"`
	// List advertises LIST_VOLUMES and LIST_VOLUMES_PUBLISHED_NODES.
	List bool `json:",omitzero"`
	// ListPage is the most entries in a page, whatever the caller allows. Zero means no limit.
	ListPage int32 `json:",omitzero"`

	// Fences makes a detach cut the node's access at once, without the node's help: from then
	// on, reading, writing and syncing through the mounts that it has fail with EIO, even after
	// a new attach. It needs attach, /dev/fuse and a volume that is a directory. The mounts
	// are served by children of the node's plugin, and die with it.
	Fences bool `json:",omitzero"`

	// Filesystems makes new volumes real file systems on loop devices. The first stage
	// formats them with its fs_type, or ext4.
	Filesystems bool `json:",omitzero"`

	// Snapshots advertises CREATE_DELETE_SNAPSHOT, and LIST_SNAPSHOTS unless NoListSnapshots is set.
	Snapshots       bool `json:",omitzero"`
	NoListSnapshots bool `json:",omitzero"`
	// GroupSnapshots advertises GROUP_CONTROLLER_SERVICE and its one capability.
	GroupSnapshots bool `json:",omitzero"`
	// UnreadyCalls is how many creates of a snapshot or group say that it is not ready.
	// Only a further create makes it ready, and no listing does.
	UnreadyCalls int `json:",omitzero"`
	// SnapshotTopology advertises SNAPSHOT_ACCESSIBILITY_CONSTRAINTS, and belongs with Topology.
	// A snapshot lands in the first topology asked for, or else in its source's.
	SnapshotTopology bool `json:",omitzero"`
	Clones           bool `json:",omitzero"` // with CLONE_VOLUME

	Expand     Expansion     `json:",omitzero"`
	NodeExpand NodeExpansion `json:",omitzero"`
	// Capacity advertises GET_CAPACITY. Growing a volume past it is OUT_OF_RANGE.
	Capacity   int64 `json:",omitzero"`
	Modify     bool  `json:",omitzero"` // with MODIFY_VOLUME
	MountGroup bool  `json:",omitzero"` // with VOLUME_MOUNT_GROUP
	Stats      bool  `json:",omitzero"` // with GET_VOLUME_STATS
	Get        bool  `json:",omitzero"` // with GET_VOLUME

	// Each of these advertises the RPC of its name.
	NodeHealth       bool `json:",omitzero"`
	StorageHealth    bool `json:",omitzero"`
	ControllerHealth bool `json:",omitzero"`
	ListHealth       bool `json:",omitzero"`
	// NodeCondition advertises the withdrawn VOLUME_CONDITION, with the stats that carry it.
	NodeCondition bool `json:",omitzero"`
	// ControllerCondition does so for the controller, where List or Get must carry it.
	ControllerCondition bool `json:",omitzero"`

	Health   Health     `json:",omitzero"`
	Validate Validation `json:",omitzero"`
	// Secrets must come with every call that takes secrets, or it is UNAUTHENTICATED.
	Secrets map[string]string `json:",omitzero"`
	// EchoSecrets makes every error repeat the request's secrets and mount flags.
	EchoSecrets bool `json:",omitzero"`
	// SameCapability refuses, as Ember does, an attach, stage or publish whose capability
	// is not exactly that of the step before.
	SameCapability bool `json:",omitzero"`
	// Lenient performs a request that is malformed, which is a breach all the same.
	Lenient bool `json:",omitzero"`
}

// TopologyKey is the plugin's only topology key, unless it is [Cinder].
const TopologyKey = pluginName + "/node"

// Health is what Probe says.
type Health string

// The answers to Probe.
const (
	Ready     Health = ""          // OK, without the ready field
	NotReady  Health = "not ready" // OK, with ready = false
	Unhealthy Health = "unhealthy" // FAILED_PRECONDITION
)

// Validation is how ValidateVolumeCapabilities answers for a volume that exists.
type Validation string

// The answers to ValidateVolumeCapabilities.
const (
	ConfirmAll        Validation = ""            // repeats the request
	ConfirmAccessMode Validation = "access mode" // leaves out all else, as Cinder does
	ConfirmNothing    Validation = "nothing"     // OK, with only [UnconfirmedMessage]
	DenyVolume        Validation = "not found"   // NOT_FOUND, as JuiceFS does
)

// UnconfirmedMessage comes with [ConfirmNothing].
const UnconfirmedMessage = "the back end does not offer these capabilities"

// Role is the set of services that a process serves.
type Role string

// The roles.
const (
	Controller Role = "controller"
	Node       Role = "node"
	Monolith   Role = "monolith"
)

// RPC is the name of a CSI method.
type RPC string

// The methods that the plugin implements.
const (
	PluginInfo             RPC = "GetPluginInfo"
	PluginCapabilities     RPC = "GetPluginCapabilities"
	Probe                  RPC = "Probe"
	ControllerCapabilities RPC = "ControllerGetCapabilities"
	Create                 RPC = "CreateVolume"
	Delete                 RPC = "DeleteVolume"
	Validate               RPC = "ValidateVolumeCapabilities"
	Attach                 RPC = "ControllerPublishVolume"
	Detach                 RPC = "ControllerUnpublishVolume"
	List                   RPC = "ListVolumes"
	NodeCapabilities       RPC = "NodeGetCapabilities"
	NodeInfo               RPC = "NodeGetInfo"
	Stage                  RPC = "NodeStageVolume"
	Unstage                RPC = "NodeUnstageVolume"
	Publish                RPC = "NodePublishVolume"
	Unpublish              RPC = "NodeUnpublishVolume"
)

// offers reports whether a process in the role serves the RPC.
func (s Settings) offers(role Role, rpc RPC) bool {
	controller, node := role != Node, role != Controller
	switch rpc {
	case PluginInfo, PluginCapabilities, Probe:
		return true
	case ControllerCapabilities, Validate:
		return controller
	case Create, Delete:
		return controller && !s.NoCreate
	case Attach, Detach:
		return controller && !s.NoAttach
	case List:
		return controller && s.List || s.boasts(role, rpc)
	case NodeCapabilities, NodeInfo, Publish, Unpublish:
		return node
	case Stage, Unstage:
		return node && !s.NoStage
	default:
		return s.boasts(role, rpc)
	}
}
