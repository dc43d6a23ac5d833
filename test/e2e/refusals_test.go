package e2e

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
)

func requireSentence(t *testing.T, output, words string) {
	t.Helper()
	require.Contains(t, output, words)
	require.Equal(t, 1, strings.Count(output, "\n"), output)
}

func TestAnAgentThatCannotStartSaysWhyInOneSentence(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	requireSentence(t, a.Refused("", "agent", "-dev", "-data-dir", a.DataDir), "another agent is using the data directory")
	requireSentence(t, a.Refused("", "agent", "-dev"), "127.0.0.1:4646 is already in use")
	requireSentence(t, a.Refused("", "agent", "-dev", "-bind", "0.0.0.0"), "-insecure")

	require.NoError(t, syscall.Mount("none", "/usr/local", "tmpfs", 0, ""))
	requireSentence(t, a.Refused("", "agent", "-dev", "-data-dir", "/usr/local/berth"), "every exec task would see")

	asNobody := exec.CommandContext(rig.Context(t), rig.Binary("berth"), "agent", "-dev")
	asNobody.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	out, err := asNobody.CombinedOutput()
	require.Error(t, err)
	requireSentence(t, string(out), "must run as root")

	a.Run(rig.Job{ID: "unharmed"})
	a.Stop()
	rig.New(t, "-dev", "-bind", "0.0.0.0", "-insecure").Start().Berth("node", "status")
}

func TestAMissingMkfsIsNamed(t *testing.T) {
	if !enter(t, "mkfs.ext4") {
		return
	}
	a := rig.New(t, "-dev")
	hide(t, "mkfs.xfs")
	a.Start()
	said := a.Refused(rig.Volume{ID: "v", Plugin: "local", More: `mount_options { fs_type = "xfs" }`}.String(), "volume", "create", "-")
	requireSentence(t, said, "mkfs.xfs")
	require.Contains(t, a.Refused("", "volume", "delete", "v"), "not found")
	a.Create(rig.Volume{ID: "v", Plugin: "local"})
}

// hide makes an installed program unusable within the sandbox.
func hide(t *testing.T, program string) {
	for _, dir := range []string{"", "/usr/sbin/", "/sbin/"} {
		if path, err := exec.LookPath(dir + program); err == nil {
			require.NoError(t, syscall.Mount("/dev/null", path, "", syscall.MS_BIND, ""))
		}
	}
}

func TestDangerIsOptInOutsideDev(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.New(t, "-config", rig.File(t, "agent.hcl", "server { enabled = true }\nclient { enabled = true }")).Start()
	a.Submit(rig.Job{ID: "raw", Driver: model.RawExec})
	require.Contains(t, a.Blocked("raw", problem.NoNode).Message, "enabled")
	for setting, config := range map[string]string{
		"allow_privileged": "privileged = true", "pid_mode": `pid_mode = "host"`, "allow_caps": `cap_add = ["sys_admin"]`, "volumes": rig.Bind("/var", true),
	} {
		require.Contains(t, a.Refused(rig.Job{ID: setting, InConfig: config}.String(), "job", "run", "-"), setting)
	}
	a.Run(rig.Job{ID: "plain"})
}

func TestAMistakeInAFileIsPlacedAndChangesNothing(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	for pattern, job := range map[string]rig.Job{
		`job.hcl:\d+:\d+: .*"resorces".*"resources"`: {InTask: "resorces {}"},
		`job.hcl:\d+:\d+: .*raw_exec`:                {Driver: model.RawExec, Volume: "v"},
		`job.hcl:\d+:\d+: .*vault.*not supported`:    {InTask: "vault {}"},
	} {
		job.ID = "bad"
		require.Regexp(t, pattern, a.Refused("", "job", "run", rig.File(t, "job.hcl", job.String())))
	}
	require.Regexp(t, `volume.hcl:\d+:\d+: .*capacity_mn.*capacity_min`,
		a.Refused("", "volume", "create", rig.File(t, "volume.hcl", rig.Volume{ID: "v", More: `capacity_mn = "1G"`}.String())))
	require.Contains(t, a.Refused(rig.Volume{ID: "v", Plugin: "absent"}.String(), "volume", "create", "-"), `"absent"`)
	require.Empty(t, rig.Get[[]struct{}](a, "/v1/jobs"))
	require.Empty(t, rig.Get[[]struct{}](a, "/v1/volumes?type=csi"))

	said := a.Pipe(rig.Job{ID: "good", InGroup: "ephemeral_disk {\nsticky = true\n}\nupdate {\nauto_promote = true\nmin_healthy_time = \"0s\"\n}"}.String(), "job", "run", "-")
	require.Contains(t, said, "ephemeral_disk")
	require.Contains(t, said, "auto_promote has no effect")
}
