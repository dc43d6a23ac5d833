package browser

import (
	"github.com/chromedp/chromedp/kb"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/rig"
)

const focused = "document.activeElement.textContent"

// confirm presses an action's button and then the dialog's, and waits for the server's consent.
func (s scene) confirm(action string) {
	s.t.Helper()
	s.click(".actions button", action)
	s.click("dialog [type=submit]")
	s.seesNo("dialog")
}

func (s scene) keyboard() {
	s.visit("")
	s.press("gv")
	s.sees("tr", "ledger")
	s.press("jjk")
	assert.Equal(s.t, "data", s.eval(focused))
	s.press(kb.Enter)
	s.sees(".actions button", "Snapshot")
	s.press(kb.Tab + kb.Tab)
	require.Equal(s.t, "Snapshot", s.eval(focused))

	// Enter alone only ever cancels, and the focus returns.
	for _, out := range []string{kb.Enter, kb.Escape} {
		s.press(kb.Enter)
		s.sees("dialog", "Take a snapshot of data?")
		s.press(out)
		s.seesNo("dialog")
		require.Equal(s.t, "Snapshot", s.eval(focused))
	}
	assert.Empty(s.t, s.agent.Volume("data").Snapshots)
	s.press(kb.Enter + kb.Tab + kb.Enter)
	s.sees(card("Snapshots"), "data-", "ready")
	assert.Len(s.t, s.agent.Volume("data").Snapshots, 1)

	s.seesNo("dialog")
	s.press("?")
	s.sees("dialog", "Next or previous row")
	s.press(kb.Escape)
	s.seesNo("dialog")
}

func (s scene) actions() {
	first := s.agent.Run(rig.Job{ID: "books", Volume: "ledger", Script: ticking})
	s.visit("allocations/" + first.ID)
	for _, action := range []string{"Restart", "Stop"} {
		s.click(".actions button", action)
		s.click("dialog button", "Cancel")
		s.seesNo("dialog")
	}
	untouched := s.agent.Running("books")
	require.Equal(s.t, first.ID, untouched.ID)
	require.Equal(s.t, first.TaskStates["main"].StartedAt, untouched.TaskStates["main"].StartedAt)

	s.confirm("Restart")
	s.agent.UntilLatest("books", func(a rig.Alloc) bool {
		return a.TaskStates["main"].StartedAt.After(first.TaskStates["main"].StartedAt)
	})
	s.confirm("Stop")
	s.sees(".facts", "Replaced by")
	assert.NotEqual(s.t, first.ID, s.agent.Running("books").ID)

	s.visit("jobs/books")
	s.confirm("Stop")
	s.sees(".heading", "stopped")
	s.agent.Settled("books")

	s.visit("jobs/idle-07?namespace=team")
	s.confirm("Stop")
	assert.True(s.t, *rig.Get[nomadcompat.JobView](s.agent, "/v1/job/idle-07?namespace=team").Stop)

	s.visit("volumes/ledger")
	s.click(".actions button", "Snapshot")
	s.click("dialog input")
	s.press("before-audit" + kb.Enter)
	s.sees(card("Snapshots"), "before-audit", "ready")
	s.seesNo("dialog")
}

func (s scene) nodeActions() {
	beta := s.agent.Beside(s.t)
	s.visit("nodes")
	s.click("td a", "beta")
	s.sees("h1", "beta")
	route := "/v1/node/" + s.eval(`location.pathname.split("/").pop()`)
	node := func() nomadcompat.NodeView { return rig.Get[nomadcompat.NodeView](s.agent, route) }

	s.confirm("Drain")
	assert.Equal(s.t, api.NodeSchedulingIneligible, node().SchedulingEligibility)
	s.sees(".heading", "ineligible")
	s.confirm("Make eligible")
	assert.Equal(s.t, api.NodeSchedulingEligible, node().SchedulingEligibility)

	s.click(".actions button", "Fence")
	s.click("dialog input")
	s.press("bet" + kb.Enter)
	s.sees("dialog [role=alert]", "not its name")
	s.press("a" + kb.Enter)
	s.sees("dialog [role=alert]", "still answers")
	assert.False(s.t, node().Fenced)

	beta.Kill()
	s.press(kb.Enter)
	s.sees(".heading", "down", "fenced")
	s.seesNo("dialog")
	assert.True(s.t, node().Fenced)
}
