package mounts

import (
	"fmt"
	"slices"

	"github.com/berth-project/berth/internal/model"
)

// Expand is the action that grows a filesystem or device into its storage.
var Expand = Action{Step: model.StepExpand}

// RequestFor identifies the action for its attempt. Only an expand is new for a new size.
func (w Want) RequestFor(action Action) string {
	if action == Expand {
		return fmt.Sprint(w.Request, w.Grow)
	}
	return w.Request
}

// GrowsAt says whether an owed extension can be done now (C45), and at which writer's
// target. Without a writer it is done at the staging directory.
func GrowsAt(have *Have, want Want) (writer model.AllocID, ok bool) {
	if !want.Attached || have.Grown >= want.Grow.Bytes || want.Stages && have.Stage != Done {
		return "", false
	}
	published := func(id model.AllocID) bool { return have.Published[id] == Done }
	if i := slices.IndexFunc(want.Writers, published); i >= 0 {
		return want.Writers[i], true
	}
	return "", want.Stages && want.WritableStage && slices.ContainsFunc(want.Users, published)
}

// Growing reports whether a start should wait for an extension. It waits for one try only.
func Growing(have *Have, want Want) bool {
	_, ok := GrowsAt(have, want)
	return ok && have.Attempts[Expand].Request != want.RequestFor(Expand)
}
