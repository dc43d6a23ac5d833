package driver_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	execdriver "github.com/berth-project/berth/internal/driver/exec"
	"github.com/berth-project/berth/internal/driver/rawexec"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/sandbox"
)

// can is a script that prints whether a command succeeds.
func can(command string) string {
	return fmt.Sprintf("if (%s) >&2; then echo yes; else echo no; fi; ", command)
}

func TestDangerIsOptIn(t *testing.T) {
	bindOf := func(source string) model.TaskConfig {
		return model.TaskConfig{Mounts: []model.ConfigMount{{Source: source, Target: "/x"}}}
	}
	strict := execdriver.New(execdriver.Config{})
	for _, c := range []struct {
		setting          string
		config           model.TaskConfig
		forbids, permits driver.Driver
	}{
		{"enabled", model.TaskConfig{}, rawexec.New(rawexec.Config{}), drivers[model.RawExec]()},
		{"enabled", model.TaskConfig{}, execdriver.New(execdriver.Config{Disabled: true}), strict},
		{"allow_privileged", model.TaskConfig{Privileged: true}, strict, execdriver.New(execdriver.Config{AllowPrivileged: true})},
		{"allow_caps", model.TaskConfig{CapAdd: []string{"ALL"}}, strict, drivers[model.Exec]()},
		{"volumes { enabled", bindOf("/srv"), strict, execdriver.New(execdriver.Config{Volumes: true})},
		{"volumes { enabled", bindOf("local/../../other"), strict, execdriver.New(execdriver.Config{Volumes: true})},
	} {
		task := &driver.Task{Dir: "/data/task", Config: c.config}
		_, err := c.forbids.Prepare(t.Context(), task)
		require.ErrorIs(t, err, driver.ErrForbidden)
		require.ErrorContains(t, err, c.setting)
		_, err = c.forbids.Start(t.Context(), task)
		require.ErrorIs(t, err, driver.ErrForbidden)
		_, err = c.permits.Prepare(t.Context(), task)
		require.NoError(t, err)
		if c.setting == "enabled" {
			require.Contains(t, c.forbids.Info(t.Context()).Reason, "enabled = true")
		}
	}
	_, err := strict.Prepare(t.Context(), &driver.Task{Dir: "/data/task", Config: bindOf("local/file")})
	require.NoError(t, err)
}

func TestNamespaces(t *testing.T) {
	underExec(t, func(r *rig) {
		shared := func() (kinds []string) {
			for link := range strings.FieldsSeq(r.output("cd /proc/self/ns; readlink ipc mnt net pid uts")) {
				kind, _, _ := strings.Cut(link, ":")
				if own, _ := os.Readlink("/proc/self/ns/" + kind); own == link {
					kinds = append(kinds, kind)
				}
			}
			return kinds
		}
		r.task.Config.WorkDir = "/local"
		require.Equal(r, []string{"net"}, shared())
		r.task.Config.HostPID, r.task.Config.HostIPC = true, true
		require.Equal(r, []string{"ipc", "net", "pid"}, shared())
	})
}

func TestCapabilities(t *testing.T) {
	underExec(t, func(r *rig) {
		const script = `echo $(id -un) $(grep -E '^(CapEff|NoNewPrivs)' /proc/self/status | cut -f2)`
		require.Equal(r, "nobody 0000000000000000 1\n", r.output(script))
		r.task.Config.CapAdd = []string{"CAP_SYS_CHROOT"}
		require.Equal(r, "nobody 0000000000040000 1\n", r.output(script))
		r.task.User = "root"
		require.Equal(r, "root 00000000a80405fb 1\n", r.output(script))
		r.task.Config.CapDrop = []string{"ALL"}
		require.Equal(r, "root 0000000000040000 1\n", r.output(script))

		r.task.Config = model.TaskConfig{CapAdd: []string{"CAP_SYS_ADMIN"}}
		r.driver = execdriver.New(execdriver.Config{})
		require.ErrorContains(r, r.refusal(), `"sys_admin" in `+"`allow_caps`")
		r.driver = execdriver.New(execdriver.Config{AllowCaps: []string{"sys_admin", "Cap_Chown"}, AllowPrivileged: true})
		require.Equal(r, "root 0000000000200001 1\n", r.output(script))

		r.task.User, r.task.Config = "", model.TaskConfig{Privileged: true}
		held := regexp.MustCompile(`CapEff:\t(\w+)`).FindStringSubmatch(r.read("/proc/self/status"))[1]
		require.Equal(r, "root "+held+" 0\n", r.output(script))
	})
}

func TestPrivilegeOpensTheKernelButNotTheView(t *testing.T) {
	underExec(t, func(r *rig) {
		script := can("grep ' /sys sysfs rw' /proc/mounts") + can("test -c /dev/loop-control") + can("test -w /etc/passwd")
		r.task.User = "root"
		require.Equal(r, "no\nno\nno\n", r.output(script))
		r.task.Config.Privileged = true
		require.Equal(r, "yes\nyes\nno\n", r.output(script))
	})
}

