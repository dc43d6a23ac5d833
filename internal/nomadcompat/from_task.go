package nomadcompat

import (
	"maps"
	"regexp"
	"strings"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

const (
	// maxAmount bounds a number of MHz or MiB, so that no sum or size in bytes overflows.
	maxAmount = 1 << 30
	// minMemoryMiB is the least in which a process can be started.
	minMemoryMiB = 10
	// coreMHz is what a reserved core counts as, whichever node the task gets.
	coreMHz = 2000
	// sharedDir is the directory that lies beside those of an allocation's tasks.
	sharedDir = "alloc"
	// namespaceFile lies beside them too, where the node keeps its own records of them.
	namespaceFile = ".netns"
)

func (g groupIn) toTask(at field, task *api.Task, network model.Network) model.Task {
	at.segment("a task's name", task.Name)
	if task.Name == sharedDir {
		at.refuse("a task must not be named %q, which is the directory that tasks share", sharedDir)
	}
	checkTaskFeatures(at, task)
	checkReservedMeta(at, task.Meta, reservedTaskMeta(task))
	result := model.Task{
		Name:        task.Name,
		Driver:      toDriver(at.child("driver"), task.Driver),
		User:        toUser(at.child("user"), task.User),
		Env:         toEnv(at.child("env"), task.Env),
		Meta:        mergeMeta(g.job.Meta, g.group.Meta, task.Meta),
		Resources:   toResources(at.child("resources"), task.Resources),
		Restart:     g.toRestart(at, task.RestartPolicy),
		Logs:        toLogs(at.child("logs"), task.LogConfig),
		KillSignal:  toSignal(at.child("kill_signal"), task.KillSignal),
		KillTimeout: at.child("kill_timeout").duration(*task.KillTimeout),
		Mounts:      g.toVolumeMounts(at, task),
		Artifacts:   toArtifacts(at, task.Artifacts),
		Templates:   toTemplates(at, task.Templates),
		Plugin:      toPluginTask(at.child("csi_plugin"), task.CSIPluginConfig),
	}
	result.PayloadFile = g.toPayloadFile(at.child("dispatch_payload"), task.DispatchPayload)
	addLifecycle(at, task, &result)
	toFencing(at, task, result.Plugin)
	var mounts []configMount
	if result.Driver != "" {
		result.Config, mounts = toTaskConfig(optionsOf(at.child("config"), result.Driver, task.Config), &result, network)
	}
	checkDestinations(at, &result, mounts)
	noticePluginIsolation(at, &result, mounts)
	return result
}

func checkTaskFeatures(at field, task *api.Task) {
	at.unsupported(map[string]bool{
		"kind":     task.Kind != "",
		"schedule": task.Schedule != nil,
		"secret":   task.Secrets != nil,
		"vault":    task.Vault != nil,
	})
	at.child("action").unheeded(task.Actions != nil, "run its command with `alloc exec`")
	at.child("consul").unheeded(usesConsul(task.Consul), agentsConsul)
	at.child("identity").unheeded(task.Identity != nil || task.Identities != nil, "the task gets no token, and its templates need none")
	at.child("scaling").unheeded(task.ScalingPolicies != nil, "nothing changes the task's resources by itself")
}

var userPattern = regexp.MustCompile(`^[^:\s\x00]+(:[^:\s\x00]+)?$`)

func toUser(at field, user string) string {
	if user != "" && !userPattern.MatchString(user) {
		at.refuse(`user %q is malformed; write it like "nobody", "1000" or "1000:1000"`, user)
	}
	return user
}

func toEnv(at field, env map[string]string) map[string]string {
	for _, name := range sortedKeys(env) {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			at.key(name).refuse("%q cannot be the name of an environment variable", name)
		}
		at.key(name).argument(env[name])
	}
	return env
}

// mergeMeta lets each level win over the ones before it.
func mergeMeta(levels ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, level := range levels {
		maps.Copy(merged, level)
	}
	// Reserved keys are settings, and may hold a volume's secrets.
	maps.DeleteFunc(merged, func(key, _ string) bool { return isReserved(key) })
	if len(merged) == 0 {
		return nil
	}
	return merged
}

func toResources(at field, r *api.Resources) model.Resources {
	at.unsupported(map[string]bool{"device": r.Devices != nil})
	at.child("disk").unheeded(orZero(r.DiskMB) != 0, "disk space is neither reserved nor limited")
	at.child("iops").unheeded(orZero(r.IOPS) != 0, "I/O is neither reserved nor limited")
	at.child("numa").unheeded(r.NUMA != nil, "the kernel chooses the task's cores and memory")
	at.child("secrets").unheeded(orZero(r.SecretsMB) > 1, "the secrets directory holds 1 MiB")
	resources := model.Resources{CPUMHz: *r.CPU, MemoryMiB: at.child("memory").between(*r.MemoryMB, minMemoryMiB, maxAmount)}
	if *r.Cores == 0 {
		at.child("cpu").between(*r.CPU, 1, maxAmount)
	} else {
		resources.CPUMHz = at.child("cores").between(*r.Cores, 1, maxAmount/coreMHz) * coreMHz
		at.child("cores").warn("cores counts as cpu = %d: no core is kept for the task alone", resources.CPUMHz)
	}
	switch most := orZero(r.MemoryMaxMB); most {
	case 0:
	case -1:
		at.child("memory_max").refuse("memory_max = -1, which lifts the limit, is not supported yet; give the most that the task may use")
	default:
		resources.MemoryMaxMiB = at.child("memory_max").between(most, resources.MemoryMiB, maxAmount)
	}
	return resources
}

func toLogs(at field, logs *api.LogConfig) model.LogPolicy {
	return model.LogPolicy{
		Disabled:  *logs.Disabled || logs.Enabled != nil && !*logs.Enabled,
		MaxFiles:  at.child("max_files").between(*logs.MaxFiles, 1, maxAmount),
		FileBytes: int64(at.child("max_file_size").between(*logs.MaxFileSizeMB, 1, maxAmount)) << 20,
	}
}

// lastNamedSignal is the last before the real-time signals.
const lastNamedSignal = 31

func toSignal(at field, name string) string {
	if name == "" {
		return ""
	}
	var known []string
	for signal := unix.Signal(1); signal <= lastNamedSignal; signal++ {
		known = append(known, unix.SignalName(signal))
	}
	return oneOf(at, withPrefix("SIG", name), known...)
}

// withPrefix spells a name as the kernel's headers do, whichever way it was written.
func withPrefix(prefix, name string) string {
	return prefix + strings.TrimPrefix(strings.ToUpper(name), prefix)
}
