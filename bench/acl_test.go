//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

// TestACLs asks two servers in turn that differ only in having ACLs on. The token has a policy of twenty rules.
func TestACLs(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	server := func(port int, more string) *rig.Agent {
		config := fmt.Sprintf("server { enabled = true }\nports { http = %d, rpc = %d }\n%s", port, port+1, more)
		return rig.New(t, "-config", rig.File(t, "agent.hcl", config)).At(fmt.Sprint("http://127.0.0.1:", port)).Start()
	}
	agents, rules := []*rig.Agent{server(4646, ""), server(4656, rig.ACLs)}, `namespace "default" { policy = "write" }`
	for i := range 19 {
		rules += fmt.Sprintf("\nnamespace \"team-%d-*\" { policy = \"read\" }", i)
	}
	agents[1].Bootstrap()
	agents[1].API.SetSecretID(agents[1].Token("team", rules))

	compare := func(what string, requests int, ask func(a *rig.Agent, round int) error) {
		var times [2][]time.Duration
		for round := range requests {
			for _, which := range []int{round % 2, 1 - round%2} {
				began := time.Now()
				err := ask(agents[which], round)
				times[which] = append(times[which], time.Since(began))
				require.NoError(t, err)
			}
		}
		off, on := median(times[0]), median(times[1])
		fmt.Printf("FIGURE %-52s median %5d µs off, %5d µs on: %+.1f%%  (aim: under 10%% more)\n",
			"ACLs: "+what, off.Microseconds(), on.Microseconds(), 100*(float64(on)/float64(off)-1))
	}
	file, err := jobspec.Parse(jobspec.Input{Name: "job", Source: []byte(rig.Job{ID: "job"}.String())})
	require.NoError(t, err)
	compare("submit a job", 200, func(a *rig.Agent, round int) error {
		file.Job.ID = new(fmt.Sprint("job-", round))
		_, _, err := a.API.Jobs().Register(file.Job, nil)
		return err
	})
	compare("read a job", 2000, func(a *rig.Agent, _ int) error {
		_, _, err := a.API.Jobs().Info("job-0", nil)
		return err
	})
	compare("list 200 jobs", 300, func(a *rig.Agent, _ int) error {
		_, _, err := a.API.Jobs().List(nil)
		return err
	})
}
