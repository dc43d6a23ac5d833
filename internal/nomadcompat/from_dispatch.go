package nomadcompat

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// maxPayloadBytes is Nomad's limit too.
const maxPayloadBytes = 16 << 10

// checkParameterized reports whether the job has the block.
func checkParameterized(at field, job *api.Job) bool {
	config := job.ParameterizedJob
	switch {
	case config == nil:
		return false
	case !model.JobType(*job.Type).Finite():
		at.refuse(`parameterized is only for jobs that finish; add type = "batch" or "sysbatch"`)
	case job.Periodic != nil:
		at.refuse("parameterized beside periodic is not supported yet; remove one")
	}
	oneOf(at.child("payload"), cmp.Or(config.Payload, "optional"), "optional", "required", "forbidden")
	for _, key := range config.MetaOptional {
		if slices.Contains(config.MetaRequired, key) {
			at.child("meta_optional").refuse("%q is both required and optional; remove one", key)
		}
	}
	return true
}

func (g groupIn) toPayloadFile(at field, config *api.DispatchPayloadConfig) string {
	switch {
	case config == nil:
	case g.job.ParameterizedJob == nil:
		at.warn("dispatch_payload has no effect without a parameterized block")
	case !filepath.IsLocal(at.child("file").argument(config.File)) || filepath.Clean(config.File) == ".":
		at.child("file").refuse(`file %q must be a path within the task's local directory, like "input.json"`, config.File)
	default:
		return config.File
	}
	return ""
}

// ToDispatched makes the child with that ID of a parameterized job. Submitted is left to the caller.
func ToDispatched(parent *model.JobSpec, id string, request *api.JobDispatchRequest) (*model.JobSpec, error) {
	job, err := Document(parent)
	if err != nil {
		return nil, err
	}
	if err := checkDispatch(job.ParameterizedJob, request); err != nil {
		return nil, err
	}
	meta := map[string]string{}
	for _, key := range job.ParameterizedJob.MetaOptional {
		meta[key] = ""
	}
	maps.Copy(meta, job.Meta)
	maps.Copy(meta, request.Meta)
	job.Meta, job.Priority = meta, new(cmp.Or(request.Priority, *job.Priority))
	// The child's own ID comes afterwards, since it may be longer than a submitted one.
	spec, findings := ToJob(job)
	if err := findings.Err(); err != nil {
		return nil, err
	}
	spec.Key.ID, spec.Name, spec.Parameterized, spec.Launched = id, id, false, true
	for _, group := range spec.Groups {
		for i := range group.Tasks {
			if task := &group.Tasks[i]; task.PayloadFile != "" {
				task.Payload = request.Payload
			}
		}
	}
	job.ID, job.Name, job.ParentID, job.ParameterizedJob, job.Dispatched, job.Payload = &id, &id, &parent.Key.ID, nil, true, request.Payload
	spec.Document, _ = json.Marshal(job) // It came from JSON.
	return spec, nil
}

func checkDispatch(config *api.ParameterizedJobConfig, request *api.JobDispatchRequest) error {
	at := newReview()
	switch size := len(request.Payload); {
	case size == 0 && config.Payload == "required":
		at.refuse("the job needs a payload")
	case size > 0 && config.Payload == "forbidden":
		at.refuse("the job takes no payload")
	case size > maxPayloadBytes:
		at.refuse("the payload has %d bytes, and may have %d; put larger input on a volume, or in an artifact", size, maxPayloadBytes)
	}
	for _, key := range config.MetaRequired {
		if _, given := request.Meta[key]; !given {
			at.refuse("the job needs the meta key %q", key)
		}
	}
	known := slices.Concat(config.MetaRequired, config.MetaOptional)
	for _, key := range sortedKeys(request.Meta) {
		if !slices.Contains(known, key) {
			at.refuse("the job takes no meta key %q%s", key, problem.Suggest(key, known))
		}
	}
	at.unsupported(map[string]bool{"IdPrefixTemplate": request.IdPrefixTemplate != ""})
	return at.review.findings.Err()
}
