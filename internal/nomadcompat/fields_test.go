package nomadcompat_test

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem/userfile"
)

// fieldWalk sets each field beneath a T in turn, and demands that the conversion notices (G3).
type fieldWalk[T any] struct {
	valid   func() *T
	convert func(*T) (result any, findings nomadcompat.Findings)
	// samples are valid values, other than those in valid, for fields that take only some.
	samples map[string]any
	// ignored fields must change nothing.
	ignored []string
	// redundant fields repeat something else, or follow from it as canary does from a single-writer
	// volume, and any other value must be refused.
	redundant []string
	// visit is told of each field, the type that it holds, and the findings that setting it drew.
	visit func(owner reflect.Type, f reflect.StructField, inner reflect.Type, findings nomadcompat.Findings)
}

func TestEveryJobFieldIsMappedRefusedOrWarnedAbout(t *testing.T) {
	jobFields().table(t, "job").Check(t, "job")
}

func jobFields() fieldWalk[api.Job] {
	return fieldWalk[api.Job]{
		valid:   jobWithEveryBlock,
		convert: convertInContext,
		samples: map[string]any{
			"DNSConfig.Servers":              []string{"10.0.0.1"},
			"Resources.MemoryMaxMB":          4096,
			"MigrateStrategy.HealthCheck":    "task_states",
			"ParameterizedJobConfig.Payload": "required",
			"Job.Type":                       "batch",
			"PeriodicConfig.Spec":            "@hourly",
			"PeriodicConfig.Specs":           []string{"@hourly"},
			"PeriodicConfig.TimeZone":        "Europe/Paris",
			"Constraint.LTarget":             "${node.class}",
			"Affinity.LTarget":               "${node.class}",
			"Affinity.Operand":               "!=",
			"Spread.Attribute":               "${node.class}",
			"SpreadTarget.Percent":           uint8(20),
			"Constraint.Operand":             "!=",
			"ReschedulePolicy.DelayFunction": "constant",
			"RestartPolicy.Mode":             "delay",
			"TaskGroup.Count":                0,
			"TaskLifecycle.Hook":             "poststop",
			"TaskArtifact.GetterSource":      "https://example.com/other",
			"TaskArtifact.GetterMode":        "dir",
			"Task.KillSignal":                "SIGHUP",
			"Task.Config":                    map[string]any{"command": "/bin/other", "privileged": true},
			"TaskCSIPluginConfig.Type":       "controller",
			"TaskCSIPluginConfig.MountDir":   "/other",
			"VolumeRequest.Type":             "host",
			"VolumeRequest.AccessMode":       "multi-node-multi-writer",
			"VolumeRequest.AttachmentMode":   "block-device",
			"VolumeMount.Volume":             "spare",
			"VolumeMount.PropagationMode":    "host-to-task",
			"NetworkResource.Mode":           "bridge",
			"Service.PortLabel":              "group-static",
			"Service.AddressMode":            "host",
			"Service.Provider":               "nomad",
			"Service.OnUpdate":               "ignore",
			"Service.TaskName":               "checked",
			"ServiceCheck.TaskName":          "checked",
			"ServiceCheck.Type":              "tcp",
			"ServiceCheck.Protocol":          "https",
			"ServiceCheck.PortLabel":         "group-static",
			"ServiceCheck.AddressMode":       "auto",
			"ServiceCheck.InitialStatus":     "passing",
			"ServiceCheck.OnUpdate":          "ignore",
			"Template.Perms":                 "600",
			"Template.ChangeMode":            "noop",
			"Template.ChangeSignal":          "SIGHUP",

			"UpdateStrategy.HealthCheck":      "manual",
			"UpdateStrategy.ProgressDeadline": time.Hour,
		},
		ignored:   slices.Concat(serverSetJobFields, retiredJobFields),
		redundant: []string{"Template.SourcePath", "VolumeRequest.Name", "UpdateStrategy.Canary"},
	}
}

