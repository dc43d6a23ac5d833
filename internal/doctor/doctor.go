// Package doctor examines a machine for what would keep an agent from working. It only
// reads: it mounts nothing, makes no file, and takes no lock.
package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/berth-project/berth/internal/daemon"
)

// Verdict is how much a finding matters.
type Verdict string

// The verdicts.
const (
	OK Verdict = "ok"
	// Warning limits what the agent can do, or may become a failure.
	Warning Verdict = "warning"
	// Failed keeps the agent from starting, or from doing any work.
	Failed Verdict = "failed"
	// Unchecked could not be found out.
	Unchecked Verdict = "unchecked"
)

// Finding is one fact about the machine. Every one that is not [OK] has a remedy.
type Finding struct {
	Check   string
	Verdict Verdict
	Message string
	Remedy  string `json:",omitempty"`
}

const asRoot = "Run `berth doctor` as root."

type exam struct {
	daemon.Config
	root bool
	// dataDir has no symbolic link, and existing is the part of it that is there already.
	dataDir, existing string
	check             string
	findings          []Finding
}

// Examine judges the machine for an agent with that configuration, whose DataDir must be set.
func Examine(ctx context.Context, config daemon.Config) []Finding {
	e := &exam{Config: config, root: os.Geteuid() == 0}
	e.existing, e.dataDir = resolve(config.DataDir)
	for _, part := range []struct {
		check   string
		forNode bool
		run     func()
	}{
		{"privilege", true, e.privilege}, {"kernel", true, e.kernel}, {"cgroups", true, e.cgroups}, {"propagation", true, e.propagation},
		{"engines", true, func() { e.engines(ctx) }}, {"network", true, e.network}, {"mkfs", true, e.mkfs},
		{"clock", false, e.clock}, {"disk", false, e.disk}, {"mounts", true, e.mounts},
	} {
		if e.check = part.check; config.Client.Enabled || !part.forNode {
			part.run()
		}
	}
	return e.findings
}

// resolve follows the links in as much of the path as can be reached.
func resolve(path string) (existing, whole string) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved, resolved
	} else if path == filepath.Dir(path) {
		return path, path
	}
	existing, parent := resolve(filepath.Dir(path))
	return existing, filepath.Join(parent, filepath.Base(path))
}

func (e *exam) ok(format string, args ...any) { e.note(OK, "", format, args...) }

func (e *exam) note(verdict Verdict, remedy, format string, args ...any) {
	e.findings = append(e.findings, Finding{Check: e.check, Verdict: verdict, Message: fmt.Sprintf(format, args...), Remedy: remedy})
}
