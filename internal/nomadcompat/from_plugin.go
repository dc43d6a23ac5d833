package nomadcompat

import (
	"path"
	"regexp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

const (
	// maxSocketBytes is the longest path of a Unix socket (C2).
	maxSocketBytes = 107
	socketName     = "csi.sock"
)

// pluginIDPattern keeps an ID safe as the name of a directory.
var pluginIDPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func toPluginID(at field, id string) model.PluginID {
	switch {
	case id == "":
		at.refuse("%s is required; it is the name by which volumes find their plugin", at.name)
	case !pluginIDPattern.MatchString(id):
		at.refuse(`plugin ID %q must start with a letter or digit, and hold at most 63 letters, digits, ".", "_" and "-"`, id)
	}
	return model.PluginID(id)
}

func toPluginTask(at field, plugin *api.TaskCSIPluginConfig) *model.PluginTask {
	if plugin == nil {
		return nil
	}
	dir := path.Clean(plugin.MountDir)
	switch at, socket := at.child("mount_dir"), path.Join(dir, socketName); {
	case isReference(at.argument(dir)):
		at.refuse("mount_dir must be a fixed path; references are not resolved in it")
	case !path.IsAbs(dir) || dir == "/":
		at.refuse(`mount_dir %q must be an absolute path below the root, like "/csi"`, plugin.MountDir)
	case len(socket) > maxSocketBytes:
		at.refuse("mount_dir is too long: its socket's path would have %d bytes, and Linux allows %d", len(socket), maxSocketBytes)
	}
	return &model.PluginTask{
		ID:            toPluginID(at.child("id"), plugin.ID),
		Type:          oneOf(at.child("type"), model.PluginType(plugin.Type), model.NodePlugin, model.ControllerPlugin, model.MonolithPlugin),
		MountDir:      model.TaskPath(dir),
		HealthTimeout: at.child("health_timeout").duration(plugin.HealthTimeout),
	}
}

// noticeStageDirs must see the job before its defaults are filled in. A client that
// fills in the default directory fills in the health timeout too, so the default
// without a timeout was written by the user.
func noticeStageDirs(at field, job *api.Job) {
	var defaults api.TaskCSIPluginConfig
	defaults.Canonicalize()
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			plugin := orZero(task.CSIPluginConfig)
			if dir := plugin.StagePublishBaseDir; dir == "" || dir == defaults.StagePublishBaseDir && plugin.HealthTimeout != 0 {
				continue
			}
			at.child("group").key(orZero(group.Name)).child("task").key(task.Name).child("csi_plugin").child("stage_publish_base_dir").
				warn("stage_publish_base_dir is not needed: volumes have the same paths in the plugin as on the host")
		}
	}
}

// noticePluginIsolation warns of what keeps a plugin's mounts from being made, or seen (C3, G4).
func noticePluginIsolation(at field, task *model.Task, mounts []configMount) {
	if task.Plugin == nil || task.Driver == "" || task.Driver == model.RawExec {
		return
	}
	config := task.Config
	mayMount := config.Privileged || slices.Contains(config.CapAdd, "CAP_SYS_ADMIN") || slices.Contains(config.CapAdd, "ALL")
	if task.Plugin.Type.Serves(model.NodePlugin) && !mayMount {
		at.child("csi_plugin").warn("a %s plugin usually cannot mount anything unless it is privileged; add privileged = true to its config", task.Plugin.Type)
	}
	for _, mount := range mounts {
		if mount.UnsharedRoot() {
			mount.at.warn("the host will not see what the plugin mounts beneath %s; %s", mount.Target, mount.howToShare)
		}
	}
}

// checkPluginRoles refuses two tasks that would serve one plugin in one role on one node.
func checkPluginRoles(at field, tasks []model.Task) {
	for _, role := range []model.PluginType{model.NodePlugin, model.ControllerPlugin} {
		servers := map[model.PluginID]string{}
		for _, task := range tasks {
			if task.Plugin == nil || !task.Plugin.Type.Serves(role) {
				continue
			}
			if first, taken := servers[task.Plugin.ID]; taken {
				at.child("task").key(task.Name).child("csi_plugin").
					refuse("task %q already serves plugin %q in the same role; give this one another id or type", first, task.Plugin.ID)
			}
			servers[task.Plugin.ID] = task.Name
		}
	}
}
