package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
)

func liveTemplate(destination, text string, lines ...string) string {
	return fmt.Sprintf("template {\ndestination = %q\ndata = %q\nsplay = \"0s\"\n%s\n}\n", destination, text, strings.Join(lines, "\n"))
}

func itemOf(path string) string { return `{{ with nomadVar "` + path + `" }}{{ .v }}{{ end }}` }

func setItem(a *rig.Agent, path, value string) { a.Berth("var", "put", "-force", path, "v="+value) }

func pathInTask(a *rig.Agent, alloc rig.Alloc, name string) string {
	return filepath.Join(a.DataDir, "client/alloc", alloc.ID, "main", name)
}

func untilRendered(a *rig.Agent, alloc rig.Alloc, name, want string) {
	a.T.Helper()
	rig.Eventually(a.T, name+" holds "+want, func() bool {
		content, _ := os.ReadFile(pathInTask(a, alloc, name))
		return string(content) == want
	})
}

func untilTaskEvent(a *rig.Agent, text string) rig.Alloc {
	a.T.Helper()
	return a.UntilLatest("web", func(alloc rig.Alloc) bool {
		return alloc.TaskStates["main"] != nil && strings.Contains(fmt.Sprint(taskMessages(alloc)), text)
	})
}

func taskMessages(alloc rig.Alloc) (all []string) {
	for _, event := range alloc.TaskStates["main"].Events {
		all = append(all, event.DisplayMessage)
	}
	return all
}

const printsWord = `echo "started with $WORD"; exec sleep 1000`

func TestATaskWaitsForItsVariableAndRestartsWithIt(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Berth("var", "put", "app/pointer", "v=db")
	text := `{{ $name := (nomadVar "app/pointer").v }}{{ with nomadVar (printf "app/%s" $name) }}WORD={{ .v }}{{ end }}`
	a.Submit(rig.Job{ID: "web", Script: printsWord, InGroup: rig.NoRetries, InTask: liveTemplate("secrets/env", text, "env = true", "error_on_missing_key = true") +
		liveTemplate("local/list", `{{ range nomadVarList "app" }}{{ .Path }} {{ end }}{{ nomadVarExists "app/db" }}`, `change_mode = "noop"`)})
	alloc, why := a.Waiting("web", problem.TemplateData)
	require.Equal(t, `template "secrets/env" waits for variable "app/db": it does not exist`, why.Message)
	require.Contains(t, why.WayOut, "berth var put app/db")

	setItem(a, "app/db", "hunter1")
	a.Printed(alloc, "started with hunter1\n")
	untilRendered(a, alloc, "local/list", "app/db app/pointer true")
	setItem(a, "app/db", "hunter2")
	a.Printed(alloc, "started with hunter2\n")

	a.Berth("var", "put", "-force", "app/db", "other=hunter3")
	untilTaskEvent(a, `map has no entry for key "v"`)
	a.Berth("var", "purge", "app/db")
	alloc = untilTaskEvent(a, "it does not exist")
	untilRendered(a, alloc, "local/list", "app/pointer false")
	untilRendered(a, alloc, "secrets/env", "WORD=hunter2")
	require.EqualValues(t, 1, alloc.TaskStates["main"].Restarts)
	require.NotContains(t, a.Log()+a.Berth("alloc", "status", "-json", alloc.ID), "hunter")
}

