package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
	"github.com/berth-project/berth/test/vm"
)

const usualPlugin = "strict"

// Plugin is the strict plugin's back end, and the way to run it.
type Plugin struct {
	*strict.Backend
	// ID is "strict" unless it is changed before the job is made.
	ID  string
	Dir string
	// Fencing goes into the csi_plugin block, unless it is empty.
	Fencing model.Fencing
	agent   *Agent
	hosts   []*Agent // where it may mount
}

// NewPlugin returns a back end that no task serves yet.
func (a *Agent) NewPlugin(settings strict.Settings) *Plugin {
	a.T.Helper()
	p := &Plugin{ID: usualPlugin, Dir: sandbox.Dir(a.T), agent: a, hosts: []*Agent{a}}
	p.Backend = strict.Open(p.Dir)
	require.NoError(a.T, p.Configure(settings))
	a.T.Cleanup(func() { assert.NoError(a.T, p.ReleaseLoops()) })
	return p
}

// Plugin runs the strict plugin as a monolith under exec, and returns once it is healthy.
func (a *Agent) Plugin(settings strict.Settings) *Plugin {
	a.T.Helper()
	p := a.NewPlugin(settings)
	a.Run(p.Job(model.Exec, strict.Monolith))
	return p
}

// Job is the system job that runs the plugin in the role. Its ID is the role, after any unusual ID of the plugin.
func (p *Plugin) Job(driver model.DriverName, role strict.Role) Job {
	var fencing string
	if p.Fencing != "" {
		fencing = fmt.Sprintf("fencing = %q\n", p.Fencing)
	}
	job := Job{
		ID: strings.TrimPrefix(p.ID+"-"+string(role), usualPlugin+"-"), Type: "system", Driver: driver,
		Script:  fmt.Sprintf("exec %s -dir %s -role %s -node-id csi-${node.unique.name}", Binary("strict"), p.Dir, role),
		InGroup: "restart {\ndelay = \"10ms\"\n}",
		InTask:  fmt.Sprintf("csi_plugin {\nid = %q\ntype = %q\n%s}", p.ID, role, fencing),
	}
	binds := Bind(Binary("strict"), true) + Bind(p.Dir, false)
	switch driver {
	case model.Exec:
		job.InConfig = "privileged = true\n" + binds
	case model.Containerd:
		job.InConfig = fmt.Sprintf("privileged = true\nmounts = [%s, %s]", ociBind(Binary("strict")), ociBind(p.Dir))
	case model.Docker:
		job.InConfig = DockerPrivilege() + binds
	case model.RawExec:
	}
	return job
}

// DockerPrivilege is the config that lets a task of Docker's mount. Docker's privileged
// mode needs every capability, which a host that is itself confined may lack.
func DockerPrivilege() string {
	if vm.Inside() {
		return "privileged = true\n"
	}
	return "cap_add = [\"sys_admin\"]\n"
}

func ociBind(path string) string {
	return fmt.Sprintf(`{ type = "bind", source = %q, target = %[1]q, options = ["rbind", "rw"] }`, path)
}

// Bind is a mount block that gives a task a host path at the same place.
func Bind(path string, readOnly bool) string {
	return fmt.Sprintf("mount {\ntype = \"bind\"\nsource = %q\ntarget = %[1]q\nreadonly = %t\n}\n", path, readOnly)
}

// Fault puts the fault in force.
func (p *Plugin) Fault(fault strict.Fault) *strict.Injection {
	p.agent.T.Helper()
	injection, err := p.Inject(fault)
	require.NoError(p.agent.T, err)
	return injection
}

// Reached returns the first call that met the fault.
func (p *Plugin) Reached(injection *strict.Injection) strict.Call {
	p.agent.T.Helper()
	call, err := injection.Reached(Context(p.agent.T))
	require.NoError(p.agent.T, err)
	return call
}

// Made lists the calls of those kinds so far, or all calls about a volume or snapshot that do more than look.
func (p *Plugin) Made(only ...strict.RPC) []strict.Call {
	p.agent.T.Helper()
	if len(only) == 0 {
		only = []strict.RPC{strict.Create, strict.Validate, strict.Attach, strict.Stage, strict.Publish,
			strict.Unpublish, strict.Unstage, strict.Detach, strict.Delete, strict.Expand, strict.NodeExpand, strict.Modify,
			strict.CreateSnapshot, strict.DeleteSnapshot, strict.CreateGroupSnapshot, strict.DeleteGroupSnapshot}
	}
	calls, err := p.Calls(only...)
	require.NoError(p.agent.T, err)
	return calls
}

// Sequence lists the kinds of all calls about a volume so far.
func (p *Plugin) Sequence() []strict.RPC {
	var all []strict.RPC
	for _, call := range p.Made() {
		all = append(all, call.RPC)
	}
	return all
}

// Clean requires that the plugin has flagged no breach, and that neither it nor any
// agent has anything left of any use of a volume.
func (p *Plugin) Clean() {
	p.agent.T.Helper()
	require.NoError(p.agent.T, p.Verify())
	for _, host := range p.hosts {
		host.NothingMounted()
	}
}

// Mounts lists the mounts that plugins have made for the agent.
func (a *Agent) Mounts() []*mountinfo.Info {
	a.T.Helper()
	root := filepath.Join(a.DataDir, "client", "csi")
	table, err := os.Open(fmt.Sprintf("/proc/%d/mountinfo", a.host))
	require.NoError(a.T, err)
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, func(m *mountinfo.Info) (skip, stop bool) {
		skip, _ = mountinfo.PrefixFilter(root)(m)
		return skip || m.Mountpoint == root, false
	})
	require.NoError(a.T, err)
	return mounts
}

// NothingMounted requires that no volume is mounted, and no directory is left for one.
func (a *Agent) NothingMounted() {
	a.T.Helper()
	require.Empty(a.T, a.Mounts())
	plugins := filepath.Join(a.DataDir, "client", "csi")
	entries, err := os.ReadDir(plugins)
	require.NoError(a.T, err)
	for _, plugin := range entries {
		for _, kind := range []string{"stage", "publish"} {
			left, err := os.ReadDir(filepath.Join(plugins, plugin.Name(), kind))
			require.True(a.T, err == nil || os.IsNotExist(err), "%v", err)
			require.Empty(a.T, left)
		}
	}
}
