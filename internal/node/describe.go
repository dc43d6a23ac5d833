package node

import (
	"cmp"
	"path"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/layout"
)

// describe resolves the task for its driver.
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
		Config:    t.spec.Config.Expanded(expand),
		Env:       env,
		Resources: t.spec.Resources,
		Network:   t.alloc.network(),
		Progress:  func(message string) { t.update(nil, event(model.EventDriver, "%s", message)) },
	}
	if t.driver.Isolated() {
		t.addOwnMounts(task)
		t.addResolver(task)
		t.addVolumes(task, expand)
	}
	return task
}

func (t *taskRunner) addOwnMounts(task *driver.Task) {
	root, id := t.node.config.Dir, t.alloc.alloc.ID
	task.Mounts = []driver.Mount{
		{Source: root.Shared(id), Target: "/alloc"},
		// Root writes the logs, so no task may plant a link among them.
		{Source: root.Logs(id), Target: "/alloc/logs", ReadOnly: true},
		{Source: layout.Join(task.Dir, "local"), Target: "/local"},
		{Source: layout.Join(task.Dir, "secrets"), Target: "/secrets"},
	}
	if t.spec.Config.Container == nil {
		task.Mounts = append(task.Mounts, driver.Mount{Source: layout.Join(task.Dir, "tmp"), Target: "/tmp"})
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
	for i, m := range t.spec.Mounts {
		source, readOnly := t.alloc.source(m.Volume)
		if m.SubPath != "" {
			source = t.subPath(i)
		}
		target := model.TaskPath(path.Join("/", expand(m.Destination)))
		readOnly = readOnly || m.ReadOnly
		if claim := t.alloc.alloc.Claim(m.Volume); claim != nil && claim.Capability.Attachment == model.BlockDevice {
			task.Devices = append(task.Devices, driver.Device{Source: source, Target: target, ReadOnly: readOnly})
		} else {
			task.Mounts = append(task.Mounts, driver.Mount{
				Source: source, Target: target, ReadOnly: readOnly, Propagation: cmp.Or(m.Propagation, model.Private),
			})
		}
	}
}
