package e2e

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

func TestAParameterizedJobRunsOncePerDispatch(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	job := rig.Job{
		ID: "restore", Type: "batch", InTask: `dispatch_payload { file = "in/plan" }`,
		InJob:  "meta { mode = \"dry\" }\nparameterized {\npayload = \"required\"\nmeta_required = [\"db\"]\nmeta_optional = [\"mode\"]\n}",
		Script: `echo $NOMAD_JOB_PARENT_ID $NOMAD_META_db $NOMAD_META_mode; cat /local/in/plan`,
	}
	a.Pipe(job.String(), "job", "run", "-")
	for refusal, request := range map[string][]string{
		"needs a payload":         {"", "-meta", "db=a"},
		"may have 16384":          {strings.Repeat("x", 16<<10+1), "-meta", "db=a"},
		`needs the meta key "db"`: {"x"},
		`did you mean "mode"`:     {"x", "-meta", "db=a", "-meta", "mdoe=wet"},
	} {
		assert.Contains(t, a.Refused(request[0], slices.Concat([]string{"job", "dispatch"}, request[1:], []string{"restore", "-"})...), refusal)
	}

	const payload = "{{ not a template }}\x00\xff"
	child := strings.Split(a.Pipe(payload, "job", "dispatch", "-meta", "db=a,b", "restore", "-"), `"`)[1]
	require.Equal(t, "restore a,b dry\n"+payload, a.Berth("alloc", "logs", a.Settled(child)[0].ID))
	require.Contains(t, a.Berth("job", "status", "restore"), child)

	var racers sync.WaitGroup
	twins := make([]string, 8)
	for i := range twins {
		racers.Go(func() {
			reply, _, err := a.API.Jobs().Dispatch("restore", map[string]string{"db": "b", "mode": "wet"}, []byte("x"), "", &api.WriteOptions{IdempotencyToken: "once"})
			if assert.NoError(t, err) {
				twins[i] = reply.DispatchedJobID
			}
		})
	}
	racers.Wait()
	require.Len(t, slices.Compact(twins), 1)
	require.Equal(t, "restore b wet\nx", a.Berth("alloc", "logs", a.Settled(twins[0])[0].ID))
	require.Len(t, rig.Get[[]api.JobListStub](a, "/v1/jobs"), 3)
	require.Empty(t, a.Allocs("restore"))

	a.Berth("system", "gc")
	require.Len(t, rig.Get[[]api.JobListStub](a, "/v1/jobs"), 1, "the children are collected, and the parent stays")
	a.Berth("job", "stop", "restore")
	require.Contains(t, a.Refused("x", "job", "dispatch", "-meta", "db=a", "restore", "-"), "is stopped")
}