func TestChangeModes(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	for _, path := range []string{"noop", "signal", "script"} {
		setItem(a, path, "1")
	}
	alloc := a.Run(rig.Job{ID: "web", InGroup: rig.NoRetries,
		Script: `trap 'echo "signal $(cat /local/signal)"' HUP; echo ready; while :; do sleep 1000 & wait; done`,
		InTask: liveTemplate("local/once", itemOf("noop"), "once = true") +
			liveTemplate("local/held", itemOf("noop"), `wait { min = "1h" }`) +
			liveTemplate("local/noop", itemOf("noop"), `change_mode = "noop"`, "wait {\nmin = \"10ms\"\nmax = \"1h\"\n}") +
			liveTemplate("local/signal", itemOf("signal"), `change_mode = "signal"`, `change_signal = "SIGHUP"`) +
			liveTemplate("local/script", itemOf("script"), `change_mode = "script"`, `change_script {
command = "/bin/sh"
args = ["-c", "cat /local/script >>/local/seen; ! grep -q bad /local/script"]
timeout = "1m"
fail_on_error = true
run_on_first_render = true
}`)})
	a.Printed(alloc, "ready\n")
	untilRendered(a, alloc, "local/seen", "1")
	setItem(a, "noop", "2")
	untilRendered(a, alloc, "local/noop", "2")
	setItem(a, "signal", "2")
	require.Equal(t, "ready\nsignal 2\n", a.Printed(alloc, "signal 2\n"))
	setItem(a, "script", "2")
	untilRendered(a, alloc, "local/seen", "12")
	untilRendered(a, alloc, "local/once", "1")
	untilRendered(a, alloc, "local/held", "1")
	require.Zero(t, a.Running("web").TaskStates["main"].Restarts)

	setItem(a, "script", "bad")
	untilTaskEvent(a, "exited with code 1")
	require.Equal(t, "failed", a.Settled("web")[0].ClientStatus)
}

func TestASourceIsReadOnlyFromTheTasksDirectories(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	setItem(a, "word", "from a variable")
	outside := rig.File(t, "outside", "private")
	// The source is missing until the test provides it, so the task's set-up fails and is tried again.
	a.Submit(rig.Job{ID: "web", Script: `cat /local/out; echo; echo again >/local/in; exit 1`,
		InGroup: "restart {\nattempts = 100000\ndelay = \"100ms\"\nrender_templates = true\n}",
		InTask:  "template {\nsource = \"local/in\"\ndestination = \"local/out\"\n}"})
	alloc := untilTaskEvent(a, `read its source "local/in"`)
	source := pathInTask(a, alloc, "local/in")
	require.NoError(t, os.Symlink(outside, source))
	untilTaskEvent(a, "escapes")
	require.NoFileExists(t, pathInTask(a, alloc, "local/out"))

	require.NoError(t, os.WriteFile(source+".new", []byte(itemOf("word")), 0o600))
	require.NoError(t, os.Chmod(source+".new", 0o666))
	require.NoError(t, os.Rename(source+".new", source))
	require.Equal(t, "from a variable\nagain\n", a.Printed(alloc, "again\n"))
}

func TestAnAgentsRestartIsNoChangeToATemplate(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	setItem(a, "word", "one")
	setItem(a, "probe", "1")
	alloc := a.Run(rig.Job{ID: "web", Script: "echo edited >/local/time; " + printsWord, InTask: liveTemplate("secrets/env", "WORD="+itemOf("word"), "env = true") +
		liveTemplate("local/time", `{{ timestamp "15:04:05.000000" }}`) + liveTemplate("local/probe", itemOf("probe"), `change_mode = "noop"`)})
	a.Printed(alloc, "started with one\n")
	a.Kill()
	a.Start()
	// The second change is written only after all that the first look found has been acted on.
	for _, value := range []string{"2", "3"} {
		setItem(a, "probe", value)
		untilRendered(a, alloc, "local/probe", value)
	}
	require.Zero(t, a.Running("web").TaskStates["main"].Restarts)
	untilRendered(a, alloc, "local/time", "edited\n")
	setItem(a, "word", "two")
	require.Equal(t, "started with one\nstarted with two\n", a.Printed(alloc, "started with two\n"))
}

func TestARemoteNodeFollowsVariablesThroughOutages(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Nodes: 1})
	node := c.Nodes[0]
	setItem(c.Agent, "word", "one")
	c.Submit(rig.Job{ID: "web", InGroup: "restart {\ndelay = \"10ms\"\n}", InTask: liveTemplate("local/env", "WORD="+itemOf("word"), "env = true"),
		Script: `echo $WORD >>/local/runs; until rm /local/quit 2>/dev/null; do sleep 0.1; done`})
	alloc := c.Running("web")
	ran := func(words ...string) { untilRendered(node.Agent, alloc, "local/runs", strings.Join(words, "\n")+"\n") }
	ran("one")

	node.Stop()
	setItem(c.Agent, "word", "two")
	c.StartAgents(node)
	ran("one", "two")

	c.Leader().Kill()
	rig.Eventually(t, "a new leader takes the write", func() bool { return c.Command("", "var", "put", "-force", "word", "v=three").Code == 0 })
	ran("one", "two", "three")

	leader := c.Leader()
	leader.Kill()
	require.NoError(t, os.WriteFile(pathInTask(node.Agent, alloc, "local/quit"), nil, 0o644))
	ran("one", "two", "three", "three")
	c.StartAgents(leader)
}

