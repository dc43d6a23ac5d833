package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

func TestThePostgresExampleKeepsItsRowsThroughAGoodAndABadUpdate(t *testing.T) {
	if !enter(t, "mkfs.ext4", "psql") {
		return
	}
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		sandbox.Lacks(t, "PostgreSQL's server")
	}
	t.Setenv("BERTH_VAR_bin", filepath.Dir(servers[0]))
	r, a := newReader(t).in("examples/postgres"), rig.New(t, "-dev").Start()
	psql := func(password, query string) (string, error) {
		at := rig.Until(a, "/v1/service/postgres", func(found []api.ServiceRegistration) bool { return len(found) == 1 })[0]
		cmd := exec.CommandContext(rig.Context(t), "psql", "-XAtq", "-h", at.Address, "-p", strconv.Itoa(at.Port), "-U", "postgres", "-c", query)
		cmd.Env = append(os.Environ(), "PGPASSWORD="+password)
		out, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}
	// grow adds a thousand rows, and returns their count with the setting that the updates change.
	grow := func() string {
		out, err := psql("sesame", "create table if not exists rows (n serial); insert into rows select from generate_series(1, 1000);"+
			"select count(*), current_setting('shared_buffers') from rows")
		require.NoError(t, err, out)
		return out[strings.LastIndex(out, "\n")+1:]
	}

	require.Regexp(t, `127.0.0.1:\d+ +passing`, r.Follow("examples/postgres/README.md#postgresql-on-a-volume sh"))
	require.Equal(t, "1000|16MB", grow())
	refusal, _ := psql("guess", "select")
	require.Contains(t, refusal, "password authentication failed")

	r.Follow("examples/postgres/README.md#postgresql-on-a-volume sh 2")
	require.Equal(t, "2000|32MB", grow())

	require.Contains(t, r.Follow("examples/postgres/README.md#postgresql-on-a-volume sh 3"), `task "server" failed`)
	rig.Until(a, "/v1/job/postgres/deployment", func(d api.Deployment) bool {
		return d.JobVersion == 3 && d.Status == api.DeploymentStatusSuccessful
	})
	require.Equal(t, "3000|32MB", grow())

	a.Berth("job", "stop", "postgres")
	a.Settled("postgres")
	a.Berth("volume", "delete", "postgres")
}
