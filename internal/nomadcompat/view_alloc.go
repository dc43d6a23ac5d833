package nomadcompat

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/problem"
)

// AllocStubView is an allocation in a listing.
type AllocStubView struct {
	api.AllocationListStub
	// Waits say why its volumes are not yet mounted, or not yet released.
	Waits []problem.Problem
	// Settled is whether it has ended and holds no volume any more.
	Settled bool
}

// NewAllocStubView shows the allocation in a listing.
func NewAllocStubView(s model.State, a *model.Alloc) *AllocStubView {
	status, waits := s.Status(a.ID), attach.Waits(s, a)
	v := &AllocStubView{Waits: waits, Settled: s.Settled(a), AllocationListStub: api.AllocationListStub{
		ID:                 string(a.ID),
		EvalID:             string(a.Eval),
		Name:               a.Name(),
		Namespace:          a.Job.Namespace,
		NodeID:             string(a.Node),
		NodeName:           s.NodeName(a.Node),
		JobID:              a.Job.ID,
		JobType:            string(s.Spec(a.Job, a.JobVersion).Type),
		JobVersion:         a.JobVersion,
		TaskGroup:          a.Group,
		DesiredStatus:      api.AllocDesiredStatusRun,
		DesiredDescription: a.StopReason,
		ClientStatus:       viewClientStatus(s, a),
		ClientDescription:  viewFirstWait(waits),
		TaskStates:         map[string]*api.TaskState{},
		NextAllocation:     string(a.Next),
		DeploymentStatus:   viewHealth(a),
		RescheduleTracker:  viewReschedules(a.Reschedules),
		CreateIndex:        uint64(a.CreateIndex),
		ModifyIndex:        uint64(max(a.ModifyIndex, status.ModifyIndex)),
		CreateTime:         viewTime(a.Created),
		ModifyTime:         max(viewTime(a.Created), viewTime(status.Changed)),
	}}
	if a.Stop {
		v.DesiredStatus = api.AllocDesiredStatusStop
	}
	for name, task := range status.Tasks {
		v.TaskStates[name] = viewTaskState(task)
	}
	return v
}

// viewClientStatus does not pass a down node's last word off as current.
func viewClientStatus(s model.State, a *model.Alloc) string {
	switch phase := s.Status(a.ID).Phase; {
	case phase.Final():
		return string(phase)
	case a.Lost:
		return api.AllocClientStatusLost
	case s.Down(a.Node):
		return api.AllocClientStatusUnknown
	default:
		return string(phase)
	}
}

// AllocView is an allocation with its job.
type AllocView struct {
	api.Allocation
	Waits   []problem.Problem
	Settled bool
	Claims  []ClaimView
}

// ClaimView is a volume as one allocation uses it.
type ClaimView struct {
	// Name is the name of the group's volume block.
	Name       string
	VolumeID   string
	PluginID   string
	ReadOnly   bool
	Capability CapabilityView
}

