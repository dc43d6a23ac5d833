package doctor

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
)

func (e *exam) privilege() {
	var sets [2]unix.CapUserData
	switch err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); {
	case !e.root:
		e.note(Unchecked, asRoot, "this is not root, as an agent with a node must be")
	case err != nil:
		e.note(Unchecked, "Allow the system call capget.", "cannot read the capabilities: %v", err)
	case sets[0].Effective&(1<<unix.CAP_SYS_ADMIN) == 0:
		e.note(Failed, "Run the agent on the host, or in a privileged container.", "root lacks CAP_SYS_ADMIN here, and cannot mount")
	default:
		e.ok("root, with CAP_SYS_ADMIN")
	}
}

// kernel makes each call with arguments that it must refuse. Only a missing call answers ENOSYS.
func (e *exam) kernel() {
	_, openat2 := unix.Openat2(-1, "", &unix.OpenHow{})
	_, openTree := unix.OpenTree(-1, "", 0)
	_, pidfdOpen := unix.PidfdOpen(-1, 0)
	var missing []string
	for name, err := range map[string]error{
		"openat2": openat2, "open_tree": openTree, "pidfd_open": pidfdOpen, "mount_setattr": unix.MountSetattr(-1, "", 0, &unix.MountAttr{}),
	} {
		if errors.Is(err, unix.ENOSYS) {
			missing = append(missing, name)
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		e.note(Failed, "Boot Linux 5.12 or later, and let no seccomp filter hide those calls.", "Linux %s lacks %s", release(), strings.Join(missing, ", "))
	} else {
		e.ok("Linux %s has the system calls that Berth needs", release())
	}
	for _, device := range []struct{ path, module, user string }{
		{"/dev/loop-control", "loop", "the plugin local"}, {"/dev/fuse", "fuse", "plugins that mount through FUSE"},
	} {
		if _, err := os.Stat(device.path); err != nil {
			e.note(Warning, "Run `modprobe "+device.module+"`, or give the container that device.", "there is no %s, for %s", device.path, device.user)
		} else {
			e.ok("%s, for %s", device.path, device.user)
		}
	}
	if !hasFilesystem("nfs") {
		e.note(Warning, "If you need NFS, install the kernel's modules.", "the kernel has no NFS client, for the plugin nfs")
	}
}

func release() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // It cannot fail.
	return unix.ByteSliceToString(name.Release[:])
}

// hasFilesystem also counts a module that the kernel would load at the first mount.
func hasFilesystem(name string) bool {
	loaded, _ := os.ReadFile("/proc/filesystems")
	aliases, _ := os.ReadFile(filepath.Join("/lib/modules", release(), "modules.alias"))
	return slices.Contains(strings.Fields(string(loaded)), name) || strings.Contains(string(aliases), "alias fs-"+name+" ")
}

// cgroups cannot fail the machine, since the other drivers work without.
func (e *exam) cgroups() {
	const remedy = "Mount /sys/fs/cgroup writable, and boot with the memory and cpu controllers."
	if _, err := os.Stat("/sys/fs/cgroup"); err != nil {
		e.note(Warning, remedy, "the exec driver cannot be used: %v", err)
		return
	}
	version, lacking := "v1", []string{"cpu", "memory"}
	if cgroups.IsCgroup2UnifiedMode() {
		listed, _ := os.ReadFile("/sys/fs/cgroup/cgroup.controllers") // Unread, it lists none.
		version, lacking = "v2", slices.DeleteFunc(lacking, func(name string) bool { return slices.Contains(strings.Fields(string(listed)), name) })
	} else {
		lacking = slices.DeleteFunc(lacking, func(name string) bool {
			_, err := cgroups.FindCgroupMountpoint("", name)
			return err == nil
		})
	}
	switch err := cgroup.Usable(); {
	case len(lacking) > 0:
		e.note(Warning, remedy, "cgroup %s lacks %s, so the exec driver cannot limit its tasks", version, strings.Join(lacking, " and "))
	case err != nil && !e.root:
		e.note(Unchecked, asRoot, "cgroup %s has cpu and memory, but only root can tell whether it is writable", version)
	case err != nil:
		e.note(Warning, remedy, "the exec driver cannot be used: %v", err)
	default:
		e.ok("cgroup %s, with cpu and memory", version)
	}
}

func (e *exam) propagation() {
	plugins := e.layout().Plugins()
	holder, err := mount.Holder(plugins)
	switch running := e.agent() != 0; {
	case err != nil:
		e.note(Failed, "Run the agent where /proc is mounted, and / is a mount.", "%v", err)
	case e.elsewhere():
		e.note(Warning, "Start the agent without PrivateMounts, PrivateTmp or the like; or, if it is in a container, run `berth doctor` there.",
			"the agent has a mount namespace of its own, so engines outside it may not see its volumes")
	case holder.Path == plugins && holder.Shared:
		e.ok("%s is a shared mount", plugins)
	case running:
		e.note(Failed, "Restart the agent, and then the jobs of its plugins.", "%s is no longer a shared mount, so what plugins mount does not reach the host", plugins)
	default:
		e.ok("the agent will make %s a shared mount", plugins)
	}
	if top, err := mount.Holder(model.HostPath("/")); err == nil && !top.Shared {
		e.note(Warning, "Run `mount --make-rshared /` before the engines start, as systemd does.",
			"/ is not a shared mount, so an engine with a mount namespace of its own would not see volumes")
	}
}

// clock goes by the kernel's own word, and asks no server.
func (e *exam) clock() {
	const remedy = "Run chrony or systemd-timesyncd. Certificates fail once machines differ by an hour."
	var discipline unix.Timex
	state, err := unix.Adjtimex(&discipline)
	switch now := time.Now().UTC().Format(time.RFC3339); {
	case err != nil:
		e.note(Unchecked, "Compare `date` with the other machines.", "it is %s, but the kernel does not say how true that is: %v", now, err)
	case state == unix.TIME_ERROR:
		e.note(Warning, remedy, "it is %s, and nothing keeps the clock in step", now)
	default:
		e.ok("it is %s, within %s", now, time.Duration(discipline.Maxerror)*time.Microsecond)
	}
}
