// Package access decides who may do what: the rights that rules give, and those that a job
// takes. It does no I/O.
package access

import "github.com/berth-project/berth/internal/model"

// The scopes. The things of the first four have names.
const (
	Namespace  model.Scope = "namespace"
	Variable   model.Scope = "path"
	HostVolume model.Scope = "host_volume"
	NodePool   model.Scope = "node_pool"
	Node       model.Scope = "node"
	Agent      model.Scope = "agent"
	Operator   model.Scope = "operator"
	Plugin     model.Scope = "plugin"
)

// Deny takes every right away, whatever other rules as close as its own give.
const Deny model.Right = "deny"

// The rights in a namespace.
const (
	ListJobs       model.Right = "list-jobs"
	ParseJob       model.Right = "parse-job"
	ReadJob        model.Right = "read-job"
	SubmitJob      model.Right = "submit-job"
	DispatchJob    model.Right = "dispatch-job"
	ReadJobScaling model.Right = "read-job-scaling"
	ScaleJob       model.Right = "scale-job"
	ReadLogs       model.Right = "read-logs"
	ReadFS         model.Right = "read-fs"
	AllocExec      model.Right = "alloc-exec"
	AllocLifecycle model.Right = "alloc-lifecycle"
	ListVolumes    model.Right = "csi-list-volume"
	ReadVolume     model.Right = "csi-read-volume"
	WriteVolume    model.Right = "csi-write-volume"
	MountVolume    model.Right = "csi-mount-volume"
)

// The rights in a namespace that amount to root on the nodes. No disposition gives them.
const (
	AllocNodeExec  model.Right = "alloc-node-exec"
	RegisterPlugin model.Right = "csi-register-plugin"
	RunPrivileged  model.Right = "run-privileged"
	MountHost      model.Right = "mount-host"
)

// The rights of the other scopes. No disposition gives Fence or SaveSnapshot.
const (
	List           model.Right = "list"
	Read           model.Right = "read"
	Write          model.Right = "write"
	Delete         model.Right = "delete"
	Destroy        model.Right = "destroy"
	MountReadOnly  model.Right = "mount-readonly"
	MountReadWrite model.Right = "mount-readwrite"
	Fence          model.Right = "fence"
	SaveSnapshot   model.Right = "snapshot-save"
	ReadKeyring    model.Right = "keyring-read"
	RotateKey      model.Right = "keyring-rotate"
)
