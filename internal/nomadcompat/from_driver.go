package nomadcompat

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/moby/sys/capability"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// driverOptions lists the keys of each driver's config block.
var driverOptions = map[model.DriverName][]string{
	model.RawExec: strings.Fields("args command work_dir"),
	model.Exec:    strings.Fields("args cap_add cap_drop command ipc_mode mount pid_mode privileged work_dir"),
	model.Docker: strings.Fields(`args auth auth_soft_fail cap_add cap_drop cgroupns command cpu_hard_limit cpuset_cpus devices
		dns_options dns_search_domains dns_servers entrypoint extra_hosts force_pull group_add healthchecks hostname image
		image_pull_timeout init interactive ipc_mode ipv4_address ipv6_address labels load logging memory_hard_limit mount mounts
		network_aliases network_mode oom_score_adj pid_mode pids_limit port_map ports privileged readonly_rootfs runtime
		security_opt shm_size storage_opt sysctl ulimit userns_mode uts_mode volumes work_dir`),
	model.Containerd: strings.Fields(`args auth cap_add cap_drop command cwd devices entrypoint extra_hosts host_dns
		host_network hostname image image_pull_timeout mounts pid_mode pids_limit privileged readonly_rootfs seccomp
		seccomp_profile shm_size sysctl`),
}

// laterOptions are those that a driver has in Nomad, and not yet here.
var laterOptions = map[model.DriverName][]string{
	model.Docker: strings.Fields("mac_address volume_driver"),
}

// idleOptions are those that a task can do without, each with what happens instead.
var idleOptions = map[model.DriverName]map[string]string{
	model.RawExec: {"oom_score_adj": "the task has the agent's score"},
	model.Docker: {
		"advertise_ipv6_address":    "services get IPv4 addresses",
		"container_exists_attempts": "a leftover container is removed, however long that takes",
		"cpu_cfs_period":            "the period of cpu_hard_limit is 100 ms",
		"isolation":                 "it is for Windows",
		"tty":                       "the task writes to pipes; `alloc exec -t` gives a terminal",
	},
}

// synonyms are the keys by which different drivers know the same thing.
var synonyms = [][]string{{"cwd", "work_dir"}, {"host_network", "network_mode"}, {"mount", "mounts", "volumes"}}

// toDriver returns "" for a driver that it refuses.
func toDriver(at field, name string) model.DriverName {
	driver, known := model.DriverName(name), slices.Collect(maps.Keys(driverOptions))
	if slices.Contains(known, driver) {
		return driver
	}
	if _, misspelt := problem.Closest(driver, known); misspelt || name == "" {
		oneOf(at, driver, known...)
	} else if name == "containerd" {
		at.refuse("unknown driver %q; did you mean %q?", name, model.Containerd)
	} else {
		at.refuse("driver %q is not supported yet%s", name, problem.Suggest(driver, known))
	}
	return ""
}

// optionsOf refuses the options that the driver lacks, and returns the others.
func optionsOf(at field, driver model.DriverName, values map[string]any) options {
	o := options{at, values}.without(laterOptions[driver]...)
	for _, name := range sortedKeys(o.values) {
		if instead, idle := idleOptions[driver][name]; idle {
			at.child(name).unheeded(o.has(name) && o.values[name] != false, instead)
			delete(o.values, name)
		} else if !slices.Contains(driverOptions[driver], name) {
			at.child(name).refuse("the %s driver has no option %q%s", driver, name, suggestOption(driver, name))
			delete(o.values, name)
		}
	}
	return o
}

func suggestOption(driver model.DriverName, name string) string {
	known := driverOptions[driver]
	if driver == model.RawExec && slices.Contains(driverOptions[model.Exec], name) {
		return `, since it isolates nothing; use driver = "exec"`
	}
	for _, names := range synonyms {
		for _, other := range names {
			if slices.Contains(names, name) && slices.Contains(known, other) {
				return problem.Suggest(other, known)
			}
		}
	}
	return problem.Suggest(name, known)
}

// toTaskConfig serves every driver, since an option that one lacks reads as unset.
func toTaskConfig(o options, task *model.Task, network model.Network) (model.TaskConfig, []configMount) {
	config := model.TaskConfig{
		Command:    o.text("command"),
		Args:       o.texts("args"),
		WorkDir:    cmp.Or(o.absolutePath("work_dir"), o.absolutePath("cwd")),
		Privileged: o.flag("privileged"),
		CapAdd:     toCapabilities(o.at.child("cap_add"), o.texts("cap_add")),
		CapDrop:    toCapabilities(o.at.child("cap_drop"), o.texts("cap_drop")),
		HostPID:    sharesWithHost(o, "pid_mode"),
		HostIPC:    sharesWithHost(o, "ipc_mode"),
	}
	switch task.Driver {
	case model.Docker:
		config.Container = toDockerConfig(o, task.Resources, network)
	case model.Containerd:
		config.Container = toContainerdConfig(o, network)
	default:
		if !o.has("command") {
			o.at.child("command").refuse(`command is required; add it to the task's config block, like command = "/bin/sh"`)
		}
	}
	mounts := toConfigMounts(o, task.Driver)
	for _, mount := range mounts {
		config.Mounts = append(config.Mounts, mount.ConfigMount)
	}
	return config, mounts
}

func sharesWithHost(o options, name string) bool {
	return oneOf(o.at.child(name), cmp.Or(o.text(name), "private"), "private", "host") == "host"
}

func toCapabilities(at field, names []string) []string {
	var known, result []string
	for _, c := range capability.ListKnown() {
		known = append(known, withPrefix("CAP_", c.String()))
	}
	for i, name := range names {
		spelled := withPrefix("CAP_", name)
		if strings.EqualFold(name, "all") {
			spelled = "ALL"
		} else if !slices.Contains(known, spelled) {
			at.index(i).refuse("unknown capability %q in %s%s", name, at.name, problem.Suggest(spelled, known))
		}
		result = append(result, spelled)
	}
	return result
}
