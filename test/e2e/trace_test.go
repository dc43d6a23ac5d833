package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

func traceOf(a *rig.Agent, volume string) (trace model.Trace) {
	a.T.Helper()
	require.NoError(a.T, json.Unmarshal([]byte(a.Berth("volume", "trace", "-json", volume)), &trace))
	return trace
}

// outcomes leaves out the periodic calls.
func outcomes(calls []model.Exchange) (all []string) {
	for _, call := range calls {
		if !call.Periodic {
			all = append(all, call.Method+" "+call.Code)
		}
	}
	return all
}

// followTrace returns a function that reads `volume trace -f` up to a call with the outcome, and returns all so far.
func followTrace(a *rig.Agent, volume string) func(outcome string) []string {
	cmd := exec.CommandContext(rig.Context(a.T), rig.Binary("berth"), "volume", "trace", "-f", "-json", volume)
	cmd.Env = a.Environ()
	out, err := cmd.StdoutPipe()
	require.NoError(a.T, err)
	require.NoError(a.T, cmd.Start())
	a.T.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	var calls []model.Exchange
	lines := bufio.NewScanner(out)
	return func(outcome string) []string {
		for !slices.Contains(outcomes(calls), outcome) {
			var call model.Exchange
			require.True(a.T, lines.Scan(), "no %s among %v", outcome, outcomes(calls))
			require.NoError(a.T, json.Unmarshal(lines.Bytes(), &call))
			calls = append(calls, call)
		}
		return slices.DeleteFunc(outcomes(calls), func(o string) bool { return strings.HasSuffix(o, model.InFlight) })
	}
}

func TestATraceTellsAVolumesWholeLife(t *testing.T) {
	if !enter(t) {
		return
	}
	const echo = "mount -o pass=swordfish failed with key hunter2"
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Stats: true})
	require.Contains(t, a.Refused("", "volume", "trace", "v"), `volume "v" not found`)
	follow := followTrace(a, "v")
	volume := rig.Volume{ID: "v", More: "secrets { key = \"hunter2\" }\nmount_options { mount_flags = [\"noatime\", \"pass=swordfish\"] }"}
	p.Fault(strict.Fault{RPC: strict.Create, Times: 1, Code: codes.InvalidArgument, Message: echo + "\x1b[2J"})
	a.Refused(volume.String(), "volume", "create", "-")
	text := a.Berth("volume", "trace", "v")
	require.Regexp(t, `CreateVolume  InvalidArgument  \d.*\n +request +\{"name":"v".*\n +error +mount -o pass=\[REDACTED\] failed with key \[REDACTED\]`, text)
	require.NotContains(t, text, "\x1b")

	volume.More += "\ncapacity_min = \"1GiB\""
	a.Create(volume)
	p.Fault(strict.Fault{RPC: strict.Stage, Times: 1, Code: codes.Internal, Message: echo})
	hold := p.Fault(strict.Fault{RPC: strict.Publish, Times: 1, When: strict.After, Hold: true})
	a.Submit(rig.Job{ID: "db", Volume: "v"})
	follow("NodePublishVolume InFlight")
	file := filepath.Join(a.DataDir, "client", "trace.jsonl")
	rig.Eventually(t, "the file has the publish", func() bool { kept, _ := os.ReadFile(file); return bytes.Contains(kept, []byte("NodePublishVolume")) })
	a.Kill()
	require.NoError(t, hold.Clear())
	a.Start()
	a.Running("db")
	p.Fault(strict.Fault{RPC: strict.Unpublish, Times: 1, Code: codes.Internal, Message: echo})
	a.Berth("job", "stop", "db")
	a.Berth("volume", "delete", "v")

	trace := traceOf(a, "v")
	told := outcomes(trace.Calls)
	require.Equal(t, []string{"CreateVolume InvalidArgument", "CreateVolume OK", "ControllerPublishVolume OK",
		"NodeStageVolume Internal", "NodeStageVolume OK", "NodePublishVolume Interrupted"}, told[:6])
	require.Equal(t, []string{"NodePublishVolume OK", "NodeUnpublishVolume Internal", "NodeUnpublishVolume OK",
		"NodeUnstageVolume OK", "ControllerUnpublishVolume OK", "DeleteVolume OK"}, told[len(told)-6:])
	require.Equal(t, told, follow("DeleteVolume OK"))
	require.True(t, slices.ContainsFunc(trace.Calls, func(call model.Exchange) bool { return call.Periodic }))
	created := trace.Calls[1]
	require.EqualValues(t, "strict", created.Plugin)
	require.Contains(t, string(created.Reply), strict.VolumeID("v"))
	require.Positive(t, created.Duration)
	require.WithinDuration(t, time.Now(), created.At, time.Hour)

	kept, err := os.ReadFile(file)
	require.NoError(t, err)
	for _, text := range []string{string(kept), a.Berth("volume", "trace", "v")} {
		require.Contains(t, text, `"mount_flags":["noatime","pass=[REDACTED]"]`)
		require.NotRegexp(t, "hunter2|swordfish", text)
	}
	require.Regexp(t, "hunter2.*swordfish|swordfish.*hunter2", fmt.Sprint(p.Made(strict.Stage)[0].Request), "the plugin got them")
	p.Clean()
}
