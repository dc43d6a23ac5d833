// Package check decides what a plugin check asks for, and what its events say. It also
// reads the progress of a check in a cluster from the state. It does no I/O.
package check

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Prefix begins the name of every job, volume, directory and file that a check makes.
const Prefix = "berth-check-"

// DefaultUse is how a check without a spec uses its volume.
var DefaultUse = model.Use{Access: model.SingleNodeWriter, Attachment: model.FileSystem}

// Spec takes from a user's spec only what describes a new, empty volume, so that nothing
// else can lead the check to storage that exists, or keep it from deleting its own (G7).
// Where a parameter still may, the volume is protected until it has been seen empty.
func Spec(given model.VolumeSpec) model.VolumeSpec {
	return model.VolumeSpec{
		Plugin: given.Plugin, Uses: given.Uses, Options: given.Options, MinBytes: given.MinBytes, MaxBytes: given.MaxBytes,
		Parameters: given.Parameters, Mutable: given.Mutable, Secrets: given.Secrets, Trial: true, Protect: pointer(given) != "",
	}
}

// Parameters mean what their plugin likes, so only their names hint at which of them choose the
// storage itself, like subDir, and which only say where new storage goes, like volDirBasePath.
var (
	placeWords  = regexp.MustCompile(`(?i)dir|path|folder|bucket|dataset|container|prefix|name|subvol|fileset|volume.?(id|handle)`)
	parentWords = regexp.MustCompile(`(?i)base|parent`)
)

// pointer is a parameter that may make the plugin answer with storage that exists, or "".
func pointer(spec model.VolumeSpec) string {
	for _, key := range slices.Sorted(maps.Keys(spec.Parameters)) {
		if placeWords.MatchString(key) && !parentWords.MatchString(key) {
			return key
		}
	}
	return ""
}

// Empty reports whether the event shows that the check has looked into the volume, and gone on.
// That proves it empty unless it has been spared.
func Empty(event model.CheckEvent) bool {
	return event.Kind == model.CheckPassed && (event.Step == model.StepWrite || event.Step == model.StepRead)
}

// Unproven is the event for storage that is not deleted, since it may be somebody's and was not seen empty.
func Unproven(spec model.VolumeSpec, id model.ExternalID) model.CheckEvent {
	return Event(model.CheckLeft, model.StepDelete,
		"storage %q stays, since the parameter %q may name existing data and the check did not see it empty. If it is new, delete it at the back end", id, pointer(spec))
}

// Use is the first of the spec's uses that allows a writer, or else its first.
func Use(spec model.VolumeSpec) model.Use {
	return spec.Uses[max(0, slices.IndexFunc(spec.Uses, func(use model.Use) bool { return !use.Access.ReaderOnly() }))]
}

// Group returns the group that has an ephemeral volume made for the node, and holds it there.
func Group(job model.JobKey, node model.NodeID, spec model.VolumeSpec) model.Group {
	return model.Group{
		Name: string(model.PluginCheck), Count: 1, Transfer: model.PluginCheck,
		Constraints: []model.Constraint{{Left: "${node.unique.id}", Operator: model.OpEqual, Right: string(node)}},
		Volumes:     []model.VolumeRequest{{Name: "volume", Source: job.ID, Use: Use(spec), Create: &model.Recipe{Spec: spec, Ephemeral: true}}},
	}
}

// Event is an event that only has a text.
func Event(kind model.CheckKind, step model.Step, format string, args ...any) model.CheckEvent {
	return model.CheckEvent{Kind: kind, Step: step, Text: fmt.Sprintf(format, args...)}
}

// Unneeded is the event for an attach or a stage that the plugin does not have.
func Unneeded(step model.Step) model.CheckEvent {
	return Event(model.CheckSkipped, step, "the plugin does not %s", step)
}

// Probed is the event for a plugin that is ready.
func Probed(info model.PluginInfo) model.CheckEvent {
	return Event(model.CheckPassed, model.StepProbe, "%s %s", info.Name, info.Version)
}

// Created are the events for new storage.
func Created(spec model.VolumeSpec, storage *model.Storage) []model.CheckEvent {
	passed := Event(model.CheckPassed, model.StepCreate, "%q", storage.External)
	if storage.Bytes <= 0 {
		return []model.CheckEvent{passed, Met(model.StepCreate, CapacityZero, "the plugin reports a capacity of 0")}
	}
	passed.Text += ", " + humanize.IBytes(uint64(storage.Bytes))
	if storage.Bytes < spec.MinBytes || spec.MaxBytes > 0 && storage.Bytes > spec.MaxBytes {
		return []model.CheckEvent{passed, Met(model.StepCreate, CapacityOutOfRange, "its %d bytes are outside capacity_min and capacity_max", storage.Bytes)}
	}
	return []model.CheckEvent{passed}
}

// Spared is the event for storage that is not deleted, since it holds data that the check did not write.
func Spared(id model.ExternalID) model.CheckEvent {
	return Event(model.CheckLeft, model.StepDelete, "storage %q stays as it was found, since it holds data", id)
}

// CannotCreate refuses a plugin that can give a check no volume.
func CannotCreate() *problem.Problem {
	return problem.New(problem.PluginUnsupported, "the plugin cannot create volumes").
		Fix("A check uses no volume but its own. Register one, and try it with a job.")
}

// Interrupted is the failure of a check that was told to end.
func Interrupted() *problem.Problem {
	return problem.New(problem.Unavailable, "the check was interrupted")
}

// waysOut replace the catalogue's, which promise retries that a check does not make.
var waysOut = map[problem.Code]string{
	problem.PluginRefused:      "Give the check a volume spec with the capability, parameters and secrets that the plugin wants.",
	problem.PluginNotFound:     "Check that the plugin's controller and node use the same back end.",
	problem.PluginPrecondition: "Clear the cause, and check again.",
	problem.PluginFailed:       "Check the plugin's log, and that it reaches its back end.",
	problem.PluginUnanswered:   "Check that the plugin runs and reaches its back end.",
	problem.PhantomMount:       "Check that the plugin is privileged, and mounts at the path that it is given.",
	problem.StillMounted:       "Find what holds the mount, or why the plugin leaves it.",
	problem.NodeFault:          "Repair that, and check again.",
	problem.NoNode:             "Check again once the node can take work.",
}

// Failure is the event for a step that has failed.
func Failure(step model.Step, why *problem.Problem) model.CheckEvent {
	event := model.CheckEvent{Kind: model.CheckFailed, Step: step, Problem: why.At("", "", "")}
	event.Problem.WayOut = cmp.Or(waysOut[why.Code], why.WayOut)
	switch undo := step.Undoes() || step == model.StepDelete; {
	case why.Code == problem.PhantomMount:
		event.Quirk = PhantomMount
	case undo && why.Code == problem.PluginNotFound:
		event.Quirk, event.Problem.WayOut = NotFoundOnUndo, Consequences[NotFoundOnUndo]
	case undo && why.Code == problem.PluginRefused:
		event.Problem.WayOut = waysOut[problem.PluginFailed]
	}
	return event
}

// Refuses reports whether the plugin has answered an undo in a way that no retry will change.
func Refuses(why *problem.Problem) bool {
	return why != nil && (why.Code == problem.PluginNotFound || why.Code == problem.PluginRefused)
}