func TestAnInitThatAwaitsSignalsGetsThem(t *testing.T) {
	underExec(t, func(r *rig) {
		const source = `#include <signal.h>
			int main(void) { sigset_t all; int got; sigfillset(&all); sigprocmask(SIG_BLOCK, &all, 0); sigwait(&all, &got); return got; }`
		compile := exec.CommandContext(r.ctx, "gcc", "-xc", "-o", r.local("init"), "-")
		compile.Stdin = strings.NewReader(source)
		require.NoError(r, compile.Run())
		r.command("local/init")
		process := r.start()
		require.Eventually(r, func() bool {
			call, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", process.PID()))
			return strings.HasPrefix(string(call), fmt.Sprint(unix.SYS_RT_SIGTIMEDWAIT, " "))
		}, patience, time.Millisecond)
		require.NoError(r, process.Signal(unix.SIGTERM))
		require.Equal(r, int(unix.SIGTERM), r.wait(process).Code)
	}, "gcc")
}

func TestChrootEnvDecidesTheView(t *testing.T) {
	underExec(t, func(r *rig) {
		tools := r.dir()
		r.write(filepath.Join(tools, "hello"), "#!/bin/sh\necho hello; test ! -e /etc/passwd\n")
		r.command(filepath.Join(tools, "hello"))
		err := r.refusal()
		require.ErrorContains(r, err, "`mount`")
		require.ErrorContains(r, err, "chroot_env")

		r.driver = execdriver.New(execdriver.Config{ChrootEnv: map[string]string{
			"/bin": "/bin", "/lib": "/lib", "/lib64": "/lib64", "/usr": "/usr", "/missing": "/missing", tools: "/usr/tools",
		}})
		r.command("/usr/tools/hello")
		require.Equal(r, "hello\n", r.finish(r.start()))
	})
}

func TestALinkedResolvConfIsReadable(t *testing.T) {
	underExec(t, func(r *rig) {
		r.mountTmpfs("/run/resolver", "")
		r.mountTmpfs("/etc", "mode=755")
		require.NoError(r, os.Symlink("../run/resolver/marker", "/etc/resolv.conf"))
		require.Equal(r, "marked\n", r.output("cat /etc/resolv.conf"))
	})
}

// loopDevice returns a block device that lasts as long as the sandbox.
func (r *rig) loopDevice() string {
	backing, err := os.Create(filepath.Join(r.dir(), "disk"))
	require.NoError(r, err)
	defer backing.Close()
	require.NoError(r, backing.Truncate(1<<20))
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		sandbox.Lacks(r.T, "loop devices")
	}
	defer control.Close()
	for {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		require.NoError(r, err)
		path := fmt.Sprint("/dev/loop", number)
		fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
		require.NoError(r, err)
		config := unix.LoopConfig{Fd: uint32(backing.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
		if err = unix.IoctlLoopConfigure(fd, &config); err == nil {
			return path
		}
		require.ErrorIs(r, err, unix.EBUSY)
		require.NoError(r, unix.Close(fd))
	}
}

func TestATaskGetsADeviceNodeOfItsOwn(t *testing.T) {
	underIsolation(t, func(r *rig) {
		disk := r.loopDevice()
		var before, after unix.Stat_t
		require.NoError(r, unix.Stat(disk, &before))
		for _, privileged := range r.privileges() {
			for _, target := range []string{"/dev/berth-test-disk", disk, "/mnt/disk", "/etc/disks/a", "/local/disk"} {
				r.task.User, r.task.Config.Privileged = "1234", privileged
				r.task.Devices = []driver.Device{{Source: model.HostPath(disk), Target: model.TaskPath(target)}}
				script := fmt.Sprintf("echo data 1<> %s; head -n1 %[1]s; stat -c '%%u %%F' %[1]s; echo > /dev/null", target)
				require.Equal(r, "data\n1234 block special file\n", r.output(script))
			}
		}
		require.NoFileExists(r, "/dev/berth-test-disk")
		require.NoError(r, unix.Stat(disk, &after))
		require.Equal(r, []uint32{before.Uid, before.Gid, before.Mode}, []uint32{after.Uid, after.Gid, after.Mode})
	})
}

func TestTheDeviceCgroupBindsEvenRoot(t *testing.T) {
	underIsolation(t, func(r *rig) {
		disk := r.loopDevice()
		r.task.User, r.task.HostDev = "root", true
		script := can("head -c1 "+disk) + can("echo > "+disk)
		require.Equal(r, "no\nno\n", r.output(script))
		for _, r.task.Config.Privileged = range []bool{false, true} {
			if r.name == model.Docker && r.task.Config.Privileged {
				continue // Docker takes no device rules for a privileged container.
			}
			r.task.Devices = []driver.Device{{Source: model.HostPath(disk), Target: "/disk"}}
			require.Equal(r, "yes\nyes\n", r.output(script))
			r.task.Devices[0].ReadOnly = true
			require.Equal(r, "yes\nno\n", r.output(script))
		}

		r.task.Devices[0].Source = model.HostPath(r.dir())
		require.ErrorContains(r, r.refusal(), "not a block device")
	})
}