// NewAllocView shows the allocation.
//
//nolint:staticcheck // The nomad CLI dereferences the deprecated resource fields.
func NewAllocView(s model.State, a *model.Alloc) (*AllocView, error) {
	job, err := NewJobView(s, s.Job(a.Job), s.Spec(a.Job, a.JobVersion))
	if err != nil {
		return nil, err
	}
	stub := NewAllocStubView(s, a)
	v := &AllocView{Waits: stub.Waits, Settled: stub.Settled, Allocation: api.Allocation{
		ID:                 stub.ID,
		Namespace:          stub.Namespace,
		EvalID:             stub.EvalID,
		Name:               stub.Name,
		NodeID:             stub.NodeID,
		NodeName:           stub.NodeName,
		JobID:              stub.JobID,
		Job:                &job.Job,
		TaskGroup:          stub.TaskGroup,
		Resources:          viewResources(a.Resources),
		TaskResources:      map[string]*api.Resources{},
		AllocatedResources: &api.AllocatedResources{Tasks: map[string]*api.AllocatedTaskResources{}},
		Metrics:            &api.AllocationMetric{NodesEvaluated: 1},
		DesiredStatus:      stub.DesiredStatus,
		DesiredDescription: stub.DesiredDescription,
		ClientStatus:       stub.ClientStatus,
		ClientDescription:  stub.ClientDescription,
		TaskStates:         stub.TaskStates,
		PreviousAllocation: string(a.Previous),
		NextAllocation:     stub.NextAllocation,
		DeploymentID:       string(a.Deployment),
		DeploymentStatus:   stub.DeploymentStatus,
		RescheduleTracker:  stub.RescheduleTracker,
		CreateIndex:        stub.CreateIndex,
		ModifyIndex:        stub.ModifyIndex,
		AllocModifyIndex:   uint64(a.ModifyIndex),
		CreateTime:         stub.CreateTime,
		ModifyTime:         stub.ModifyTime,
	}}
	for _, task := range s.AllocGroup(a).Tasks {
		v.TaskResources[task.Name] = viewResources(task.Resources)
		v.AllocatedResources.Tasks[task.Name] = &api.AllocatedTaskResources{
			Cpu:    api.AllocatedCpuResources{CpuShares: int64(task.Resources.CPUMHz)},
			Memory: api.AllocatedMemoryResources{MemoryMB: int64(task.Resources.MemoryMiB), MemoryMaxMB: int64(task.Resources.MemoryMaxMiB)},
		}
	}
	v.AllocatedResources.Shared = viewPorts(s.AllocGroup(a).Network, a.Ports, orZero(s.Node(a.Node)).Address)
	v.Resources.Networks = v.AllocatedResources.Shared.Networks
	for _, claim := range a.Claims {
		v.Claims = append(v.Claims, ClaimView{
			Name: claim.Name, VolumeID: claim.Volume.ID, PluginID: string(claim.Handle.Plugin),
			ReadOnly: claim.ReadOnly, Capability: viewCapability(claim.Capability),
		})
	}
	return v, nil
}

// viewPorts shows the ports that an allocation got, of those that its group asked for.
func viewPorts(asked model.Network, ports []model.Port, address string) (shared api.AllocatedSharedResources) {
	if len(ports) == 0 && !asked.Bridge {
		return shared
	}
	network := &api.NetworkResource{Mode: "host", IP: address}
	if asked.Bridge {
		network.Mode = "bridge"
	}
	for _, port := range ports {
		shared.Ports = append(shared.Ports, api.PortMapping{Label: port.Label, Value: port.Host, To: port.To, HostIP: cmp.Or(port.Address, address)})
		shown := api.Port{Label: port.Label, Value: port.Host, To: port.To, HostNetwork: cmp.Or(port.HostNetwork, "default")}
		if slices.ContainsFunc(asked.Ports, func(p model.Port) bool { return p.Label == port.Label && p.Host != 0 }) {
			network.ReservedPorts = append(network.ReservedPorts, shown)
		} else {
			network.DynamicPorts = append(network.DynamicPorts, shown)
		}
	}
	shared.Networks = []*api.NetworkResource{network}
	return shared
}

func viewResources(r model.Resources) *api.Resources {
	return &api.Resources{CPU: new(r.CPUMHz), Cores: new(0), MemoryMB: new(r.MemoryMiB), MemoryMaxMB: new(r.MemoryMaxMiB), DiskMB: new(0)}
}

func viewReschedules(reschedules []model.Reschedule) *api.RescheduleTracker {
	if len(reschedules) == 0 {
		return nil
	}
	tracker := new(api.RescheduleTracker)
	for _, r := range reschedules {
		tracker.Events = append(tracker.Events, &api.RescheduleEvent{
			RescheduleTime: viewTime(r.At), PrevAllocID: string(r.Alloc), PrevNodeID: string(r.Node),
		})
	}
	return tracker
}

func viewTaskState(task model.TaskStatus) *api.TaskState {
	state := &api.TaskState{
		State:       string(task.State),
		Failed:      task.Failed,
		Restarts:    uint64(task.Restarts),
		LastRestart: task.LastRestart,
		StartedAt:   task.Started,
		FinishedAt:  task.Finished,
	}
	for _, e := range task.Events {
		event := &api.TaskEvent{
			Type: string(e.Type), Time: viewTime(e.At), DisplayMessage: e.Message, Message: e.Message,
			Details: map[string]string{},
		}
		if e.Exit != nil {
			event.ExitCode, event.Signal = e.Exit.Code, e.Exit.Signal
			event.Details["exit_code"] = strconv.Itoa(e.Exit.Code)
			event.Details["signal"] = strconv.Itoa(e.Exit.Signal)
			event.Details["oom_killed"] = strconv.FormatBool(e.Exit.OOMKilled)
		}
		state.Events = append(state.Events, event)
	}
	return state
}
