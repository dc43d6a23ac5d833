package nomadcompat

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/capability"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// driverOptions lists the keys of each driver's config block.
var driverOptions = map[model.DriverName][]string{
	model.Exec:    {"command", "args", "work_dir", "cap_add", "cap_drop", "pid_mode", "ipc_mode", "privileged", "mount"},
	model.RawExec: {"command", "args", "work_dir"},
}

// toDriver returns "" for a driver that it refuses.
func toDriver(at field, name string) model.DriverName {
	driver, known := model.DriverName(name), []model.DriverName{model.Exec, model.RawExec}
	if slices.Contains(known, driver) {
		return driver
	}
	if _, misspelt := problem.Closest(driver, known); misspelt || name == "" {
		oneOf(at, driver, known...)
	} else {
		at.refuse("driver %q is not supported yet%s", name, problem.Suggest(driver, known))
	}
	return ""
}

func toTaskConfig(at field, driver model.DriverName, values map[string]any) model.TaskConfig {
	o := options{at, values}
	for _, name := range sortedKeys(values) {
		switch {
		case slices.Contains(driverOptions[driver], name):
		case slices.Contains(driverOptions[model.Exec], name):
			at.child(name).refuse(`the %s driver has no option %q, since it isolates nothing; use driver = "exec"`, driver, name)
		default:
			at.child(name).refuse("the %s driver has no option %q%s", driver, name, problem.Suggest(name, driverOptions[driver]))
		}
	}
	config := model.TaskConfig{Command: o.text("command"), Args: o.texts("args"), WorkDir: o.absolutePath("work_dir")}
	if values["command"] == nil || values["command"] == "" {
		at.child("command").refuse(`command is required; add it to the task's config block, like command = "/bin/sh"`)
	}
	if driver == model.RawExec {
		return config
	}
	config.Privileged = o.flag("privileged")
	config.CapAdd = toCapabilities(at.child("cap_add"), o.texts("cap_add"))
	config.CapDrop = toCapabilities(at.child("cap_drop"), o.texts("cap_drop"))
	config.HostPID = sharesWithHost(o, "pid_mode")
	config.HostIPC = sharesWithHost(o, "ipc_mode")
	for _, mount := range o.blocks("mount") {
		config.Mounts = append(config.Mounts, toConfigMount(mount))
	}
	return config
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

// bindPropagations are Docker's names. Every bind here is recursive.
var bindPropagations = map[string]model.Propagation{
	"private": model.Private, "rprivate": model.Private,
	"slave": model.HostToTask, "rslave": model.HostToTask,
	"shared": model.Bidirectional, "rshared": model.Bidirectional,
}

func toConfigMount(o options) model.ConfigMount {
	mount := model.ConfigMount{Target: o.absolutePath("target"), ReadOnly: o.flag("readonly")}
	if mount.Target == "" {
		o.at.child("target").refuse("the mount needs a target")
	}
	kind := o.text("type")
	if kind == "volume" {
		o.at.child("type").refuse(`mounts of type "volume" are not supported yet; use "bind", or a volume_mount block`)
		return mount
	}
	switch oneOf(o.at.child("type"), kind, "bind", "tmpfs") {
	case "bind":
		o.only("a bind mount", "type", "target", "readonly", "source", "bind_options")
		if mount.Source = o.text("source"); mount.Source == "" {
			o.at.child("source").refuse("a bind mount needs a source")
		}
		bind := o.block("bind_options")
		bind.only("bind_options", "propagation")
		mount.Propagation = meaningOf(bind.at.child("propagation"), cmp.Or(bind.text("propagation"), "rprivate"), bindPropagations)
	case "tmpfs":
		o.only("a tmpfs mount", "type", "target", "readonly", "tmpfs_options")
		tmpfs := o.block("tmpfs_options")
		tmpfs.only("tmpfs_options", "size", "mode")
		mount.Tmpfs, mount.TmpfsBytes, mount.TmpfsMode = true, tmpfs.size("size"), toFileMode(tmpfs, "mode")
	}
	return mount
}

// toFileMode reads a string as octal, and a number as decimal, since HCL2 and JSON
// have no other kind.
func toFileMode(o options, name string) uint32 {
	const modeBits, usualBits, sticky = 12, 0o777, 0o1777
	text, base := o.text(name), 10
	if text == "" {
		return 0
	}
	if _, quoted := o.values[name].(string); quoted {
		base = 8
	}
	mode, err := strconv.ParseUint(text, base, modeBits)
	switch {
	case err != nil:
		o.at.child(name).refuse(`%s is not a file mode; write it in octal and in quotes, like "0750"`, name)
	case base == 10 && mode > usualBits && mode != sticky:
		o.at.child(name).warn(`%s %d is decimal, which is %#[2]o; if you meant octal, put it in quotes`, name, mode)
	}
	return uint32(mode)
}

// absolutePath lets a path that starts with a reference pass: only the node can tell.
func (o options) absolutePath(name string) string {
	text := o.text(name)
	if text != "" && !path.IsAbs(text) && !strings.HasPrefix(text, "${") {
		o.at.child(name).refuse("%s %q must be an absolute path", name, text)
	}
	return text
}
