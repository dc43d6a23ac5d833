package browser

import (
	"fmt"
	"net/url"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

func (s scene) eachPage() {
	pages := []struct {
		path, title string
		shows       map[string][]string
	}{
		{"", "Overview", map[string][]string{card("Needs attention"): {"Nothing needs attention"}, card("Nodes"): {"alpha", "ready"}}},
		{"jobs", "Jobs", map[string][]string{"tr": {"db", "service", "1 running"}}},
		{"jobs/db", "db", map[string][]string{card("Groups"): {"exec", "data"}, card("Allocations"): {s.db.ID[:8], "alpha"}}},
		{"allocations", "Allocations", map[string][]string{"tr": {"db.main[0]", "running"}}},
		{"allocations/" + s.db.ID, "db.main[0]", map[string][]string{card("Logs"): {"ready"}, card("Events"): {"Started"}, card("Volumes"): {"data"}}},
		{"volumes", "Volumes", map[string][]string{"tr:has([role=meter])": {"data", "ready", "1 writer"}}},
		{"volumes/data", "data", map[string][]string{
			card("Path"): {"Back end", "strict", "db.main[0]"}, ".done[data-step=start]": {"done"},
			card("Trace"): {"NodePublishVolume", "OK"}, card("Users"): {"db.main[0]"},
		}},
		{"plugins", "Plugins", map[string][]string{"tr": {"strict", "1 of 1"}}},
		{"plugins/strict", "strict", map[string][]string{card("Instances"): {"alpha", "healthy"}, card("Volumes"): {"data"}}},
		{"nodes", "Nodes", map[string][]string{"tr": {"alpha", "ready"}}},
		{"nodes/" + s.db.NodeID, "alpha", map[string][]string{card("Allocations"): {"db.main[0]"}, card("Volumes"): {"data"}, card("Drivers"): {"exec"}}},
	}
	for _, width := range []int64{1280, 360} {
		s.resize(width, 800)
		for _, page := range pages {
			s.visit(page.path)
			s.sees("h1", page.title)
			for selector, texts := range page.shows {
				s.sees(selector, texts...)
			}
			s.seesNo(".empty strong")
			assert.NotRegexp(s.t, `undefined|NaN|\bnull\b|\[object`, s.eval("document.body.innerText"), page.path)
			assert.Empty(s.t, s.eval(`[...document.querySelectorAll("#app *")].filter((e) => !e.closest("thead") && e.getBoundingClientRect().right > innerWidth).map((e) => e.outerHTML)[0] ?? ""`),
				"%q is wider than %d pixels", page.path, width)
		}
	}
}

func (s scene) fault() {
	const said = "<b>the array</b> is offline"
	s.agent.Create(rig.Volume{ID: "vault", More: `mount_options { fs_type = "minix" }`})
	fault := s.plugin.Fault(strict.Fault{RPC: strict.Stage, Code: codes.Internal, Message: said})
	s.visit("")
	s.agent.Submit(rig.Job{ID: "bank", Volume: "vault"})
	s.sees(card("Needs attention"), "vault", said)

	s.visit("volumes/vault")
	s.sees(".done[data-step=attach]")
	s.sees(".waiting[data-step=stage]")
	s.sees(".ahead[data-step=publish]")
	s.sees(card("Why"), "The plugin said", said)
	s.click(card("Trace")+" summary", "NodeStageVolume", "Internal")
	s.sees("details[open]", said, "Request")

	require.NoError(s.t, fault.Clear())
	s.sees(".done[data-step=start]")
	s.sees(".verdict.ok")
	s.seesNo(card("Why"), said)
	s.sees(card("Why"), "although its fs_type is minix")

	// On the way down, a command that needs care comes with its condition.
	fault = s.plugin.Fault(strict.Fault{RPC: strict.Detach, When: strict.After, Code: codes.NotFound})
	s.agent.Berth("job", "stop", "-detach", "bank")
	s.sees(".waiting[data-step=detach]")
	s.sees(card("Why"), "Run this if the back end no longer has it in use there", "berth volume detach vault alpha")
	require.NoError(s.t, fault.Clear())
	s.agent.Settled("bank")
}

func (s scene) logs() {
	s.visit("allocations/" + s.db.ID)
	s.sees("berth-log", "ready", "Following")
	s.agent.Berth("alloc", "signal", "-s", "SIGUSR1", s.db.ID)
	s.sees("berth-log", "tick 1")

	// A hidden tab lets go of its connections, and goes on where it was.
	const show = `(Object.defineProperty(document, "hidden", {value: %t, configurable: true}), document.dispatchEvent(new Event("visibilitychange")))`
	s.eval(fmt.Sprintf(show, true))
	s.agent.Berth("alloc", "signal", "-s", "SIGUSR1", s.db.ID)
	s.agent.Printed(s.db, "tick 2")
	assert.NotContains(s.t, s.eval(`document.querySelector("berth-log pre").textContent`), "tick 2")
	s.eval(fmt.Sprintf(show, false))
	s.sees("berth-log", "tick 2")
	assert.Equal(s.t, "ready\ntick 1\ntick 2\n", s.eval(`document.querySelector("berth-log pre").textContent`))

	s.click("a", "stderr")
	s.sees("berth-log", "grumble")
}

func (s scene) markup() {
	const (
		id     = "<i>a&b?c#d%</i>"
		name   = `<img src=x onerror=alert(1)>`
		output = `<script>alert(1)</script><img src=x>`
	)
	s.agent.Run(rig.Job{ID: id, InJob: fmt.Sprintf("name = %q", name), Script: fmt.Sprintf(`printf '%s \033[31mred\033[0m \007\n'; exec sleep infinity`, output)})
	planted := func() string { return s.eval(`document.querySelectorAll("main :is(i, img, script)").length`) }

	s.visit("jobs")
	s.sees("tr", id, name)
	assert.Equal(s.t, "0", planted())
	s.click("td a", id)
	s.sees(".facts", name)
	assert.Equal(s.t, "/ui/jobs/"+url.QueryEscape(id), s.eval("location.pathname"))
	assert.Equal(s.t, "0", planted())
	s.click(card("Allocations") + " td a")
	s.sees("berth-log", output+" red ␇")
	assert.Equal(s.t, "0", planted())

	// Should a page ever try, the browser refuses.
	assert.Equal(s.t, "TypeError", s.eval(`(() => { try { document.createElement("p").innerHTML = "<i>" } catch (e) { return e.name } })()`))
	assert.NotEmpty(s.t, s.complaints(false))
}

func (s scene) lists() {
	rows := func(n int) {
		s.t.Helper()
		s.until(fmt.Sprintf(`document.querySelectorAll("tbody tr").length === %d`, n))
	}

	s.visit("jobs")
	s.sees("tr", "db", "default")
	s.choose("select", "team")
	s.sees("tbody tr:first-child", "idle-00")
	rows(50)
	s.click("a", "Next")
	s.sees("tbody tr:first-child", "idle-50")
	rows(1)
	s.click("a", "Previous")
	rows(50)

	s.press("/idle-4")
	rows(10)
	s.click("td a", "idle-42")
	s.sees(".facts", "team")
	s.eval("history.back()")
	rows(10)
	assert.Equal(s.t, "idle-4", s.eval(`document.querySelector("input").value`))
	s.press("/x")
	s.sees(".empty", "No ID in namespace team begins with")
}

func (s scene) updates() {
	s.resize(1280, 120)
	s.visit("volumes?namespace=default")
	row := holding("tr", "ledger")
	s.eval(fmt.Sprintf(`(%[1]s.querySelector("a").focus(), getSelection().selectAllChildren(%[1]s.querySelector("a")), scrollTo(0, 60))`, row))
	const state = `[document.activeElement.textContent, getSelection(), scrollY >= 60]`
	require.Equal(s.t, "ledger,ledger,true", s.eval(state))

	s.agent.Create(rig.Volume{ID: "archive"})
	s.sees("tbody tr:first-child", "archive", "ready")
	assert.Equal(s.t, "ledger,ledger,true", s.eval(state))
	s.agent.Berth("volume", "delete", "archive")
	s.seesNo("tr", "archive")
	assert.Equal(s.t, "ledger,ledger,true", s.eval(state))
}

func (s scene) themes() {
	const background = "getComputedStyle(document.body).backgroundColor"
	light := s.eval(background)
	s.click("button[title*=dark]")
	dark := s.eval(background)
	assert.NotEqual(s.t, light, dark)
	s.load(rig.Address + "/ui/jobs")
	s.sees("h1", "Jobs")
	assert.Equal(s.t, dark, s.eval(background))
	s.click("button[title*=dark]")
	assert.Equal(s.t, light, s.eval(background))
}

func (s scene) missing() {
	s.visit("volumes/absent")
	s.sees("main", "Not found", "absent")
	s.agent.Create(rig.Volume{ID: "absent"})
	s.sees(".heading", "absent", "ready")
	for _, path := range []string{"nowhere", "constructor", "jobs/%E0"} {
		s.visit(path)
		s.sees("h1", "No such page")
	}
}
