package model

import "iter"

// blockedIndexes lets [State.BlockedOn] find the evaluation.
func (e *Evaluation) blockedIndexes() (keys []string) {
	for i := range e.Blocked {
		if id := e.Blocked[i].Problem.Volume; id != "" {
			keys = append(keys, "blocked-evals/"+VolumeKey{Namespace: e.Job.Namespace, ID: id}.path())
		}
	}
	return keys
}

// BlockedOn lists the allocations that have no place for a reason that names the volume.
func (s State) BlockedOn(key VolumeKey) iter.Seq2[JobKey, Blocked] {
	return func(yield func(JobKey, Blocked) bool) {
		for eval := range list[*Evaluation](s, "blocked-evals/"+key.path()) {
			if job := s.Job(eval.Job); job == nil || job.Purged || job.Eval != eval.ID {
				continue
			}
			for _, blocked := range eval.Blocked {
				if blocked.Problem.Volume == key.ID && !yield(eval.Job, blocked) {
					return
				}
			}
		}
	}
}
