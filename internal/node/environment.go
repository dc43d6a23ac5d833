package node

import (
	"cmp"
	"maps"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/layout"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var (
	reference = regexp.MustCompile(`\$\{[^${}]+\}`)
	notInName = regexp.MustCompile(`[^A-Za-z0-9_]`)
)

// environment is the task's variables. Of the agent's own, which may hold
// credentials, a task gets only PATH, and only if it shares the agent's files.
func (t *taskRunner) environment() map[string]string {
	if rendered := t.lastRendered(); rendered != nil {
		return t.environmentWith(rendered.Variables)
	}
	return t.environmentWith(nil)
}

// environmentWith takes the variables that templates have set.
func (t *taskRunner) environmentWith(rendered map[string]string) map[string]string {
	a := t.alloc.alloc
	env := map[string]string{
		"NOMAD_ALLOC_ID":       string(a.ID),
		"NOMAD_SHORT_ALLOC_ID": a.ID.Short(),
		"NOMAD_ALLOC_NAME":     a.Name(),
		"NOMAD_ALLOC_INDEX":    strconv.Itoa(a.Index),
		"NOMAD_TASK_NAME":      t.spec.Name,
		"NOMAD_GROUP_NAME":     a.Group,
		"NOMAD_JOB_ID":         a.Job.ID,
		"NOMAD_JOB_NAME":       t.alloc.jobName,
		"NOMAD_NAMESPACE":      a.Job.Namespace,
		"NOMAD_DC":             t.node.self.Datacenter,
		"NOMAD_REGION":         "global",
		"NOMAD_CPU_LIMIT":      strconv.Itoa(t.spec.Resources.CPUMHz),
		"NOMAD_MEMORY_LIMIT":   strconv.Itoa(t.spec.Resources.MemoryMiB),
	}
	if most := t.spec.Resources.MemoryMaxMiB; most > 0 {
		env["NOMAD_MEMORY_MAX_LIMIT"] = strconv.Itoa(most)
	}
	if parent := model.ParentOf(a.Job.ID); parent != "" {
		env["NOMAD_JOB_PARENT_ID"] = parent
	}
	t.addPaths(env)
	t.addPorts(env)
	builtIn := maps.Clone(env)
	for key, value := range t.spec.Meta {
		name, value := "NOMAD_META_"+notInName.ReplaceAllString(key, "_"), t.expand(value, builtIn)
		env[name], env[strings.ToUpper(name)] = value, value
	}
	maps.Copy(env, rendered)
	builtIn = maps.Clone(env)
	for name, value := range t.spec.Env {
		env[t.expand(name, builtIn)] = t.expand(value, builtIn)
	}
	maps.Copy(env, rendered)
	return env
}

// addPaths adds the variables that name directories, as the task sees them.
func (t *taskRunner) addPaths(env map[string]string) {
	root, id := t.node.config.Dir, t.alloc.alloc.ID
	shared, own, search := model.HostPath("/alloc"), model.HostPath("/"), defaultPath
	if !t.driver.Isolated() {
		shared, own, search = root.Shared(id), root.Task(id, t.spec.Name), cmp.Or(os.Getenv("PATH"), defaultPath)
	}
	// An image brings its own search path and its own /tmp.
	if t.spec.Config.Container == nil {
		env["PATH"], env["TMPDIR"] = search, string(layout.Join(own, "tmp"))
	}
	env["NOMAD_ALLOC_DIR"] = string(shared)
	env["NOMAD_TASK_DIR"] = string(layout.Join(own, "local"))
	env["NOMAD_SECRETS_DIR"] = string(layout.Join(own, "secrets"))
	if plugin := t.spec.Plugin; plugin != nil {
		sockets := model.HostPath(plugin.MountDir)
		if !t.driver.Isolated() {
			sockets = cmp.Or(t.socketAlias(), root.SocketDir(id, t.spec.Name))
		}
		env["CSI_ENDPOINT"] = "unix://" + string(layout.Join(sockets, layout.SocketName))
		env["BERTH_PLUGIN_DIR"] = string(root.PluginData(plugin.ID))
	}
}

func (t *taskRunner) addPorts(env map[string]string) {
	for _, port := range t.alloc.alloc.Ports {
		ip := cmp.Or(port.Address, t.node.self.Address)
		host, to := strconv.Itoa(port.Host), strconv.Itoa(port.To)
		for name, value := range map[string]string{
			"PORT": to, "ALLOC_PORT": to, "HOST_PORT": host, "IP": ip, "HOST_IP": ip,
			"ADDR": net.JoinHostPort(ip, host), "HOST_ADDR": net.JoinHostPort(ip, host),
		} {
			env["NOMAD_"+name+"_"+notInName.ReplaceAllString(port.Label, "_")] = value
		}
	}
}

// expand resolves references to the node and the environment. Any other is left as
// it is, since it may be meant for a shell.
func (t *taskRunner) expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(ref string) string {
		name := ref[2 : len(ref)-1]
		if value, ok := t.node.self.Resolve(name); ok {
			return value
		}
		if value, ok := env[name]; ok {
			return value
		}
		if value, ok := env[notInName.ReplaceAllString(name, "_")]; ok && strings.HasPrefix(name, "NOMAD_") {
			return value
		}
		return ref
	})
}
