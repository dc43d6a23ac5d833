package nomadcompat

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// maxCount keeps a slip of the finger from flooding the scheduler.
const maxCount = 50_000

// ToJob converts a submitted job, which it leaves unchanged. The spec is never nil,
// but is of use only if nothing was refused. Equal submissions give equal documents.
// Version, Submitted and Source are left to the caller.
func ToJob(submitted *api.Job) (*model.JobSpec, Findings) {
	at := newReview()
	job := privateCopy(at, submitted)
	if job == nil || !withinLimits(at, job) {
		return new(model.JobSpec), at.review.findings
	}
	noticeStageDirs(at, job)
	fillDefaults(job)
	clearServerFields(job)
	spec := toJobSpec(at, job)
	var err error
	if spec.Document, err = json.Marshal(job); err != nil {
		at.refuse("the job cannot be written as JSON: %v", err)
	}
	return spec, at.review.findings
}

func toJobSpec(at field, job *api.Job) *model.JobSpec {
	spec := &model.JobSpec{
		Key:         model.JobKey{Namespace: *job.Namespace, ID: *job.ID},
		Name:        *job.Name,
		Type:        oneOf(at.child("type"), model.JobType(*job.Type), model.Service, model.Batch, model.System, model.Sysbatch),
		Priority:    at.child("priority").between(*job.Priority, 1, 100),
		Datacenters: job.Datacenters,
	}
	if *job.NodePool != model.DefaultPool {
		spec.Pool = *job.NodePool
	}
	spec.Periodic = toPeriodic(at.child("periodic"), job.Periodic, spec.Type)
	spec.Parameterized = checkParameterized(at.child("parameterized"), job)
	checkJobNames(at, job)
	checkJobFeatures(at, job)
	checkReservedMeta(at, job.Meta, nil)

	constraints := toConstraints(at, job.Constraints, model.OpDistinctInJob)
	if len(job.TaskGroups) == 0 {
		at.refuse(`the job has no group; add a block group "NAME" { … }`)
	}
	named := map[string]bool{}
	for _, group := range job.TaskGroups {
		g := groupIn{job: job, group: group, jobAt: at, at: at.child("group").key(*group.Name)}
		if named[*group.Name] {
			g.at.refuse("there is already a group %q; rename one", *group.Name)
		}
		named[*group.Name] = true
		spec.Groups = append(spec.Groups, g.toGroup(constraints))
	}
	return spec
}

func checkJobNames(at field, job *api.Job) {
	if at.child("id").identifier("the job's ID", *job.ID) && strings.Contains(*job.ID, " ") {
		at.child("id").refuse("the job's ID %q must not hold spaces", *job.ID)
	}
	if *job.Name != *job.ID {
		at.child("name").identifier("the job's name", *job.Name)
	}
	at.child("namespace").namespace(*job.Namespace)
	at.child("region").unheeded(*job.Region != api.GlobalRegion, "the job runs in this cluster, which is the only region")
	at.child("node_pool").identifier("the node pool's name", *job.NodePool)
	for i, datacenter := range job.Datacenters {
		at.child("datacenters").index(i).identifier("a datacenter's name", datacenter)
	}
}

func (f field) namespace(name string) {
	if why := model.CheckName("namespace", name); why != nil {
		f.refuse("%s", why.Message)
	}
}

func checkJobFeatures(at field, job *api.Job) {
	at.unsupported(map[string]bool{
		"multiregion":     job.Multiregion != nil,
		"payload":         job.Payload != nil,
		"vault_namespace": *job.VaultNamespace != "",
	})
	at.child("consul_namespace").unheeded(*job.ConsulNamespace != "", agentsConsul)
	if *job.Priority != defaultPriority {
		at.child("priority").warn("priority has no effect yet: no job is placed ahead of another, or displaces it")
	}
	if *job.AllAtOnce {
		at.child("all_at_once").warn("all_at_once has no effect: each allocation is placed as soon as it fits")
	}
	if job.UI != nil && !reflect.ValueOf(*job.UI).IsZero() {
		at.child("ui").warn("ui has no effect yet")
	}
}

// groupIn is a group with the job that it inherits from. Both have their defaults filled in.
type groupIn struct {
	job       *api.Job
	group     *api.TaskGroup
	jobAt, at field
}

func (g groupIn) toGroup(jobConstraints []model.Constraint) model.Group {
	g.at.identifier("a group's name", *g.group.Name)
	g.checkFeatures()
	checkReservedMeta(g.at, g.group.Meta, g.reservedMeta())
	network := g.toNetwork()
	group := model.Group{
		Name:       *g.group.Name,
		Count:      g.count(),
		Network:    network.Network,
		Reschedule: g.toReschedule(),
		Migrate:    g.toMigrate(),

		StaysWhenLost: g.staysWhenLost(),
	}
	group.Volumes, group.HostVolumes = g.toVolumeRequests()
	group.Constraints = append(group.Constraints, jobConstraints...)
	group.Constraints = append(group.Constraints, toConstraints(g.at, g.group.Constraints, model.OpDistinctHosts)...)
	g.addPreferences(&group, g.jobAt, g.job.Affinities, g.job.Spreads)
	g.addPreferences(&group, g.at, g.group.Affinities, g.group.Spreads)

	if len(g.group.Tasks) == 0 {
		g.at.refuse(`group %q has no task; add a block task "NAME" { … }`, group.Name)
	}
	named := map[string]bool{}
	for _, task := range g.group.Tasks {
		at := g.at.child("task").key(task.Name)
		if named[task.Name] {
			at.refuse("there is already a task %q in this group; rename one", task.Name)
		}
		named[task.Name] = true
		group.Constraints = append(group.Constraints, toConstraints(at, task.Constraints, model.OpDistinctHosts)...)
		g.addPreferences(&group, at, task.Affinities, nil)
		group.Tasks = append(group.Tasks, g.toTask(at, task, group.Network))
	}
	if group.Network.Bridge && named[namespaceFile] {
		g.at.child("task").key(namespaceFile).refuse("a task behind the bridge must not be named %q, which is the file of its group's network", namespaceFile)
	}
	group.Services = g.toServices(group.Network)
	g.addGroupLifecycle(&group)
	checkPluginRoles(g.at, group.Tasks)
	group.Update = g.toUpdate(&group)
	network.noticeUnmappedPorts(group.Tasks)
	return group
}

func (g groupIn) isSystem() bool { return model.JobType(*g.job.Type).PerNode() }

func (g groupIn) count() int {
	count := g.at.child("count").between(*g.group.Count, 0, maxCount)
	if g.isSystem() && count > 1 {
		g.at.child("count").refuse("count must not exceed 1 in a system job, which runs once on each node")
	}
	return count
}

func (g groupIn) checkFeatures() {
	g.at.unsupported(map[string]bool{"max_run_duration": orZero(g.group.MaxRunDuration) != 0})
	g.at.child("consul").unheeded(usesConsul(g.group.Consul), agentsConsul)
	g.at.child("scaling").unheeded(g.group.Scaling != nil, "nothing scales the group by itself, or bounds `job scale`")
}

const agentsConsul = "services and templates use the Consul of the agent's configuration"

// usesConsul is false for the empty block that older clients give every group.
func usesConsul(consul *api.Consul) bool {
	return consul != nil && *consul != api.Consul{} && *consul != api.Consul{Cluster: "default"}
}
