package nomadcompat

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// configMount is a mount of a task's config, in whichever of three spellings it came.
type configMount struct {
	model.ConfigMount
	at field
	// howToShare is the advice that makes the mount bidirectional, in its own spelling.
	howToShare string
}

func toConfigMounts(o options, driver model.DriverName) []configMount {
	var mounts []configMount
	for _, name := range []string{"mount", "mounts"} {
		for _, block := range o.blocks(name) {
			if driver == model.Containerd {
				mounts = append(mounts, configMount{toContainerdMount(block), block.at, `add "rshared" to its options`})
			} else {
				mounts = append(mounts, configMount{toMountBlock(block, driver), block.at, `add bind_options { propagation = "rshared" }`})
			}
		}
	}
	for i, text := range o.texts("volumes") {
		at := o.at.child("volumes").index(i)
		mounts = append(mounts, configMount{toShortBind(at, text), at, `add the option rshared, as in "/:/host:rshared"`})
	}
	return mounts
}

// bindPropagations are Docker's names. Every bind here is recursive.
var bindPropagations = map[string]model.Propagation{
	"private": model.Private, "rprivate": model.Private,
	"slave": model.HostToTask, "rslave": model.HostToTask,
	"shared": model.Bidirectional, "rshared": model.Bidirectional,
}

// toMountBlock reads Docker's spelling, which the exec driver shares.
func toMountBlock(o options, driver model.DriverName) model.ConfigMount {
	mount := model.ConfigMount{Target: mountTarget(o), ReadOnly: o.flag("readonly")}
	kind, kinds := o.text("type"), []string{"bind", "tmpfs"}
	if driver == model.Docker {
		kind, kinds = cmp.Or(kind, "volume"), append(kinds, "volume")
	} else if kind == "volume" {
		refuseNamedVolume(o)
		return mount
	}
	switch oneOf(o.at.child("type"), kind, kinds...) {
	case "bind":
		o.only("a bind mount", "type", "target", "readonly", "source", "bind_options")
		mount.Source = bindSource(o)
		bind := o.block("bind_options")
		bind.only("bind_options", "propagation")
		mount.Propagation = meaningOf(bind.at.child("propagation"), cmp.Or(bind.text("propagation"), "rprivate"), bindPropagations)
	case "tmpfs":
		o.only("a tmpfs mount", "type", "target", "readonly", "tmpfs_options")
		tmpfs := o.block("tmpfs_options")
		tmpfs.only("tmpfs_options", "size", "mode")
		mount.Tmpfs, mount.TmpfsBytes, mount.TmpfsMode = true, tmpfs.size("size"), toFileMode(tmpfs, "mode")
	case "volume":
		o.only("a volume mount", "type", "target", "readonly", "source", "volume_options")
		mount.Named, mount.Source, mount.NamedVolume = true, o.text("source"), toNamedVolume(o.block("volume_options"))
		if mount.Source == "" || strings.Contains(mount.Source, "/") {
			o.at.child("source").refuse(`a volume mount needs the name of one of Docker's volumes as its source; for a path, set type = "bind"`)
		}
	}
	return mount
}

func refuseNamedVolume(o options) {
	o.at.child("type").refuse(`only the docker driver has mounts of type "volume"; use "bind", or a volume_mount block`)
}

func mountTarget(o options) string {
	target := o.absolutePath("target")
	if target == "" {
		o.at.child("target").refuse("the mount needs a target")
	}
	return target
}

func bindSource(o options) string {
	source := o.text("source")
	if source == "" {
		o.at.child("source").refuse("a bind mount needs a source")
	}
	return source
}

// toShortBind reads an entry of Docker's volumes. A relative source is a path in the
// task's directory, as in Nomad, and never the name of a volume.
func toShortBind(at field, text string) model.ConfigMount {
	parts := strings.Split(text, ":")
	if len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") {
		at.refuse(`%q in volumes is malformed; write it like "SOURCE:/TARGET" or "SOURCE:/TARGET:ro"`, text)
		return model.ConfigMount{}
	}
	mount := model.ConfigMount{Source: parts[0], Target: parts[1], Propagation: model.Private, MakeSource: true}
	if !mayBeAbsolute(mount.Target) {
		at.refuse("the target %q in volumes must be an absolute path", mount.Target)
	}
	if len(parts) == 3 {
		for option := range strings.SplitSeq(parts[2], ",") {
			applyBindOption(at, &mount, option)
		}
	}
	return mount
}

// toContainerdMount reads a mount whose options are spelled as in fstab.
func toContainerdMount(o options) model.ConfigMount {
	o.only("a mount", "type", "source", "target", "options")
	mount, apply := model.ConfigMount{Target: mountTarget(o)}, applyBindOption
	kind := o.text("type")
	if kind == "volume" {
		refuseNamedVolume(o)
		return mount
	}
	if oneOf(o.at.child("type"), kind, "bind", "tmpfs") == "tmpfs" {
		mount.Tmpfs, apply = true, applyTmpfsOption
	} else {
		mount.Source, mount.Propagation = bindSource(o), model.Private
	}
	for i, option := range o.texts("options") {
		apply(o.at.child("options").index(i), &mount, option)
	}
	return mount
}

const noRelabelling = "files keep the SELinux labels that they have"

func applyBindOption(at field, mount *model.ConfigMount, option string) {
	switch propagation, ok := bindPropagations[option]; {
	case ok:
		mount.Propagation = propagation
	case option == "ro" || option == "rw":
		mount.ReadOnly = option == "ro"
	case option == "z" || option == "Z":
		at.warn("mount option %q has no effect yet: %s", option, noRelabelling)
	case option == "cached" || option == "delegated" || option == "consistent":
		at.warn("mount option %q has no effect on Linux", option)
	case option != "bind" && option != "rbind":
		refuseMountOption(at, option, append(sortedKeys(bindPropagations), "bind", "rbind", "ro", "rw"))
	}
}

func applyTmpfsOption(at field, mount *model.ConfigMount, option string) {
	switch name, value, _ := strings.Cut(option, "="); name {
	case "ro", "rw":
		mount.ReadOnly = name == "ro"
	case "size":
		mount.TmpfsBytes = toBytes(at, "size", value)
	case "mode":
		mode, err := strconv.ParseUint(value, 8, modeBits)
		if err != nil {
			at.refuse(`mode is not a file mode; write it in octal, like "mode=750"`)
		}
		mount.TmpfsMode = uint32(mode)
	default:
		refuseMountOption(at, option, []string{"mode", "ro", "rw", "size"})
	}
}

// refuseMountOption leaves out the option's value (G10).
func refuseMountOption(at field, option string, known []string) {
	name, _, _ := strings.Cut(option, "=")
	at.refuse("mount option %q is not supported yet%s", name, problem.Suggest(name, known))
}

func toBytes(at field, what, text string) int64 {
	size, err := units.RAMInBytes(text)
	if err != nil || size < 0 {
		at.refuse(`%s must be a size, like "64M"`, what)
	}
	return size
}

// modeBits is the width of a file mode, with the set-ID and sticky bits.
const modeBits = 12

// toFileMode reads a string as octal, and a number as decimal, since HCL2 and JSON
// have no other kind.
func toFileMode(o options, name string) uint32 {
	const usualBits, sticky = 0o777, 0o1777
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
