package provision

import (
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// OutOfReach says why the spec's source cannot fill a volume in the place, or returns nil.
func OutOfReach(_ model.State, _ string, _ model.VolumeSpec, _ model.Topology) *problem.Problem {
	return nil
}
