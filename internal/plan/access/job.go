package access

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-project/berth/internal/model"
)

// CheckJob names the first right that the job takes and the grant lacks. These come on top of
// the right to do whatever starts it.
func (g Grant) CheckJob(spec *model.JobSpec) error {
	if g.All || spec == nil {
		return nil
	}
	for i := range spec.Groups {
		for _, d := range demands(spec.Key.Namespace, &spec.Groups[i]) {
			if !g.Allows(d.Need) {
				return g.Lacks(fmt.Sprintf("%s, for %s", d.Need, d.reason))
			}
		}
	}
	return nil
}

// CheckFallback is CheckJob for the version to which a failure of the spec would revert.
func (g Grant) CheckFallback(s model.State, spec *model.JobSpec) error {
	if g.All || spec == nil || s.Job(spec.Key) == nil || !slices.ContainsFunc(spec.Groups, func(group model.Group) bool { return group.Update.AutoRevert }) {
		return nil
	}
	stable := s.LastStable(spec.Key)
	if err := g.CheckJob(stable); err != nil {
		return fmt.Errorf("%w in version %d, to which auto_revert would return", err, stable.Version)
	}
	return nil
}

type demand struct {
	Need
	reason string
}

func demands(namespace string, group *model.Group) (all []demand) {
	add := func(n Need, reason string) { all = append(all, demand{n, reason}) }
	for _, v := range group.Volumes {
		add(In(namespace, MountVolume), fmt.Sprintf("volume %q", v.Name))
		if v.Create != nil {
			add(In(namespace, WriteVolume), fmt.Sprintf("the create block of volume %q", v.Name))
			for _, n := range VolumeNeeds(namespace, v.Create.Spec) {
				add(n, fmt.Sprintf("the create block of volume %q", v.Name))
			}
		}
	}
	for _, v := range group.HostVolumes {
		right := MountReadWrite
		if v.ReadOnly {
			right = MountReadOnly
		}
		for index := 0; index == 0 || v.PerAlloc && index < group.Count; index++ {
			add(Need{Scope: HostVolume, Name: v.SourceFor(index), Right: right}, fmt.Sprintf("volume %q", v.Name))
		}
	}
	for i := range group.Tasks {
		task := &group.Tasks[i]
		for _, power := range powers(task) {
			add(In(namespace, power.right), fmt.Sprintf("%s of task %q", power.setting, task.Name))
		}
	}
	return all
}

// VolumeNeeds are the rights that a volume's spec takes, beyond that to write volumes.
func VolumeNeeds(namespace string, spec model.VolumeSpec) []Need {
	if path := spec.SecretsFrom(); path != "" {
		return []Need{OnVariable(model.VariableKey{Namespace: namespace, Path: path}, Read)}
	}
	return nil
}

// ReachesHost reports whether a command in the task could act on its node.
func ReachesHost(task *model.Task) bool { return len(powers(task)) > 0 }

// power is a setting by which a task gets out of its isolation.
type power struct {
	right   model.Right
	setting string
}

// powers judges a task before its references are resolved, so it passes only values that are known to be harmless.
func powers(task *model.Task) (all []power) {
	if task.Plugin != nil {
		all = append(all, power{RegisterPlugin, "csi_plugin"})
	}
	if setting := privilege(task); setting != "" {
		all = append(all, power{RunPrivileged, setting})
	}
	for _, m := range task.Config.Mounts {
		if !m.Tmpfs && (m.Named || !filepath.IsLocal(m.Source) || strings.Contains(m.Source, "${")) {
			all = append(all, power{MountHost, fmt.Sprintf("the mount %q", m.Source)})
		}
	}
	return all
}

// privilege names a setting that amounts to root on the node, or returns "".
func privilege(task *model.Task) string {
	c := task.Config
	switch {
	case task.Driver != model.Exec && task.Driver != model.Docker && task.Driver != model.Containerd:
		return "the driver " + string(task.Driver)
	case c.Privileged:
		return "privileged"
	case c.HostPID || c.HostIPC:
		return "pid_mode or ipc_mode"
	case slices.ContainsFunc(c.CapAdd, func(name string) bool { return !slices.Contains(model.DefaultCapabilities, name) }):
		return "cap_add"
	case slices.ContainsFunc(task.Mounts, func(m model.VolumeMount) bool { return m.Propagation == model.Bidirectional }),
		slices.ContainsFunc(c.Mounts, func(m model.ConfigMount) bool { return m.Propagation == model.Bidirectional }):
		return "the bidirectional mount"
	case task.Driver == model.Exec:
		return execPrivilege(task)
	case c.Container != nil:
		return containerPrivilege(c.Container)
	default:
		return ""
	}
}

// execPrivilege is about root, who under exec can read all of the host's /etc.
func execPrivilege(task *model.Task) string {
	for name := range strings.SplitSeq(task.User, ":") {
		if id, err := strconv.ParseInt(name, 10, 64); err == nil && uint32(id) == 0 || name == "root" || strings.Contains(name, "${") {
			return "the user " + task.User
		}
	}
	for _, name := range []string{"CAP_DAC_OVERRIDE", "CAP_SETUID", "CAP_SETGID", "CAP_SETFCAP"} {
		if slices.Contains(task.Config.CapAdd, name) {
			return "cap_add"
		}
	}
	return ""
}

func containerPrivilege(c *model.ContainerConfig) string {
	tightening := []string{"no-new-privileges", "no-new-privileges:true", "no-new-privileges=true"}
	switch {
	case len(c.Devices) > 0:
		return "devices"
	case slices.ContainsFunc(c.SecurityOptions, func(option string) bool { return !slices.Contains(tightening, option) }):
		return "security_opt"
	case c.HostUTS || c.HostUsers || c.HostCgroups:
		return "uts_mode, userns_mode or cgroupns"
	case c.Runtime != "" && c.Runtime != "runc":
		return "runtime"
	case c.SeccompProfile != "":
		return "seccomp_profile"
	case c.Load != "":
		// An archive names its own tags, so it can replace the image of any job on the node.
		return "load"
	case c.OOMScoreAdjust < 0:
		return "oom_score_adj"
	default:
		return ""
	}
}
