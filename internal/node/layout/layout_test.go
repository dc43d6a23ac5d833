package layout_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/seeded"
)

const root = layout.Root("/data/client")

// allocs begin alike, as the short form of an ID may.
var allocs = []model.AllocID{"11111111-2222-3333-4444-555555555555", "11111111-2222-3333-4444-666666666666"}

// accepted asks the server's own check about a group behind the bridge, with that task and plugin.
func accepted(task, plugin string) bool {
	group := api.NewTaskGroup("g", 1).AddTask(api.NewTask(task, "exec").SetConfig("command", "c"))
	group.Networks = []*api.NetworkResource{{Mode: "bridge"}}
	group.Tasks[0].CSIPluginConfig = &api.TaskCSIPluginConfig{ID: plugin, Type: "controller"}
	_, findings := nomadcompat.ToJob(&api.Job{ID: new("j"), TaskGroups: []*api.TaskGroup{group}})
	return findings.Err() == nil
}

// owners says what each path is for.
type owners map[model.HostPath]string

// claim demands that the path is a new one, that many steps beneath its directory, and fit for any filesystem.
func (o owners) claim(t *rapid.T, path, dir model.HostPath, steps int, owner ...any) {
	rest, beneath := strings.CutPrefix(string(path), string(dir)+"/")
	require.True(t, beneath, "%s is outside %s", path, dir)
	require.Len(t, strings.Split(rest, "/"), steps)
	for step := range strings.SplitSeq(rest, "/") {
		require.NotContains(t, []string{"", ".", ".."}, step)
		require.NotContains(t, step, "\x00")
	}
	require.LessOrEqual(t, len(path)-len(root), 200)
	require.Empty(t, o[path], "%q would use %s too", owner, path)
	o[path] = fmt.Sprintf("%q", owner)
}

func TestTasksHaveDirectoriesOfTheirOwn(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		name := seeded.Name().Filter(func(name string) bool { return accepted(name, "p") })
		tasks, taken := rapid.SliceOfNDistinct(name, 1, 5, rapid.ID).Draw(t, "tasks"), owners{}
		for _, id := range allocs {
			taken.claim(t, root.Shared(id), root.Alloc(id), 1, id, "shared")
			taken.claim(t, root.Namespace(id), root.Run(id), 1, id, "network")
			for _, task := range tasks {
				taken.claim(t, root.Task(id, task), root.Alloc(id), 1, id, task)
				own := model.HostPath(filepath.Dir(string(root.Driver(id, task))))
				taken.claim(t, own, root.Run(id), 1, id, task)
				for _, path := range []model.HostPath{root.Driver(id, task), root.SubPaths(id, task), root.Downloads(id, task), root.SocketDir(id, task)} {
					taken.claim(t, path, own, 1, id, task)
				}
			}
		}
	})
}

func TestStorageHasMountPointsOfItsOwn(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		name := rapid.OneOf(seeded.Name(), rapid.StringMatching(`[aA._-]{1,70}`)).Filter(func(name string) bool { return accepted("t", name) })
		externals := rapid.SliceOfNDistinct(seeded.Name(), 1, 8, rapid.ID).Draw(t, "external IDs")
		taken := owners{}
		for _, name := range rapid.SliceOfNDistinct(name, 1, 2, rapid.ID).Draw(t, "plugins") {
			plugin := model.PluginID(name)
			taken.claim(t, root.Plugin(plugin), root.Plugins(), 1, plugin)
			taken.claim(t, root.PluginData(plugin), root.Plugin(plugin), 1, plugin)
			for _, external := range externals {
				handle := model.Handle{Plugin: plugin, External: model.ExternalID(external)}
				taken.claim(t, root.Staging(handle), root.Plugin(plugin), 2, handle)
				for _, id := range allocs {
					taken.claim(t, root.Target(handle, id), root.Plugin(plugin), 3, handle, id)
				}
			}
		}
	})
}
