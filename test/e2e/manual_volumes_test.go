package e2e

import (
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

func localVolume(id, more string) rig.Volume { return rig.Volume{ID: id, Plugin: "local", More: more} }

// rowsOn returns the file "rows" of a volume that is not in use.
func rowsOn(a *rig.Agent, volume string) string {
	a.T.Helper()
	return a.Output(rig.Job{ID: "read-" + volume, Volume: volume, ReadOnly: true, Script: "cat /data/rows"})
}

// followVolumes takes a volume through docs/volumes.md, under a job that keeps running for as long as it may.
func followVolumes(r reader, a *rig.Agent) {
	// Unlike ext4, xfs grows in use without CAP_SYS_RESOURCE, which a confined machine lacks.
	const xfs = "\nmount_options { fs_type = \"xfs\" }"
	t := r.T
	write := func(row string) { a.Berth("alloc", "exec", "-job", "db", "sh", "-c", "echo "+row+" >>/data/rows") }
	a.Create(localVolume("db", `capacity_min = "300MiB"`+xfs))
	a.Create(localVolume("wal", `capacity_min = "8MiB"`))
	db := a.Run(rig.Job{ID: "db", Volume: "db"})
	write("one")

	require.Contains(t, r.Follow("docs/volumes.md#take-a-snapshot sh"), "nightly/wal")
	require.Len(t, a.Volume("db").Snapshots, 1)
	require.Empty(t, a.Volume("wal").Snapshots)
	write("two")
	a.Create(localVolume("earlier", r.Quote("docs/volumes.md#restore-or-clone hcl")))
	a.Create(localVolume("clone", r.Quote("docs/volumes.md#restore-or-clone hcl 2")))
	require.Equal(t, "one\n", rowsOn(a, "earlier"))
	require.Equal(t, "one\ntwo\n", rowsOn(a, "clone"))

	r.Save("db.volume.hcl", localVolume("db", `capacity_min = "600MiB"`+xfs).String())
	r.Follow("docs/volumes.md#grow sh")
	size, err := strconv.Atoi(pick(t, `(\d+)\n$`, a.Berth("alloc", "exec", "-job", "db", "df", "-m", "--output=size", "/data")))
	require.NoError(t, err)
	require.Greater(t, size, 500)

	write("three")
	volumes := len(strings.Split(a.Berth("volume", "status"), "\n"))
	r.Follow("docs/volumes.md#back-up-a-volume-in-use sh")
	require.Equal(t, "one\ntwo\nthree\n", r.Type("tar -xOf db-*.tar ./rows"))
	require.Len(t, strings.Split(a.Berth("volume", "status"), "\n"), volumes)
	require.Len(t, a.Volume("db").Snapshots, 1)
	require.Equal(t, db.ID, a.Running("db").ID)

	require.Contains(t, r.Begin("docs/monitoring.md#events sh", db.ID)(), `"Topic":"Allocation"`)

	a.Berth("job", "stop", "-purge", "db")
	followTransfers(r, a, "one\ntwo\nthree\n")
	followVolumeSettings(r, a)
}

func followTransfers(r reader, a *rig.Agent, rows string) {
	a.Create(localVolume("restored", `capacity_min = "8MiB"`))
	a.Create(localVolume("moved", `capacity_min = "8MiB"`))
	r.Follow("docs/volumes.md#export-and-import sh")
	require.Equal(r.T, rows, rowsOn(a, "restored"))
	require.Equal(r.T, rows, rowsOn(a, "moved"))
	r.Follow("docs/volumes.md#export-and-import sh 2")
	require.Equal(r.T, rows+"root\nnobody\nnobody\n", r.Type("cat db/rows; stat -c %U . db db/rows"))
}

func followVolumeSettings(r reader, a *rig.Agent) {
	t := r.T
	a.Create(localVolume("owned", "capacity_min = \"8MiB\"\n"+
		r.Quote("docs/volumes.md#give-a-volume-an-owner hcl")+r.Quote("docs/volumes.md#take-snapshots-on-a-schedule hcl")))
	require.Equal(t, "70:70 750\n", a.Output(rig.Job{ID: "owned", Volume: "owned", Script: "stat -c '%u:%g %a' /data"}))
	require.Equal(t, 3, a.Volume("owned").Schedule.Next.UTC().Hour())

	const task = `task "main" {
		driver = "exec"
		config { command = "/bin/true" }
	}`
	group := r.Quote("docs/volumes.md#make-volumes-from-a-job hcl", "count = 3", "count = 3\n"+task, "10GiB", "8MiB")
	a.Pipe("job \"made\" {\ntype = \"batch\"\n"+group+"}", "job", "run", "-")
	a.Berth("job", "stop", "-purge", "made")
	for _, id := range []string{"db[0]", "db[1]", "db[2]"} {
		require.EqualValues(t, 8<<20, a.Volume(id).Capacity)
	}
}
