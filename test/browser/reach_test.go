package browser

import (
	"syscall"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

func (s scene) tokens() {
	restart := func(config string) {
		s.agent.Stop()
		s.agent.Start("-config", rig.File(s.t, "acl.hcl", config))
	}
	restart(rig.ACLs)
	defer s.load(rig.Address)
	defer restart("acl { enabled = false }")
	operator, reader := s.agent.Bootstrap(), s.agent.Token("reader", `namespace "default" { policy = "read" }`)
	signIn := func(token string) {
		s.click(".signin input")
		s.press(token + kb.Enter)
	}

	s.load(rig.Address + "/ui/allocations/" + s.db.ID)
	s.sees(".card", "Not allowed")
	signIn("wrong")
	s.sees(".signin", "does not allow")
	signIn(reader)
	s.sees(card("Events"), "Started")
	s.sees(card("Logs"), "Not allowed")
	s.sees(".signin")

	s.visit("jobs/db")
	s.seesNo(".signin")
	s.click(".actions button", "Stop")
	s.click("dialog [type=submit]")
	s.sees("dialog [role=alert]", "Not allowed")
	s.press(kb.Escape)
	s.seesNo("dialog")

	signIn(operator)
	s.visit("allocations/" + s.db.ID)
	s.sees("berth-log", "ready")
	s.seesNo(".signin")
	s.click("button[title='Sign out']")
	s.sees(".signin", "needs a token")
	assert.NotContains(s.t, s.eval("document.body.innerText"), "db.main")
	assert.Equal(s.t, "0", s.eval("sessionStorage.length"))

	s.load(rig.Address + "/ui/jobs?namespace=*")
	signIn(reader)
	s.sees("table", "db")
	s.seesNo("table", "idle-")
	s.click("button[title='Sign out']")
	signIn(operator)
	s.sees("table", "idle-")
}

func (s scene) outage() {
	s.visit("volumes/data")
	recovers := func() {
		s.sees(".pulse", "Live")
		s.seesNo(".outage")
		s.seesNo(".stale")
	}
	saysSo := func() {
		s.sees(".outage", "out of reach", "s ago")
		s.sees(".pulse", "Offline")
		s.sees(".stale "+card("Path"), "db.main[0]")
	}
	recovers()

	// A server that hangs closes no connection.
	require.NoError(s.t, syscall.Kill(s.agent.PID(), syscall.SIGSTOP))
	saysSo()
	require.NoError(s.t, syscall.Kill(s.agent.PID(), syscall.SIGCONT))
	recovers()

	s.agent.Kill()
	saysSo()
	s.agent.Start()
	recovers()
	s.agent.Berth("job", "stop", "-detach", "db")
	s.sees(card("Users"), "No allocation holds")
}