// convertInContext gives the blocks that cannot stand alone what they need.
func convertInContext(job *api.Job) (any, nomadcompat.Findings) {
	if p := job.Periodic; p != nil { // The block is valid only in a batch job, and with one kind of schedule.
		scheduled := *job
		job, scheduled.Type, scheduled.Periodic = &scheduled, new("batch"), new(*p)
		if p.Spec == nil && p.Specs == nil {
			job.Periodic.Spec = new("@daily")
		}
	}
	if job.ParameterizedJob != nil || job.TaskGroups[0].Tasks[0].DispatchPayload != nil { // These blocks need a batch job, and the second needs the first.
		job = new(*job)
		job.Type, job.ParameterizedJob = new("batch"), cmp.Or(job.ParameterizedJob, new(api.ParameterizedJobConfig))
	}
	if tasks := job.TaskGroups[0].Tasks; tasks[0].Lifecycle != nil { // The block needs a hook, and a task that is no plugin.
		written := tasks[0].Lifecycle
		tasks[0].Lifecycle, tasks[1].Lifecycle = nil, &api.TaskLifecycle{Hook: cmp.Or(written.Hook, "prestart"), Sidecar: written.Sidecar}
		defer func() { tasks[0].Lifecycle, tasks[1].Lifecycle = written, nil }()
	}
	spec, findings := nomadcompat.ToJob(job)
	spec.Document = nil
	return []any{spec, *cmp.Or(job.ParameterizedJob, new(api.ParameterizedJobConfig))}, findings // A dispatch reads that block from the document.
}

// jobWithEveryBlock adds to the accepted job the optional blocks that cannot be empty.
func jobWithEveryBlock() *api.Job {
	network := func(label string, static int) []*api.NetworkResource {
		return []*api.NetworkResource{{
			ReservedPorts: []api.Port{{Label: label + "-static", Value: static}},
			DynamicPorts:  []api.Port{{Label: label + "-dynamic"}},
		}}
	}
	job := acceptedJob()
	group, task := job.TaskGroups[0], job.TaskGroups[0].Tasks[0]
	group.Networks, task.Resources = network("group", 80), &api.Resources{Networks: network("task", 81)}
	task.Templates = []*api.Template{{
		EmbeddedTmpl: new("text"), DestPath: new("local/file"),
		ChangeMode: new("script"), ChangeScript: &api.ChangeScript{Command: new("reload")}, Wait: &api.WaitConfig{Min: new(time.Nanosecond)},
	}}
	task.Artifacts = []*api.TaskArtifact{{GetterSource: new("https://example.com/file")}}
	group.AddTask(api.NewTask("checked", "exec").SetConfig("command", "/bin/true"))
	for _, services := range []*[]*api.Service{&group.Services, &task.Services} {
		*services = []*api.Service{{Name: "web", PortLabel: "8080", Checks: []api.ServiceCheck{{Type: "http", Path: "/", Interval: time.Second, Timeout: time.Second}}}}
	}
	for _, affinities := range []*[]*api.Affinity{&job.Affinities, &group.Affinities, &task.Affinities} {
		*affinities = []*api.Affinity{{LTarget: "${meta.disk}", RTarget: "ssd"}}
	}
	for _, spreads := range []*[]*api.Spread{&job.Spreads, &group.Spreads} {
		*spreads = []*api.Spread{{Attribute: "${meta.rack}", SpreadTarget: []*api.SpreadTarget{{Value: "a", Percent: 50}}}}
	}
	return job
}

// retiredJobFields have no effect in Nomad either.
var retiredJobFields = []string{"Template.VaultGrace"}

var serverSetJobFields = strings.Fields(`Job.Stop Job.ParentID Job.Dispatched Job.DispatchIdempotencyToken
	Job.NomadTokenID Job.Status Job.StatusDescription Job.Stable Job.Version Job.SubmitTime Job.CreateIndex
	Job.ModifyIndex Job.JobModifyIndex Job.VersionTag`)

func volumeFields() fieldWalk[api.CSIVolume] {
	serverSet := strings.Fields(`Topologies Capacity ReadAllocs WriteAllocs Allocations Schedulable Provider
		ProviderVersion ControllerRequired ControllersHealthy ControllersExpected NodesHealthy NodesExpected
		ResourceExhausted CreateIndex ModifyIndex CreateTime ModifyTime`)
	ignored := []string{"AccessMode", "AttachmentMode"} // Terraform repeats a capability in these.
	ignored = append(ignored, serverSet...)
	for i, name := range ignored {
		ignored[i] = "CSIVolume." + name
	}
	return fieldWalk[api.CSIVolume]{
		valid: acceptedVolume,
		convert: func(volume *api.CSIVolume) (any, nomadcompat.Findings) {
			key, spec, findings := nomadcompat.ToVolume(volume, true)
			return []any{key, spec}, findings
		},
		samples: map[string]any{
			"CSIVolumeCapability.AccessMode":     "multi-node-multi-writer",
			"CSIVolumeCapability.AttachmentMode": "block-device",
		},
		ignored: ignored,
	}
}

