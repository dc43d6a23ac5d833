package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/problem"
)

// remedy adds to a problem the command that ends it, where there is one, and those that tell more.
func (q *inquiry) remedy(at scene, why problem.Problem) Cause {
	c, v := Cause{Problem: q.dated(at, why)}, q.volume(at, why)
	switch why.Code {
	case problem.NodeDown, problem.Unfenced:
		if n := q.nodeNamed(why.Node); n != nil {
			q.nodeRemedy(&c, n.ID)
		}
	case problem.FilesystemChanged:
		c.Command, c.If = command(at.namespace, "volume accept", why.Volume), "the new filesystem is the one you want"
	case problem.VolumeInUse:
		if job := q.rival(at, v); job != "" {
			c.Command, c.If = command(at.namespace, "job stop", job), "that job should give the volume up"
		}
	case problem.Unavailable:
		c.WayOut = cmp.Or(c.WayOut, "Check that agent and its network; Berth keeps trying.")
		c.Look = []string{command("", "node status"), command("", "server members")}
	case problem.PluginNeeded:
		c.Look = []string{command("", "plugin status")}
	case problem.PluginRefused, problem.PluginNotFound, problem.PluginPrecondition, problem.PluginFailed, problem.PluginUnanswered,
		problem.PhantomMount, problem.StillMounted, problem.StepRunning, problem.VolumeUnconfirmed, problem.VolumeUnhealthy:
		if v != nil {
			q.callRemedy(&c, at, v)
		}
	default:
	}
	return c
}

// nodeRemedy is for a problem that comes of an absent node.
func (q *inquiry) nodeRemedy(c *Cause, id model.NodeID) {
	switch absence := q.Absence(id); {
	case !absence.Down:
	case !absence.Fenced:
		c.Command, c.If = command("", "node fence", q.nodeWord(id)), "the machine is off, and only then"
	case c.Code == problem.NodeDown && !absence.Purge:
		c.WayOut = "It has been fenced. Bring it back, or have it forgotten."
		c.Command, c.If = command("", "node purge", q.nodeWord(id)), "it will not return"
	}
}

// nodeWord names the node to a command, which refuses a name that several have.
func (q *inquiry) nodeWord(id model.NodeID) string {
	name := q.NodeName(id)
	for n := range q.Nodes() {
		if n.Name == name && n.ID != id {
			return string(id)
		}
	}
	return name
}

// abandonable returns the volume's attachment on the node of that name, if `volume detach` would drop it.
func (q *inquiry) abandonable(v *model.Volume, node string) *model.Attachment {
	for at := range q.HandleAttachments(v.Handle()) {
		if q.NodeName(at.Node) == node && !at.Abandon && attach.Abandon(model.NewDraft(q.State), v, at.Node) == nil {
			return at
		}
	}
	return nil
}

// callRemedy is for a problem that came of a call to the volume's plugin.
func (q *inquiry) callRemedy(c *Cause, at scene, v *model.Volume) {
	step := model.Step(c.Step)
	refused := c.Code == problem.PluginRefused || c.Code == problem.PluginNotFound
	if v.Exists() {
		c.Look = []string{command(v.Key.Namespace, "volume trace", v.Key.ID)}
	}
	for instance := range q.answering(v.Spec.Plugin, step, c.Node) {
		c.Look = append(c.Look, q.pluginLogs(instance)...)
		if a := q.pluginAlloc(instance); a != nil && c.Code != problem.StepRunning {
			for _, notice := range q.isolation(a, instance) {
				c.WayOut = notice + ". " + c.WayOut
			}
		}
		break
	}
	switch {
	case refused && step.Undoes():
		if stuck := q.abandonable(v, c.Node); stuck != nil {
			c.Command, c.If = command(v.Key.Namespace, "volume detach", v.Key.ID, q.nodeWord(stuck.Node)), "the back end no longer has it in use there"
		}
	case c.Code == problem.PluginRefused && at.claim != nil && !at.claim.Capability.Equal(v.Spec.Capability(at.claim.Capability.Use, model.MountOptions{})):
		c.WayOut = "The job's mount_options differ from those of the volume's spec, and some plugins accept only what a volume was created with. " +
			"Take them out of the job, or create the volume with them. " + c.WayOut
	}
}

// rival is the job of the scene's namespace that has the volume and is not letting go, or "".
func (q *inquiry) rival(at scene, v *model.Volume) string {
	if v == nil || v.Storage == nil || at.job == "" {
		return ""
	}
	var jobs []string
	for a := range q.Claims(v.Handle()) {
		if !q.Live(a) {
			continue
		}
		if a.Job.Namespace != at.namespace || a.Job.ID == at.job {
			return ""
		}
		jobs = append(jobs, a.Job.ID)
	}
	if jobs = slices.Compact(jobs); len(jobs) != 1 {
		return ""
	}
	return jobs[0]
}

// command spells a command of Berth's so that it can be pasted, whatever the arguments hold.
func command(namespace, words string, args ...string) string {
	parts := []string{"berth", words}
	if cmp.Or(namespace, model.DefaultNamespace) != model.DefaultNamespace {
		parts = append(parts, "-namespace", problem.ShellWord(namespace))
	}
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }) {
		parts = append(parts, "--")
	}
	for _, arg := range args {
		parts = append(parts, problem.ShellWord(arg))
	}
	return strings.Join(parts, " ")
}
