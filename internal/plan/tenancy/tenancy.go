// Package tenancy decides when a namespace or a node pool may be made or deleted. It does no I/O.
package tenancy

import (
	"fmt"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// ApplyNamespace makes the namespace, or replaces its description and meta.
func ApplyNamespace(draft *model.Draft, n model.Namespace) *problem.Problem {
	why := model.CheckName("namespace", n.Name)
	if why == nil {
		draft.Put(&n)
	}
	return why
}

// DeleteNamespace removes a namespace that holds nothing.
func DeleteNamespace(draft *model.Draft, name string) *problem.Problem {
	n := draft.Namespace(name)
	switch {
	case n == nil:
		return problem.New(problem.NotFound, "namespace %q not found", name)
	case name == model.DefaultNamespace:
		return problem.New(problem.Invalid, "the default namespace cannot be deleted")
	}
	if what, command := tenant(draft.State, name); what != "" {
		why := problem.New(problem.Conflict, "namespace %q still holds %s", name, what)
		if command == "" {
			return why.Fix("Wait until that has ended.")
		}
		return why.Fix("Remove that first, with `berth %s -namespace %s`.", command, name)
	}
	draft.Delete(n)
	return nil
}

// tenant names something that is in the namespace, and the command that removes it unless it is going already.
func tenant(s model.State, name string) (what, command string) {
	for job := range s.Jobs() {
		if job.Key.Namespace != name {
			continue
		}
		if !job.Purged {
			return fmt.Sprintf("job %q", job.Key.ID), "job stop -purge"
		}
		for a := range s.JobAllocs(job.Key) {
			if !s.Settled(a) {
				return fmt.Sprintf("allocation %s of the purged job %q", a.ID.Short(), job.Key.ID), ""
			}
		}
	}
	for v := range s.Volumes() {
		if v.Key.Namespace == name && (v.Exists() || v.Work != nil) {
			return fmt.Sprintf("volume %q", v.Key.ID), "volume delete"
		}
	}
	for v := range s.VariablesUnder(name, "") {
		return fmt.Sprintf("variable %q", v.Key.Path), "var purge"
	}

	for snap := range s.Snapshots() {
		if snap.Namespace == name {
			return fmt.Sprintf("snapshot %q", snap.Key.Name), "volume snapshot delete"
		}
	}
	return "", ""
}
