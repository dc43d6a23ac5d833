package check

import (
	"fmt"

	"github.com/berth-project/berth/internal/model"
)

// The quirks that a check can name. The names are printed, and never change.
const (
	ProbeWithoutReady  model.Quirk = "probe-without-ready"
	UnknownCapability  model.Quirk = "unknown-capability"
	RepeatedCapability model.Quirk = "repeated-capability"
	CapacityZero       model.Quirk = "capacity-zero"
	CapacityOutOfRange model.Quirk = "capacity-out-of-range"
	RefusesEmpty       model.Quirk = "refuses-empty-messages"
	PartialValidation  model.Quirk = "partial-validation"
	DeniedValidation   model.Quirk = "denied-validation"
	NotIdempotent      model.Quirk = "not-idempotent"
	StagedBeneath      model.Quirk = "staged-beneath"
	PhantomMount       model.Quirk = "phantom-mount"
	PrivateMount       model.Quirk = "private-mount"
	StackedMounts      model.Quirk = "stacked-mounts"
	NotFoundOnUndo     model.Quirk = "not-found-on-undo"
	TargetLeft         model.Quirk = "target-left-behind"
	StagingRemoved     model.Quirk = "staging-removed"
)

// Consequences says what each quirk means for those who use the plugin.
var Consequences = map[model.Quirk]string{
	ProbeWithoutReady:  "That counts as ready, and proves nothing about the back end.",
	UnknownCapability:  "Berth ignores it.",
	RepeatedCapability: "Berth counts it once.",
	CapacityZero:       "Berth shows the size as unknown.",
	CapacityOutOfRange: "Do not rely on the spec's bounds.",
	RefusesEmpty:       "Berth never sends one; other orchestrators may.",
	PartialValidation:  "Berth compares only what comes back.",
	DeniedValidation:   "To register a volume, set `validate = false` in its spec.",
	NotIdempotent:      "Berth repeats calls after a crash, and may then wait or leave storage behind.",
	StagedBeneath:      "Berth looks for a mount only at the target.",
	PhantomMount:       "Berth would start no task on it.",
	PrivateMount:       "Berth would start no task on it.",
	StackedMounts:      "Berth unpublishes until the host shows none.",
	NotFoundOnUndo:     "Where that holds up a volume, `berth volume detach` drops the record.",
	TargetLeft:         "Berth removes it.",
	StagingRemoved:     "Berth makes it again before the next call.",
}

// Met is the event for a quirk: what was seen, and what follows from it.
func Met(step model.Step, quirk model.Quirk, format string, args ...any) model.CheckEvent {
	return model.CheckEvent{Kind: model.CheckQuirk, Step: step, Quirk: quirk, Text: fmt.Sprintf(format, args...) + ". " + Consequences[quirk]}
}
