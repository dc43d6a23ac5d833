package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/explain"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
)

// diagnosis is what `berth why` must say of something that is held up.
type diagnosis struct {
	step model.Step
	code problem.Code
	// words are in the cause or what the plugin said, and remedy is in the way out or the command.
	words, remedy string
}

func whyRoute(kind explain.Kind, id string) string {
	return map[explain.Kind]string{
		explain.OfJob: "/v1/job/", explain.OfAlloc: "/v1/allocation/", explain.OfVolume: "/v1/volume/csi/", explain.OfPlugin: "/v1/plugin/csi/",
	}[kind] + id + "/why"
}

func (d diagnosis) fits(answer explain.Answer) bool {
	if answer.Well {
		return false
	}
	path := answer.Paths[0]
	held := slices.IndexFunc(path.Steps, func(s explain.Step) bool { return s.State == explain.Waiting })
	return path.Steps[held].Name == d.step && path.Root().Code == d.code && strings.Contains(answer.Summary, d.words)
}

// heldUp waits until the first path of the answer is held up so, requires that the command
// says the same with a beginning and a remedy, and returns the root cause.
func heldUp(a *rig.Agent, kind explain.Kind, id string, want diagnosis) explain.Cause {
	a.T.Helper()
	root := *rig.Until(a, whyRoute(kind, id), want.fits).Paths[0].Root()
	require.Contains(a.T, root.WayOut+root.Command, want.remedy)
	require.WithinDuration(a.T, time.Now(), root.Since, 10*time.Minute)

	// Between two tries a step may be under way for a moment.
	var said rig.Result
	rig.Eventually(a.T, "the command names "+string(want.code), func() bool {
		said = a.Command("", "why", string(kind), id)
		return strings.Contains(said.Output, "["+string(want.code)+"]") && strings.Contains(said.Output, "HELD  "+string(want.step))
	})
	a.T.Log(said.Output)
	require.Equal(a.T, 2, said.Code)
	for _, text := range []string{want.words, want.remedy, "Since:", "Way out:"} {
		require.Contains(a.T, said.Output, text)
	}
	return root
}

// recovers waits until all is well, which is also the control for the exit code of [heldUp].
func recovers(a *rig.Agent, kind explain.Kind, id string) {
	a.T.Helper()
	rig.Until(a, whyRoute(kind, id), func(answer explain.Answer) bool { return answer.Well })
	var answers []explain.Answer
	require.NoError(a.T, json.Unmarshal([]byte(a.Berth("why", "-json", string(kind), id)), &answers))
	require.True(a.T, answers[0].Well)
}

// paste runs a command that `why` gave, in a shell.
func paste(a *rig.Agent, command string) string {
	a.T.Helper()
	require.NotEmpty(a.T, command)
	cmd := exec.CommandContext(rig.Context(a.T), "/bin/sh", "-c", command)
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(rig.Binary("berth")), "BERTH_ADDR="+a.Address())
	out, err := cmd.CombinedOutput()
	require.NoError(a.T, err, "%s:\n%s", command, out)
	return string(out)
}
