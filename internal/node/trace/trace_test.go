package trace

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

// ledger is a log with a clock, and a way to restart it.
type ledger struct {
	*Log
	now time.Time
}

func open(t *testing.T) *ledger {
	l := &ledger{Log: Open(model.HostPath(filepath.Join(t.TempDir(), "trace")), slog.New(slog.DiscardHandler)), now: time.Unix(1e9, 0).UTC()}
	t.Cleanup(func() { l.Close() })
	return l
}

func (l *ledger) restart(meanwhile func()) {
	l.Close()
	meanwhile()
	l.Log = Open(model.HostPath(l.path), l.log)
}

func volume(id string) model.Traced {
	return model.Traced{Volume: model.VolumeKey{Namespace: "default", ID: id}, Handle: model.Handle{Plugin: "p", External: model.ExternalID("x-" + id)}}
}

func (l *ledger) call(id, method, code, argument string) {
	l.now = l.now.Add(time.Second)
	call := model.Exchange{
		At: l.now, Method: method, Request: fmt.Appendf(nil, `{"a":%q}`, argument), Code: model.InFlight, Periodic: strings.HasPrefix(method, "NodeGet"),
	}
	if !call.Periodic {
		l.Add(call, []model.Traced{volume(id)})
	}
	if call.Code = code; code != model.InFlight {
		l.Add(call, []model.Traced{volume(id)})
	}
}

func (l *ledger) told(id string) (lines []string) {
	for _, call := range l.Calls(volume(id)) {
		lines = append(lines, fmt.Sprint(call.Method, " ", call.Code, " ", call.Repeats))
	}
	return lines
}

func TestNeitherRetriesNorPeriodicCallsPushOutTheRest(t *testing.T) {
	l := open(t)
	l.call("v", "Create", "OK", "")
	for range 1000 {
		l.call("v", "Stage", "Internal", "")
	}
	l.call("v", "Stage", "OK", "")
	for range 1000 {
		l.call("v", "NodeGetVolumeStats", "OK", "")
		l.call("v", "NodeGetVolumeHealth", "OK", "")
	}
	mattering := []string{"Create OK 0", "Stage Internal 0", "Stage Internal 0", "Stage Internal 0", "Stage Internal 0", "Stage Internal 995", "Stage OK 0"}
	require.Equal(t, append(mattering, "NodeGetVolumeStats OK 999", "NodeGetVolumeHealth OK 999"), l.told("v"))

	for i := range 1000 {
		l.call("v", "NodeGetVolumeHealth", []string{"OK", "Internal"}[i%2], "")
	}
	l.restart(func() {})
	require.Len(t, l.told("v"), len(mattering)+periodicPerVolume)
	require.Equal(t, mattering, l.told("v")[:len(mattering)])

	for i := range callsPerVolume {
		l.call("v", "Publish", "OK", fmt.Sprint(i))
	}
	require.Len(t, l.told("v"), callsPerVolume+periodicPerVolume)
	require.NotContains(t, l.told("v"), "Create OK 0", "calls that differ do push out the oldest")
}

func TestItsSizeIsBounded(t *testing.T) {
	l, large := open(t), strings.Repeat("x", 4000)
	for i := range callsPerVolume {
		l.call("large", "Publish", "OK", fmt.Sprint(i, large))
	}
	require.InDelta(t, bytesPerVolume/(len(large)+overhead), len(l.told("large")), 1)

	l.call("mounted", "Stage", "OK", "")
	const volumes = 3000
	for i := range volumes {
		l.call(fmt.Sprint(i), "Create", "OK", large)
		l.call("mounted", "NodeGetVolumeStats", "OK", "")
	}
	l.restart(func() {
		info, err := os.Stat(l.path)
		require.NoError(t, err)
		require.Less(t, info.Size(), int64(longestFile+longestQueue*(len(large)+overhead)))
		require.Contains(t, l.told("mounted"), "Stage OK 0")
	})
	require.LessOrEqual(t, l.book.size, bytesInAll)
	require.Empty(t, l.told("0"))
	require.NotEmpty(t, l.told(fmt.Sprint(volumes-1)))
}

func TestDamageLosesOnlyTheDamagedLines(t *testing.T) {
	for name, damage := range map[string]string{"torn": `{"About":{"Vol`, "zeroed": "\x00\x00\x00", "foreign": "[]\n{}\nnull\n\xff"} {
		t.Run(name, func(t *testing.T) {
			l := open(t)
			l.call("v", "Stage", "OK", "")
			l.call("v", "Publish", model.InFlight, "")
			require.Equal(t, []string{"Stage OK 0", "Publish InFlight 0"}, l.told("v"))
			l.restart(func() {
				text, err := os.ReadFile(l.path)
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(l.path, append(text, damage...), privateFile))
			})
			l.call("v", "Publish", "OK", "")
			l.restart(func() {})
			require.Equal(t, []string{"Stage OK 0", "Publish Interrupted 0", "Publish OK 0"}, l.told("v"))
		})
	}
}

func TestCallsAreKeptWhileTheFileCannotBeWritten(t *testing.T) {
	l := open(t)
	require.NoError(t, os.MkdirAll(l.path+"/in-the-way", 0o700))
	l.call("v", "Stage", "OK", "")
	require.Equal(t, []string{"Stage OK 0"}, l.told("v"))
	require.NoError(t, os.RemoveAll(l.path))
	l.restart(func() {})
	require.Equal(t, []string{"Stage OK 0"}, l.told("v"))
}

func TestAVolumeIsFoundByNameOrByStorage(t *testing.T) {
	l := open(t)
	l.call("v", "Stage", "OK", "")
	require.Len(t, l.Calls(model.Traced{Volume: volume("v").Volume}), 1)
	require.Len(t, l.Calls(model.Traced{Volume: volume("alias").Volume, Handle: volume("v").Handle}), 1)
	require.Empty(t, l.Calls(model.Traced{Volume: model.VolumeKey{Namespace: "other", ID: "v"}}))
}
