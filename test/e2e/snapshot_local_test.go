package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/rig"
)

// lastNumber is the last whole line of a task's output.
func lastNumber(t *testing.T, output string) int {
	lines := strings.Split(output, "\n")
	n, err := strconv.Atoi(lines[len(lines)-2])
	require.NoError(t, err, output)
	return n
}

func TestADatabaseUnderLoadIsRestoredWhole(t *testing.T) {
	if !enter(t, "mkfs.ext4", "sqlite3") {
		return
	}
	a := rig.New(t, "-dev").Start()
	a.Create(rig.Volume{ID: "db", Plugin: "local", More: `capacity_min = "256MiB"`})
	// Each transaction adds a row and counts it, and its number is printed once it has committed.
	db := a.Run(rig.Job{ID: "db", Volume: "db", InGroup: rig.NoRetries, Script: `set -e
		sqlite3 /data/db 'create table log(n integer primary key, body); create index bodies on log(body); create table total(n); insert into total values(0)'
		while :; do
			sqlite3 /data/db 'begin; insert into log(body) values(randomblob(900)); update total set n = n + 1; commit; select n from total'
		done`})
	committed := func() int { return lastNumber(t, a.Berth("alloc", "logs", db.ID, "main")) }
	a.Printed(db, "\n20\n")

	before := committed()
	a.Berth("volume", "snapshot", "create", "-wait", "db", "live")
	after := committed()
	a.Printed(db, fmt.Sprintf("\n%d\n", after+10))
	a.Create(rig.Volume{ID: "restored", Plugin: "local", More: `snapshot_id = "live"`})
	a.Create(rig.Volume{ID: "cloned", Plugin: "local", More: `clone_id = "db"`})

	rows := func(volume string) int {
		found := a.Output(rig.Job{ID: volume, Volume: volume, Script: `sqlite3 /data/db 'pragma integrity_check;
			select count(*) = max(n) and count(*) = (select n from total) from log; select count(*) from log'`})
		require.Regexp(t, `^ok\n1\n\d+\n$`, found)
		return lastNumber(t, found)
	}
	restored := rows("restored")
	require.GreaterOrEqual(t, restored, before)
	require.Less(t, restored, after+10)
	require.GreaterOrEqual(t, rows("cloned"), after+10)

	a.Berth("job", "stop", "db")
	a.Berth("volume", "delete", "db")
	a.Berth("volume", "snapshot", "delete", "local", "live")
	require.Equal(t, "No snapshots\n", a.Berth("volume", "snapshot", "list", "-plugin", "local"))
	a.NothingMounted()
}

func TestAGroupSnapshotIsOneCut(t *testing.T) {
	if !enter(t, "mkfs.ext4") {
		return
	}
	a := rig.New(t, "-dev").Start()
	for _, id := range []string{"first", "second"} {
		a.Create(rig.Volume{ID: id, Plugin: "local", More: `capacity_min = "128MiB"`})
	}
	// At every moment, the first volume has as many lines as the second, or one more.
	writer := a.Run(rig.Job{
		ID: "writer", Volume: "first", Script: "while :; do echo >>/data/f; echo >>/second/f; [ $((i += 1)) != 100 ] || echo writing; done",
		InGroup: "volume \"second\" {\ntype = \"csi\"\nsource = \"second\"\naccess_mode = \"single-node-writer\"\nattachment_mode = \"file-system\"\n}",
		InTask:  "volume_mount {\nvolume = \"second\"\ndestination = \"/second\"\n}",
	})
	a.Printed(writer, "writing\n")
	a.Berth("volume", "snapshot", "create", "-wait", "-group", "both", "first", "second")
	a.Berth("job", "stop", "writer")

	count := func(volume string) int {
		a.Create(rig.Volume{ID: volume + "-copy", Plugin: "local", More: fmt.Sprintf("snapshot_id = %q", "both/"+volume)})
		return lastNumber(t, a.Output(rig.Job{ID: volume, Volume: volume + "-copy", Script: "wc -l </data/f"}))
	}
	first, second := count("first"), count("second")
	require.GreaterOrEqual(t, second, 100)
	require.Contains(t, []int{0, 1}, first-second)

	require.Contains(t, a.Refused("", "volume", "snapshot", "delete", "local", a.Volume("first").Snapshots[0].ID), "as a whole")
	a.Berth("volume", "snapshot", "delete", "local", "both")
	require.Equal(t, "No snapshots\n", a.Berth("volume", "snapshot", "list", "-plugin", "local"))
	a.NothingMounted()
}

func TestSnapshotsStayWithTheirNode(t *testing.T) {
	if !enter(t, append([]string{"mkfs.ext4"}, rig.ClusterTools...)...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Servers: 1})
	c.Run(rig.Job{
		ID: "local", Type: "system", Driver: model.RawExec, InTask: "csi_plugin {\nid = \"local\"\ntype = \"monolith\"\n}",
		Script: "exec " + rig.Binary("berth") + " csi local -node-id ${node.unique.name}",
	})
	plugin := rig.Get[nomadcompat.PluginView](c.Agent, "/v1/plugin/csi/local")
	require.Greater(t, len(plugin.Instances), 1)
	for _, instance := range plugin.Instances {
		id := instance.NodeName
		c.Create(rig.Volume{ID: id, Plugin: "local", More: fmt.Sprintf(`capacity_min = "16MiB"
			topology_request { required { topology { segments { "local.csi.berth/node" = %q } } } }`, id)})
		c.Output(rig.Job{ID: "write-" + id, Volume: id, Script: "echo " + id + " >/data/f"})
		c.Berth("volume", "snapshot", "create", id, "of-"+id)
		c.Berth("volume", "delete", id)
		require.Equal(t, id+"\n", c.Output(rig.Job{
			ID: "read-" + id, Volume: "copy-" + id, Script: "cat /data/f", InVolume: fmt.Sprintf("create {\nplugin_id = \"local\"\nsnapshot_id = %q\n}", "of-"+id),
		}))
		c.Berth("volume", "snapshot", "delete", "-forget", "local", "of-"+id)
	}

	list := func() snapshots {
		return rig.Get[nomadcompat.SnapshotsView](c.Agent, "/v1/volumes/snapshot?plugin_id=local").Snapshots
	}
	forgotten := list()
	require.Len(t, forgotten, len(plugin.Instances))
	for _, s := range forgotten {
		c.Berth("volume", "snapshot", "delete", "local", s.ID)
	}
	require.Empty(t, list())
}
