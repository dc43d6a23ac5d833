package place

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// TransferPatience is how long a transfer may wait for a place. Until it has one, no node
// can notice that its caller has gone.
const TransferPatience = time.Minute

// CheckPatience is [TransferPatience] for a plugin check, whose volume must be created first.
const CheckPatience = 3 * time.Minute

// transferModes are in the order of preference. A writer's mode comes first even for an
// export, since a plugin formats no volume for a reader.
var transferModes = []model.AccessMode{
	model.MultiNodeMultiWriter, model.MultiNodeSingleWriter, model.SingleNodeWriter, model.MultiNodeReader, model.SingleNodeReader,
}

// TransferGroup returns the group whose allocation holds the volume for a transfer, or
// says why there can be none now. It has no task: the node's agent does the work.
func TransferGroup(state model.State, key model.VolumeKey, direction model.Transfer) (model.Group, *problem.Problem) {
	v := state.Volume(key)
	if v == nil || !v.Exists() {
		return model.Group{}, problem.New(problem.NotFound, "volume %q not found", key.ID)
	}
	if why := v.Gone(); why != nil {
		return model.Group{}, why
	}
	why := problem.New(problem.VolumeMismatch, "it is a raw block device (%s), which has no files to %s", model.BlockDevice, direction).
		Fix("Copy the device with a job, or snapshot it.")
	var requests []model.VolumeRequest
	for _, mode := range transferModes {
		switch use := (model.Use{Access: mode, Attachment: model.FileSystem}); {
		case !slices.Contains(v.Spec.Uses, use):
		case direction == model.Import && mode.ReaderOnly():
			why = problem.New(problem.VolumeMismatch, "an import writes, and the volume offers only %v", v.Spec.Uses).
				Fix("Add a capability with a writer's access mode to its spec.")
		default:
			requests = append(requests, model.VolumeRequest{Name: "volume", Source: key.ID, ReadOnly: direction == model.Export, Use: use})
		}
	}
	// A node mounts a volume in one way only, so the way of a present user goes first.
	for a, held := range state.Claims(v.Handle()) {
		if i := slices.IndexFunc(requests, func(r model.VolumeRequest) bool { return r.Use == held.Capability.Use }); i >= 0 && state.Live(a) {
			alike := requests[i]
			if held.Volume == key && !held.Capability.Equal(v.Spec.Capability(alike.Use, model.MountOptions{})) {
				alike.Options = held.Capability.MountOptions
			}
			requests = slices.Insert(requests, 0, alike)
			break
		}
	}
	for _, request := range requests {
		if why = excluded(state, v, request); why == nil {
			return model.Group{Name: string(direction), Count: 1, Transfer: direction, Volumes: []model.VolumeRequest{request}}, nil
		}
	}
	return model.Group{}, why.At(key.ID, "", "")
}

// Unreplaceable refuses to delete the files of a volume that is protected, or that a job is
// using, whatever the access mode (G7).
func Unreplaceable(state model.State, key model.VolumeKey) *problem.Problem {
	for v := range state.HandleVolumes(state.Volume(key).Handle()) {
		if v.Spec.Protect {
			return problem.New(problem.Protected, "it is protected, and -replace would delete its files").At(v.Key.ID, "", "")
		}
	}
	for other, held := range state.Claims(state.Volume(key).Handle()) {
		if state.Live(other) {
			return held.InUseBy(other, state.NodeName(other.Node), key).
				Fix("-replace would delete the files beneath it. Stop it with `berth job stop %s`, or import into a new volume.", other.Job.ID)
		}
	}
	return nil
}

func excluded(state model.State, v *model.Volume, request model.VolumeRequest) *problem.Problem {
	claim := model.Claim{Capability: v.Spec.Capability(request.Use, request.Options), ReadOnly: request.ReadOnly}
	for other, held := range state.Claims(v.Handle()) {
		if !state.Live(other) || !claim.Excludes(held) {
			continue
		}
		why := held.InUseBy(other, state.NodeName(other.Node), v.Key)
		switch {
		case state.AllocGroup(other).Transfer != "":
			return why.Fix("Let that transfer finish, or end it with `berth job stop %s`.", other.Job.ID)
		case request.ReadOnly:
			return why.Fix("Stop it with `berth job stop %s`; or snapshot the volume, restore that to a new one, and export the copy.", other.Job.ID)
		default:
			return why.Fix("Stop it with `berth job stop %s`, or import into a new volume.", other.Job.ID)
		}
	}
	return nil
}

// endTransfer purges a transfer's job once it can no longer serve its one caller, and
// reports whether it has. Its allocation is never replaced.
func (j *jobPlan) endTransfer() bool {
	if j.spec.Transfer() == "" || j.job.Purged {
		return false
	}
	over, placed := j.job.Stopped, false
	for a := range j.draft.JobAllocs(j.job.Key) {
		over, placed = over || !j.draft.Live(a) || j.draft.Down(a.Node) || j.evicted(a), true
	}
	patience := TransferPatience
	if j.spec.Transfer() == model.PluginCheck {
		patience = CheckPatience
	}
	if due := j.spec.Submitted.Add(patience); !placed && j.Now.Before(due) {
		j.wake = model.Earliest(j.wake, due)
	} else if !placed {
		over = true
	}
	if over {
		ended := *j.job
		ended.Stopped, ended.Purged = true, true
		j.draft.Put(&ended)
	}
	return over
}

// rivalImport keeps two imports apart even on a volume with many writers, since each
// would take the other's files for the remains of a crash.
func (j *jobPlan) rivalImport(claim model.Claim) (why *problem.Problem) {
	if j.spec.Transfer() != model.Import {
		return nil
	}
	for other, held := range j.draft.Claims(claim.Handle) {
		switch {
		case j.draft.AllocGroup(other).Transfer != model.Import || !j.draft.Holds(other, claim.Handle):
		case j.draft.Live(other):
			return held.InUseBy(other, j.draft.NodeName(other.Node), claim.Volume).
				Fix("Let that import finish, or end it with `berth job stop %s`.", other.Job.ID)
		case !j.draft.Status(other.ID).Released:
			why = cmp.Or(why, problem.New(problem.VolumeNotReady, "an earlier import on node %s has not ended yet", j.draft.NodeName(other.Node)))
		}
	}
	return why
}
