package place

import "github.com/berth-project/berth/internal/model"

// Finished reports whether nothing of the job runs, and [Plan] will start nothing more. It does
// not rely on Plan having seen the latest failure or stop.
func Finished(s model.State, job *model.Job) bool {
	spec, eval := s.Spec(job.Key, job.Version), s.Eval(job.Eval)
	if eval != nil && (!eval.Done || len(eval.Blocked) > 0) || !job.Stopped && (!spec.Type.Finite() || spec.IsParent()) {
		return false
	}
	for a := range s.JobAllocs(job.Key) {
		status := s.Status(a.ID)
		switch last := !job.Stopped && a.Next == "" && a.JobVersion == job.Version; {
		case !a.Lost && !status.Phase.Final(), last && a.Stop && !spec.Type.PerNode():
			return false
		case last && status.Phase == model.Failed:
			if policy := s.AllocGroup(a).Reschedule; policy.Unlimited || len(relevant(policy, a, status.Finished())) < policy.Attempts {
				return false
			}
		}
	}
	return true
}