func TestTemplatesFollowTheCatalogue(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	text := `{{ range nomadServices }}{{ .Name }}{{ .Tags }} {{ end }}{{ len (nomadService "db") }} {{ len (nomadService "b.db") }} ` +
		`{{ range nomadService 1 (env "NOMAD_ALLOC_ID") "a.db" }}{{ gt .Port 0 }}{{ end }} {{ len (service "db") }} {{ len (services) }}`
	alloc := a.Run(rig.Job{ID: "web", InTask: liveTemplate("local/db", text, `change_mode = "noop"`)})
	untilRendered(a, alloc, "local/db", "0 0  0 0")
	a.Run(rig.Job{ID: "db", Count: 2, InGroup: "network {\nport \"db\" {}\n}\nservice {\nname = \"db\"\nport = \"db\"\nprovider = \"nomad\"\ntags = [\"a\"]\n}"})
	untilRendered(a, alloc, "local/db", "db[a] 2 0 true 2 1")
	a.Berth("job", "stop", "db")
	untilRendered(a, alloc, "local/db", "0 0  0 0")

	keyed := rig.Job{ID: "keyed", InTask: liveTemplate("local/key", `{{ key "a" }}`)}
	require.Contains(t, a.Pipe(keyed.String(), "job", "run", "-detach", "-"), "no node's agent has a consul block")
	_, why := a.Waiting("keyed", problem.TemplateData)
	require.Contains(t, why.Message, `Consul's key "a": the node has no Consul`)
}

func TestTemplatesFollowConsul(t *testing.T) {
	if !enter(t, "consul") {
		return
	}
	daemon := exec.Command("consul", "agent", "-dev", "-bind", "127.0.0.1", "-node", "consul", "-hcl", "disable_update_check = true\nconnect { enabled = false }")
	daemon.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1")
	require.NoError(t, daemon.Start())
	t.Cleanup(func() { _ = daemon.Process.Kill(); _ = daemon.Wait() })
	client, err := consul.NewClient(&consul.Config{Address: "127.0.0.1:8500"})
	require.NoError(t, err)
	put := func(key, value string) {
		rig.Eventually(t, "Consul takes the key", func() bool {
			_, err := client.KV().Put(&consul.KVPair{Key: key, Value: []byte(value)}, nil)
			return err == nil
		})
	}
	put("app/deep/b", "2")
	a := rig.New(t, "-config", rig.File(t, "agent.hcl", rig.Permissive+`consul { address = "127.0.0.1:8500" }`)).Start()
	a.Submit(rig.Job{ID: "web", Script: printsWord, InTask: liveTemplate("local/env", `WORD={{ key "app/word" }}`, "env = true") +
		liveTemplate("local/keys", `{{ keyOrDefault "none" "-" }} {{ keyExists "app/word" }} {{ range ls "app" }}{{ .Key }}{{ end }} `+
			`{{ range tree "app" }}{{ .Key }},{{ end }}`, `change_mode = "noop"`) +
		liveTemplate("local/db", `{{ range service "db" }}{{ .Address }}:{{ .Port }}{{ end }} {{ range services }}{{ .Name }},{{ end }}`, `change_mode = "noop"`)})
	alloc, why := a.Waiting("web", problem.TemplateData)
	require.Contains(t, why.Message, `Consul's key "app/word": it does not exist`)
	put("app/word", "hunter1")
	a.Printed(alloc, "started with hunter1\n")
	untilRendered(a, alloc, "local/keys", "- true word deep/b,word,")
	put("app/word", "hunter2")
	a.Printed(alloc, "started with hunter2\n")
	require.NoError(t, client.Agent().ServiceRegister(&consul.AgentServiceRegistration{Name: "db", Address: "127.0.0.2", Port: 5432}))
	untilRendered(a, alloc, "local/db", "127.0.0.2:5432 consul,db,")
	require.NotContains(t, a.Log(), "hunter")
}
