package nomadcompat

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

const defaultPriority = 50

// privateCopy returns a copy that shares nothing with the job, holds only the
// types of JSON in its driver configs, and has no null entries. It returns nil,
// with a refusal, if there can be none.
func privateCopy(at field, job *api.Job) *api.Job {
	if job == nil {
		at.refuse("the request holds no job")
		return nil
	}
	clone := new(api.Job)
	data, err := json.Marshal(job)
	if err == nil {
		err = json.Unmarshal(data, clone)
	}
	if err != nil {
		at.refuse("the job cannot be written as JSON: %v", err)
		return nil
	}
	if tidy(at, reflect.ValueOf(clone)); len(at.review.findings) > 0 {
		return nil
	}
	return clone
}

// tidy refuses null entries, on which the API's Canonicalize panics. It also makes
// empty lists and maps nil, since clients differ in which they send.
func tidy(at field, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		tidy(at, v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			// Most fields are unset, and naming one costs more than all else here.
			if value := v.Field(i); !value.IsZero() {
				f := v.Type().Field(i)
				name, _, _ := strings.Cut(f.Tag.Get("hcl"), ",")
				tidy(at.child(cmp.Or(name, f.Name)), value)
			}
		}
	case reflect.Slice, reflect.Map:
		if v.Len() == 0 {
			v.SetZero()
			return
		}
		for _, element := range v.Seq2() {
			if element.Kind() == reflect.Pointer && element.IsNil() {
				at.refuse("%s holds a null entry; remove it", at.name)
			}
			tidy(at, element)
		}
	default:
	}
}

// fillDefaults makes a job the same whichever defaults its client spelled out.
func fillDefaults(job *api.Job) {
	job.ID = new(cmp.Or(orZero(job.ID), orZero(job.Name)))
	job.Name = new(cmp.Or(orZero(job.Name), *job.ID))
	job.Namespace = new(cmp.Or(orZero(job.Namespace), model.DefaultNamespace))
	job.Region = new(cmp.Or(orZero(job.Region), api.GlobalRegion))
	job.NodePool = new(cmp.Or(orZero(job.NodePool), api.NodePoolDefault))
	job.Type = new(cmp.Or(orZero(job.Type), api.JobTypeService))
	job.Priority = new(cmp.Or(orZero(job.Priority), defaultPriority))
	if job.Datacenters == nil {
		job.Datacenters = []string{"*"}
	}
	for _, group := range job.TaskGroups {
		for name, volume := range group.Volumes {
			volume.Name = cmp.Or(volume.Name, name)
		}
	}
	markMigrate(job)
	job.Canonicalize()
}

// clearServerFields removes what a server reports about a job, which comes back
// when the output of `job inspect` is submitted.
func clearServerFields(job *api.Job) {
	job.Stop, job.Stable, job.Status, job.StatusDescription = nil, nil, nil, nil
	job.Version, job.VersionTag, job.SubmitTime = nil, nil, nil
	job.CreateIndex, job.ModifyIndex, job.JobModifyIndex = nil, nil, nil
	job.NomadTokenID, job.ParentID, job.DispatchIdempotencyToken, job.Dispatched = nil, nil, nil, false
}