func (w fieldWalk[T]) run(t *testing.T) {
	_, findings := w.convert(w.valid())
	require.Empty(t, findings)
	w.walk(t, reflect.TypeFor[T](), nil)
}

func (w fieldWalk[T]) walk(t *testing.T, owner reflect.Type, route []string) {
	for f := range owner.Fields() {
		if f.Tag.Get("json") == "-" {
			continue
		}
		name, route := owner.Name()+"."+f.Name, append(slices.Clone(route), f.Name)
		inner := f.Type
		for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, inner.Kind()) {
			inner = inner.Elem()
		}
		if inner.Kind() != reflect.Struct || slices.Contains(w.ignored, name) {
			t.Run(strings.Join(route, "."), func(t *testing.T) { w.visit(owner, f, inner, w.checkLeaf(t, name, route)) })
			continue
		}
		subject := w.valid()
		enterField(reachField(subject, route))
		// A block that draws a finding by its mere presence covers all that it holds.
		covers := func(f userfile.Finding) bool {
			return refusedByName(f) || strings.Contains(f.Message, "has no effect yet")
		}
		if _, findings := w.convert(subject); slices.ContainsFunc(findings, covers) {
			w.visit(owner, f, inner, findings)
		} else {
			w.visit(owner, f, inner, nil)
			w.walk(t, inner, route)
		}
	}
}

// checkLeaf returns the findings that the field drew.
func (w fieldWalk[T]) checkLeaf(t *testing.T, name string, route []string) (drawn nomadcompat.Findings) {
	subject := w.valid()
	leaf := reachField(subject, route)
	before, earlier := w.convert(subject)
	var changed, refused bool
	for _, truth := range []bool{true, false} {
		setSample(leaf, w.samples[name], truth)
		after, findings := w.convert(subject)
		changed = changed || findings.Err() == nil && !reflect.DeepEqual(before, after)
		refused = refused || findings.Err() != nil
		drawn = append(drawn, slices.DeleteFunc(findings, func(f userfile.Finding) bool {
			return slices.Contains(earlier, f) || f.Refusal && !refusedByName(f)
		})...)
	}
	remarked := len(drawn) > 0
	switch {
	case slices.Contains(w.ignored, name):
		assert.False(t, changed || remarked || refused, "%s is listed as ignored, but is not", name)
	case slices.Contains(w.redundant, name):
		assert.True(t, refused, "%s may contradict what it repeats", name)
	default:
		assert.True(t, changed || remarked, "%s is neither mapped, refused by name nor warned about (or needs a sample)", name)
	}
	return drawn
}

func refusedByName(f userfile.Finding) bool {
	return f.Refusal && strings.Contains(f.Message, "not supported yet")
}

func reachField(root any, route []string) reflect.Value {
	v := reflect.ValueOf(root)
	for _, name := range route {
		v = enterField(v).FieldByName(name)
	}
	return v
}

// enterField returns the first struct that a field holds, and makes one if there is none.
func enterField(v reflect.Value) reflect.Value {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return enterField(v.Elem())
	case reflect.Slice:
		if v.Len() == 0 {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		return enterField(v.Index(0))
	case reflect.Map:
		byName := func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) }
		return enterField(v.MapIndex(slices.MinFunc(v.MapKeys(), byName)))
	default:
		return v
	}
}

// setSample gives a field the sample, or else some value that is no default.
func setSample(v reflect.Value, sample any, truth bool) {
	switch {
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		setSample(v.Elem(), sample, truth)
	case sample != nil:
		v.Set(reflect.ValueOf(sample).Convert(v.Type()))
	case v.Type() == reflect.TypeFor[time.Duration]():
		v.SetInt(int64(77 * time.Second))
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(77, 0)))
	case v.CanInt():
		v.SetInt(77)
	case v.CanUint():
		v.SetUint(77)
	case v.Kind() == reflect.Bool:
		v.SetBool(truth)
	case v.Kind() == reflect.String:
		v.SetString("other")
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		setSample(v.Index(0), nil, truth)
	case v.Kind() == reflect.Map:
		element := reflect.New(v.Type().Elem()).Elem()
		setSample(element, nil, truth)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("other"), element)
	}
}
