package model

import (
	"fmt"
	"slices"

	"github.com/berth-project/berth/internal/problem"
)

// Claim is an allocation's use of a volume, resolved when it was placed.
type Claim struct {
	// Name is the name of the group's volume block.
	Name       string
	Volume     VolumeKey
	Handle     Handle
	Capability Capability
	ReadOnly   bool
}

// Excludes reports whether two claims on one handle cannot hold at the same
// time, on whatever nodes (G2). Placement and attachment share this one rule.
func (c Claim) Excludes(other Claim) bool {
	a, b := c.Capability, other.Capability
	switch {
	case a.Access.SingleNode() || b.Access.SingleNode():
		return true
	case a.Attachment != b.Attachment:
		return true
	case c.ReadOnly || other.ReadOnly:
		return false
	default:
		return a.Access != MultiNodeMultiWriter || b.Access != MultiNodeMultiWriter
	}
}

// VolumeID is the volume that the allocation with that index gets.
func (r VolumeRequest) VolumeID(index int) string {
	if r.PerAlloc {
		return fmt.Sprintf("%s[%d]", r.Source, index)
	}
	return r.Source
}

// Mismatch says why the volume cannot serve the request, or returns nil.
// Submission and placement share this one rule.
func (r VolumeRequest) Mismatch(v *Volume) *problem.Problem {
	if !slices.Contains(v.Spec.Uses, r.Use) {
		return problem.New(problem.VolumeMismatch, "the job asks for %s, but the volume offers only %v", r.Use, v.Spec.Uses).
			At(v.Key.ID, "", "")
	}
	if have, want := v.Spec.Options.FSType, r.Options.FSType; have != "" && want != "" && have != want {
		return problem.New(problem.VolumeMismatch, "the job asks for fs_type %q, but the volume has fs_type %q", want, have).
			At(v.Key.ID, "", "")
	}
	return nil
}

// InUseBy describes the claim of an allocation to someone who wants the volume,
// perhaps under another name.
func (c Claim) InUseBy(a *Alloc, node string, wanted VolumeKey) *problem.Problem {
	p := problem.New(problem.VolumeInUse, "it is in use (%s) by allocation %s of job %q on node %s",
		c.Capability.Access, a.ID.Short(), a.Job.ID, node)
	if c.Volume != wanted {
		p.Message += fmt.Sprintf(", through volume %q, which is the same storage", c.Volume.ID)
	}
	p.Volume = wanted.ID
	return p
}
