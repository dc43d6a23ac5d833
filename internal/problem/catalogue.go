package problem

import "net/http"

// Code names a kind of problem. Codes appear in the API and never change.
type Code string

// Requests that Berth refuses or cannot serve.
const (
	Invalid     Code = "invalid"
	NotFound    Code = "not-found"
	Conflict    Code = "conflict"
	Unavailable Code = "unavailable"
	Internal    Code = "internal"
)

// Reasons why a group has no place, or stays in one.
const (
	NoNode          Code = "no-node"
	RescheduleDelay Code = "reschedule-delay"
	PluginNeeded    Code = "plugin-needed"
)

// Reasons why a volume is not there yet.
const (
	VolumeMissing     Code = "volume-missing"
	VolumeNotReady    Code = "volume-not-ready"
	VolumeMismatch    Code = "volume-mismatch"
	VolumeInUse       Code = "volume-in-use"
	VolumeUnconfirmed Code = "volume-unconfirmed"
	StepRunning       Code = "step-running"
	PhantomMount      Code = "phantom-mount"
	StillMounted      Code = "still-mounted"
	FilesystemChanged Code = "filesystem-changed"
	NodeFault         Code = "node-fault"
)

// What can be wrong with a plugin, or with one call to it.
const (
	PluginMissing     Code = "plugin-missing"
	PluginUnhealthy   Code = "plugin-unhealthy"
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

type entry struct {
	status int
	wayOut string
}

var catalogue = map[Code]entry{
	Invalid:     {status: http.StatusBadRequest},
	NotFound:    {status: http.StatusNotFound},
	Conflict:    {status: http.StatusConflict},
	Unavailable: {status: http.StatusServiceUnavailable},
	Internal:    {status: http.StatusInternalServerError},

	NoNode:          {http.StatusConflict, "Change the job or the nodes; Berth places it as soon as one fits."},
	RescheduleDelay: {http.StatusConflict, "Submit a corrected job, or shorten the delay in its reschedule block."},
	PluginNeeded:    {http.StatusConflict, "Stop the jobs that use its volumes; the plugin then stops by itself."},

	VolumeMissing:     {http.StatusBadRequest, "Make it with `berth volume create` or `berth volume register`."},
	VolumeNotReady:    {http.StatusConflict, "`berth volume status` shows how far it is."},
	VolumeMismatch:    {http.StatusBadRequest, "Make the job's volume block and the volume's spec agree."},
	VolumeInUse:       {http.StatusConflict, "Stop the job that uses it, and let the unmount finish."},
	VolumeUnconfirmed: {http.StatusBadRequest, "If the volume exists and the plugin's check is at fault, set `validate = false` in the spec."},
	StepRunning:       {http.StatusConflict, "If this lasts, read the plugin's log with `berth alloc logs -stderr`."},
	PhantomMount:      {http.StatusBadGateway, "Check that the plugin is privileged and mounts at the path it is given; Berth keeps trying."},
	StillMounted:      {http.StatusBadGateway, "Find what holds the mount on the node; Berth keeps trying."},
	FilesystemChanged: {http.StatusConflict, "If the new filesystem is the one you want, run `berth volume accept`."},
	NodeFault:         {http.StatusInternalServerError, "Repair that on the node; Berth keeps trying."},

	PluginMissing:      {http.StatusBadRequest, "Run the plugin's job; `berth plugin status` lists the plugins."},
	PluginUnhealthy:    {http.StatusServiceUnavailable, "`berth plugin status` shows its state; work goes on once it is healthy."},
	PluginIsolated:     {http.StatusServiceUnavailable, "Do not hide or remount the plugin's directory, or start it in a private mount namespace."},
	PluginUnsupported:  {status: http.StatusBadRequest},
	PluginRefused:      {http.StatusBadRequest, "Correct the volume's spec or the plugin's job and submit it again; Berth does not repeat a refused request."},
	PluginNotFound:     {http.StatusBadGateway, "Check the volume's external ID at the back end; Berth keeps trying."},
	PluginPrecondition: {http.StatusConflict, "Clear the cause at the back end; Berth keeps trying."},
	PluginFailed:       {http.StatusBadGateway, "Check the plugin's log and its back end; Berth keeps trying."},
	PluginUnanswered:   {http.StatusGatewayTimeout, "Check that the plugin runs and reaches its back end; Berth keeps trying."},
}

// HTTPStatus is the status of an API reply that carries this code.
func (c Code) HTTPStatus() int {
	if e, ok := catalogue[c]; ok {
		return e.status
	}
	return http.StatusInternalServerError
}

// WayOut is the usual advice for this code.
func (c Code) WayOut() string { return catalogue[c].wayOut }
