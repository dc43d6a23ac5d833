package problem

import (
	"maps"
	"slices"
)

// Code names a kind of problem. Codes appear in the API and never change.
type Code string

// Requests that Berth refuses or cannot serve.
const (
	Invalid     Code = "invalid"
	NotFound    Code = "not-found"
	Conflict    Code = "conflict"
	Denied      Code = "denied"
	Unavailable Code = "unavailable"
	Internal    Code = "internal"
)

// What can be wrong with the cluster, or between a node and the servers.
const (
	NotLeader   Code = "not-leader"
	NoQuorum    Code = "no-quorum"
	StoreFull   Code = "store-full"
	KeyMissing  Code = "key-missing"
	Untrusted   Code = "untrusted"
	NodeCloned  Code = "node-cloned"
	NodeDown    Code = "node-down"
	Unfenced    Code = "unfenced"
	LeaseLapsed Code = "lease-lapsed"
	Recovering  Code = "recovering"
)

// Reasons why a group has no place, or stays in one.
const (
	NoNode          Code = "no-node"
	NodeFull        Code = "node-full"
	RescheduleDelay Code = "reschedule-delay"
	PluginNeeded    Code = "plugin-needed"
)

// Reasons why a task or a deployment does not go on.
const (
	TemplateData   Code = "template-data"
	TaskFailed     Code = "task-failed"
	CheckFailing   Code = "check-failing"
	DeploymentHeld Code = "deployment-held"
)

// Reasons why a volume is not there yet.
const (
	VolumeMissing     Code = "volume-missing"
	SecretsMissing    Code = "secrets-missing"
	VolumeNotReady    Code = "volume-not-ready"
	VolumeMismatch    Code = "volume-mismatch"
	VolumeInUse       Code = "volume-in-use"
	VolumeUnconfirmed Code = "volume-unconfirmed"
	StepRunning       Code = "step-running"
	PhantomMount      Code = "phantom-mount"
	StillMounted      Code = "still-mounted"
	FilesystemChanged Code = "filesystem-changed"
	NodeFault         Code = "node-fault"
	DuplicateNodeID   Code = "duplicate-node-id"
	Unapplied         Code = "unapplied"
	Protected         Code = "protected"
	VolumeUnhealthy   Code = "volume-unhealthy"
	SnapshotNotReady  Code = "snapshot-not-ready"
	SnapshotFailed    Code = "snapshot-failed"
	Stranger          Code = "stranger"
)

// What can end an export or an import.
const (
	VolumeFull     Code = "volume-full"
	TransferFailed Code = "transfer-failed"
)

// What can be wrong with a plugin, or with one call to it.
const (
	PluginMissing     Code = "plugin-missing"
	PluginUnhealthy   Code = "plugin-unhealthy"
	PluginDegraded    Code = "plugin-degraded"
	PluginIsolated    Code = "plugin-isolated"
	PluginUnsupported Code = "plugin-unsupported"
	// PluginRefused is an answer that repeating the same request cannot change.
	PluginRefused Code = "plugin-refused"
	// PluginNotFound is NOT_FOUND, which is never success, not even for an undo.
	PluginNotFound Code = "plugin-not-found"
	// PluginPrecondition is FAILED_PRECONDITION: something else must happen first.
	PluginPrecondition Code = "plugin-precondition"
	// PluginFailed is any other error. The call may have had some effect.
	PluginFailed Code = "plugin-failed"
	// PluginUnanswered is a call whose outcome is unknown. It may still be running.
	PluginUnanswered Code = "plugin-unanswered"
)

// The statuses are spelt out because the launcher of every task imports this package,
// and would otherwise wait for the initializers of net/http.
const (
	badRequest          = 400
	notFound            = 404
	conflict            = 409
	forbidden           = 403
	insufficientStorage = 507
	internalServerError = 500
	badGateway          = 502
	serviceUnavailable  = 503
	gatewayTimeout      = 504
)

type entry struct {
	status int
	wayOut string
}

