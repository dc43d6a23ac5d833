// Package browser tests the web UI in headless Chromium, against the real binary.
package browser

import (
	"fmt"
	"os"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// scene is what the tests share: the agent "alpha" with the strict plugin, the job "db" on
// the volume "data", the unused volume "ledger", more than a page of idle jobs in the
// namespace "team", and a browser that has loaded the UI.
type scene struct {
	tab
	agent  *rig.Agent
	plugin *rig.Plugin
	db     rig.Alloc
}

// ticking prints a line at its start, and another whenever it gets SIGUSR1.
const ticking = `echo ready; echo grumble >&2; n=0; trap 'n=$((n+1)); echo "tick $n"' USR1; trap exit TERM INT; while :; do sleep 1000 & wait; done`

func setScene(t *testing.T) scene {
	s := scene{agent: rig.Start(t), tab: openBrowser(t)}
	s.plugin = s.agent.Plugin(strict.Settings{Snapshots: true, Stats: true})
	s.agent.Create(rig.Volume{ID: "data"})
	s.agent.Create(rig.Volume{ID: "ledger"})
	s.db = s.agent.Run(rig.Job{ID: "db", Volume: "data", Script: ticking})
	s.agent.Berth("namespace", "apply", "team")
	for i := range 51 {
		job := api.NewServiceJob(fmt.Sprintf("idle-%02d", i), "", "global", 50).
			AddTaskGroup(api.NewTaskGroup("main", 0).AddTask(api.NewTask("main", "exec").SetConfig("command", "/bin/true")))
		job.Name, job.Namespace = job.ID, new("team")
		_, _, err := s.agent.API.Jobs().Register(job, nil)
		require.NoError(s.t, err)
	}
	s.load(rig.Address)
	return s
}

func TestTheWebUI(t *testing.T) {
	if !sandbox.Enter(t, chromium) {
		return
	}
	s := setScene(t)
	for _, test := range []struct {
		name string
		run  func(scene)
		// failures says that requests are meant to fail.
		failures bool
	}{
		{name: "each page shows its subject, also on a phone", run: scene.eachPage},
		{name: "a fault is shown, and its end", run: scene.fault},
		{name: "logs are followed", run: scene.logs},
		{name: "markup stays text", run: scene.markup},
		{name: "lists are paged and narrowed", run: scene.lists},
		{name: "an update keeps focus, selection and scroll", run: scene.updates},
		{name: "the keyboard is enough", run: scene.keyboard},
		{name: "light and dark", run: scene.themes},
		{name: "work is changed only once confirmed", run: scene.actions},
		{name: "a node is drained and fenced", run: scene.nodeActions, failures: true},
		{name: "what is missing is named", run: scene.missing, failures: true},
		{name: "other sites can neither drive nor read the agent", run: scene.otherSites, failures: true},
		{name: "a refusal asks for a token", run: scene.tokens, failures: true},
		{name: "a server out of reach is not passed off as live", run: scene.outage, failures: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			outer := s.agent.T
			defer func() { s.agent.T = outer }()
			s.t, s.agent.T = t, t
			s.resize(1280, 800)
			s.eval("sessionStorage.clear()")
			test.run(s)
			assert.Empty(t, s.complaints(test.failures), "the browser's console")
		})
	}
}
