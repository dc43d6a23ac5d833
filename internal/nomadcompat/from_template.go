package nomadcompat

import (
	"cmp"
	"io/fs"
	"math"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat/templating"
)

// isolatedDirs resolves the references to a task's directories as an isolated task would.
var isolatedDirs = strings.NewReplacer("${NOMAD_TASK_DIR}", "/local", "${NOMAD_SECRETS_DIR}", "/secrets", "${NOMAD_ALLOC_DIR}", "/alloc")

func toTemplates(taskAt field, written []*api.Template) []model.Template {
	var templates []model.Template
	taken := map[templating.Place]bool{}
	for i, template := range written {
		at := taskAt.child("template").index(i)
		templates = append(templates, toTemplate(at, template))

		at = at.child("destination")
		destination := at.argument(*template.DestPath)
		place, ok := templating.Locate(isolatedDirs.Replace(destination))
		switch {
		case destination == "":
			at.refuse(`destination is required; it is the file to write, like "local/app.conf"`)
		case !ok:
			at.refuse("destination %q must name a file in the task's directories; begin it with local/, secrets/ or alloc/", destination)
		case taken[place]:
			at.refuse("another template already has the destination %q; choose another", destination)
		}
		taken[place] = true
	}
	return templates
}

// toTemplate accepts the settings that say what follows a change, and keeps none of
// them: all that a template can read is fixed before its task starts.
func toTemplate(at field, written *api.Template) model.Template {
	template := model.Template{
		Text:              *written.EmbeddedTmpl,
		Destination:       *written.DestPath,
		Env:               *written.Envvars,
		Mode:              toPermissions(at.child("perms"), cmp.Or(*written.Perms, "0644")),
		UID:               toOwner(at.child("uid"), written.Uid),
		GID:               toOwner(at.child("gid"), written.Gid),
		LeftDelimiter:     unlessDefault(*written.LeftDelim, "{{"),
		RightDelimiter:    unlessDefault(*written.RightDelim, "}}"),
		ErrorOnMissingKey: *written.ErrMissingKey,
	}
	oneOf(at.child("change_mode"), cmp.Or(*written.ChangeMode, "restart"), "noop", "restart", "script", "signal")
	toSignal(at.child("change_signal"), *written.ChangeSignal)
	at.child("splay").duration(*written.Splay)
	switch {
	case *written.SourcePath != "":
		at.child("source").refuse(`source is not supported yet; put the text in the job, with data = file("PATH")`)
	case template.Text == "":
		at.child("data").refuse("data is required; it is the template's text")
	}
	for _, err := range templating.Check(template) {
		at.child("data").refuse("in the template's data, %v", err)
	}
	return template
}

// toPermissions refuses the set-ID bits, which with uid = 0 would make any task root.
func toPermissions(at field, text string) uint32 {
	mode, err := strconv.ParseUint(text, 8, 32)
	if err != nil || mode > uint64(fs.ModePerm) {
		at.refuse(`perms %q must be an octal mode of at most "777", like "644"`, text)
	}
	return uint32(mode)
}

// toOwner takes -1 for unset, as older clients send it.
func toOwner(at field, id *int) *int {
	if id == nil || *id == -1 {
		return nil
	}
	return new(at.between(*id, 0, math.MaxInt32))
}

func unlessDefault(value, usual string) string {
	if value == usual {
		return ""
	}
	return value
}