var catalogue = map[Code]entry{
	Invalid:     {status: badRequest},
	NotFound:    {status: notFound},
	Conflict:    {status: conflict},
	Denied:      {status: forbidden},
	Unavailable: {status: serviceUnavailable},
	Internal:    {status: internalServerError},

	NotLeader:   {status: serviceUnavailable},
	NoQuorum:    {serviceUnavailable, "Start more than half of the servers; running tasks carry on meanwhile."},
	StoreFull:   {insufficientStorage, "Free space on the servers' disks; nothing that was stored is lost."},
	Untrusted:   {status: forbidden},
	KeyMissing:  {conflict, "Copy its file there from the keyring's backup, or from another server; nothing was changed."},
	NodeCloned:  {conflict, "Give this agent an empty data directory. If it is the node's new home and the old machine is off, run `berth node fence`."},
	NodeDown:    {serviceUnavailable, "Bring the node back or, if its machine is off, run `berth node fence`."},
	Unfenced:    {status: conflict},
	LeaseLapsed: {serviceUnavailable, "The task starts again once the node reaches the servers."},
	Recovering:  {serviceUnavailable, "Start those nodes, or run `berth node fence` for each whose machine is off."},

	NoNode:          {conflict, "Change the job or the nodes; Berth places it as soon as one fits."},
	NodeFull:        {conflict, "Stop a job that uses one; Berth goes on as soon as that is detached."},
	RescheduleDelay: {conflict, "Submit a corrected job, or shorten the delay in its reschedule block."},
	PluginNeeded:    {conflict, "Stop the jobs that use its volumes; the plugin then stops by itself."},

	TemplateData:   {conflict, "Berth keeps trying, and the task goes on as soon as the data is there."},
	TaskFailed:     {conflict, "Its log should say why; correct that, and submit the job again."},
	CheckFailing:   {conflict, "Correct the service, or the check in the job."},
	DeploymentHeld: {conflict, "It goes on when you say so."},

	VolumeMissing:     {badRequest, "Make it with `berth volume create` or `berth volume register`."},
	SecretsMissing:    {conflict, "Write it with `berth var put`."},
	VolumeNotReady:    {conflict, "`berth volume status` shows how far it is."},
	VolumeMismatch:    {badRequest, "Make the job's volume block and the volume's spec agree."},
	VolumeInUse:       {conflict, "Stop the job that uses it, and let the unmount finish."},
	VolumeUnconfirmed: {badRequest, "If the volume exists and the plugin's check is at fault, set `validate = false` in the spec."},
	StepRunning:       {conflict, "If this lasts, read the plugin's log with `berth alloc logs -stderr`."},
	PhantomMount:      {badGateway, "Check that the plugin is privileged and mounts at the path it is given; Berth keeps trying."},
	StillMounted:      {badGateway, "Find what holds the mount on the node; Berth keeps trying."},
	FilesystemChanged: {conflict, "If the new filesystem is the one you want, run `berth volume accept`."},
	NodeFault:         {internalServerError, "Repair that on the node; Berth keeps trying."},
	DuplicateNodeID:   {conflict, "Give each node its own ID in the plugin's job, as with ${node.unique.id}; or run `berth node fence` for the one that is off."},
	Unapplied:         {status: conflict},
	Protected:         {conflict, "Apply its spec without `protect` first."},
	VolumeUnhealthy:   {badGateway, "Check the volume at the back end."},
	SnapshotNotReady:  {conflict, "`berth volume snapshot list` shows when it is ready."},
	SnapshotFailed:    {badRequest, "Correct that, and take the snapshot again."},
	Stranger:          {conflict, "Berth leaves that alone, and cannot keep it from writing; detach it at the back end if it is a mistake."},

	VolumeFull:     {insufficientStorage, "Grow the volume, or import into a larger one. With -replace, it needs room for its files and the archive's at once."},
	TransferFailed: {badGateway, "Check the volume with `berth volume status`, and run the command again."},

	PluginMissing:      {badRequest, "Run the plugin's job; `berth plugin status` lists the plugins."},
	PluginUnhealthy:    {serviceUnavailable, "`berth plugin status` shows its state; work goes on once it is healthy."},
	PluginDegraded:     {badGateway, "Check its back end and its logs. It is still called, and this clears by itself."},
	PluginIsolated:     {serviceUnavailable, "Do not hide or remount the plugin's directory, or start it in a private mount namespace."},
	PluginUnsupported:  {status: badRequest},
	PluginRefused:      {badRequest, "Correct the volume's spec or the plugin's job and submit it again; Berth does not repeat a refused request."},
	PluginNotFound:     {badGateway, "Check the volume's external ID at the back end; Berth keeps trying."},
	PluginPrecondition: {conflict, "Clear the cause at the back end; Berth keeps trying."},
	PluginFailed:       {badGateway, "Check the plugin's log and its back end; Berth keeps trying."},
	PluginUnanswered:   {gatewayTimeout, "Check that the plugin runs and reaches its back end; Berth keeps trying."},
}

// Codes lists the whole catalogue.
func Codes() []Code { return slices.Sorted(maps.Keys(catalogue)) }

// HTTPStatus is the status of an API reply that carries this code.
func (c Code) HTTPStatus() int {
	if e, ok := catalogue[c]; ok {
		return e.status
	}
	return internalServerError
}

// WayOut is the usual advice for this code.
func (c Code) WayOut() string { return catalogue[c].wayOut }
