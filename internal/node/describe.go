package node

import (
	"cmp"
	"path"
	"slices"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/layout"
)

// describe resolves the task for its driver. The result depends only on what the
// journal holds, so every agent arrives at the same.
func (t *taskRunner) describe() *driver.Task {
	root, id := t.node.config.Dir, t.alloc.alloc.ID
	env := t.environment()
	expand := func(text string) string { return t.expand(text, env) }
	task := &driver.Task{
		ID:        string(id) + "-" + model.Digest(t.spec.Name)[:8],
		Name:      t.spec.Name,
		Dir:       root.Task(id, t.spec.Name),
		StateDir:  root.Driver(id, t.spec.Name),
		LogDir:    root.Logs(id),
		Logs:      t.spec.Logs,
		User:      expand(t.spec.User),
		Config:    expandConfig(t.spec.Config, expand),
		Env:       env,
		Resources: t.spec.Resources,
	}
	if t.driver.Isolated() {
		t.addOwnMounts(task)
		t.addVolumes(task, expand)
	}
	return task
}

func expandConfig(config model.TaskConfig, expand func(string) string) model.TaskConfig {
	config.Command, config.WorkDir = expand(config.Command), expand(config.WorkDir)
	config.Args, config.Mounts = slices.Clone(config.Args), slices.Clone(config.Mounts)
	for i, arg := range config.Args {
		config.Args[i] = expand(arg)
	}
	for i, m := range config.Mounts {
		config.Mounts[i].Source, config.Mounts[i].Target = expand(m.Source), expand(m.Target)
	}
	return config
}

func (t *taskRunner) addOwnMounts(task *driver.Task) {
	root, id := t.node.config.Dir, t.alloc.alloc.ID
	task.Mounts = []driver.Mount{
		{Source: root.Shared(id), Target: "/alloc"},
		// Root writes the logs, so no task may plant a link among them.
		{Source: root.Logs(id), Target: "/alloc/logs", ReadOnly: true},
		{Source: layout.Join(task.Dir, "local"), Target: "/local"},
		{Source: layout.Join(task.Dir, "secrets"), Target: "/secrets"},
		{Source: layout.Join(task.Dir, "tmp"), Target: "/tmp"},
	}
	if plugin := t.spec.Plugin; plugin != nil {
		shared := root.Plugin(plugin.ID)
		task.HostDev = true
		task.Mounts = append(task.Mounts,
			driver.Mount{Source: root.SocketDir(id, t.spec.Name), Target: plugin.MountDir},
			driver.Mount{Source: shared, Target: model.TaskPath(shared), Propagation: model.Bidirectional},
		)
	}
}

func (t *taskRunner) addVolumes(task *driver.Task, expand func(string) string) {
	a := t.alloc.alloc
	for _, m := range t.spec.Mounts {
		claim := a.Claim(m.Volume)
		source := t.node.config.Dir.Target(claim.Handle, a.ID)
		target := model.TaskPath(path.Join("/", expand(m.Destination)))
		readOnly := m.ReadOnly || claim.ReadOnly
		if claim.Capability.Attachment == model.BlockDevice {
			task.Devices = append(task.Devices, driver.Device{Source: source, Target: target, ReadOnly: readOnly})
		} else {
			task.Mounts = append(task.Mounts, driver.Mount{
				Source: source, Target: target, ReadOnly: readOnly, Propagation: cmp.Or(m.Propagation, model.Private),
			})
		}
	}
}
