package nomadcompat

import (
	"cmp"
	"io/fs"
	"math"
	"strconv"
	"strings"
	"time"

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

func toTemplate(at field, written *api.Template) model.Template {
	template := model.Template{
		Text:              *written.EmbeddedTmpl,
		Source:            at.child("source").argument(*written.SourcePath),
		Change:            toChange(at, written),
		Destination:       *written.DestPath,
		Env:               *written.Envvars,
		Mode:              toPermissions(at.child("perms"), cmp.Or(*written.Perms, "0644")),
		UID:               toOwner(at.child("uid"), written.Uid),
		GID:               toOwner(at.child("gid"), written.Gid),
		LeftDelimiter:     unlessDefault(*written.LeftDelim, "{{"),
		RightDelimiter:    unlessDefault(*written.RightDelim, "}}"),
		ErrorOnMissingKey: *written.ErrMissingKey,
	}
	switch _, inside := templating.Locate(isolatedDirs.Replace(template.Source)); {
	case template.Source == "" && template.Text == "":
		at.child("data").refuse("data is required; it is the template's text, unless source names a file that holds it")
	case template.Source == "":
	case template.Text != "":
		at.child("source").refuse("a template has either source or data; remove one")
	case !inside:
		at.child("source").refuse(`source %q must name a file in the task's directories; fetch it with an artifact, or use data = file("PATH")`, template.Source)
	}
	for _, err := range templating.Check(template) {
		at.child("data").refuse("in the template's data, %v", err)
	}
	return template
}

func toChange(at field, written *api.Template) model.TemplateChange {
	change := model.TemplateChange{
		Mode: oneOf(at.child("change_mode"), cmp.Or(model.ChangeMode(*written.ChangeMode), model.ChangeRestart),
			model.ChangeNoop, model.ChangeRestart, model.ChangeScript, model.ChangeSignal),
		Splay: at.child("splay").duration(*written.Splay),
		Once:  orZero(written.Once),
	}
	signal := toSignal(at.child("change_signal"), *written.ChangeSignal)
	switch {
	case change.Mode == model.ChangeSignal && *written.ChangeSignal == "":
		at.child("change_signal").refuse(`change_mode = "signal" needs a change_signal, like "SIGHUP"`)
	case change.Mode == model.ChangeSignal && *written.Envvars:
		at.child("change_mode").refuse(`a signal cannot change a task's environment; with env = true, use change_mode = "restart"`)
	case change.Mode == model.ChangeSignal:
		change.Signal = signal
	case signal != "":
		at.child("change_signal").warn(`change_signal has no effect without change_mode = "signal"`)
	}
	if change.Mode == model.ChangeScript {
		change.Script = toChangeScript(at.child("change_script"), orZero(written.ChangeScript))
	} else if written.ChangeScript != nil {
		at.child("change_script").warn(`change_script has no effect without change_mode = "script"`)
	}
	if wait := written.Wait; wait != nil {
		at := at.child("wait")
		change.Quiet = at.child("min").duration(orZero(wait.Min))
		change.Patience = cmp.Or(at.child("max").duration(orZero(wait.Max)), 4*change.Quiet)
		if change.Patience < change.Quiet {
			at.child("max").refuse("max (%v) must not be less than min (%v)", change.Patience, change.Quiet)
		}
	}
	return change
}

func toChangeScript(at field, written api.ChangeScript) *model.TemplateScript {
	if orZero(written.Command) == "" {
		at.refuse(`change_mode = "script" needs a change_script block with a command`)
	}
	return &model.TemplateScript{
		Args:          append([]string{at.child("command").argument(orZero(written.Command))}, written.Args...),
		Timeout:       cmp.Or(at.child("timeout").duration(orZero(written.Timeout)), 5*time.Second),
		FailOnError:   orZero(written.FailOnError),
		OnFirstRender: orZero(written.RunOnFirstRender),
	}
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
