package daemon

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-project/berth/internal/durable"
	"github.com/berth-project/berth/internal/node"
	"github.com/berth-project/berth/internal/problem"
)

// The servers refuse a copy of a node's directory. On the original's machine that comes
// too late: the copy names the original's cgroups, and a node that takes up its tasks
// would find their supervisors gone and kill them. So the directory notes where it was
// last used, and in which boot.

func (d *dataDir) placeFile() string { return filepath.Join(d.path, "client", "place") }

// refuseCopy objects if the directory has tasks that were started elsewhere in this boot.
func (d *dataDir) refuseCopy() error {
	boot, err := node.BootID()
	if err != nil {
		return err
	}
	// Where either cannot be read, the servers judge.
	note, _ := os.ReadFile(d.placeFile())
	tasks, _ := os.ReadDir(filepath.Join(d.path, "client", "run"))
	if path, sameBoot := strings.CutPrefix(string(note), boot+" "); sameBoot && path != d.path && len(tasks) > 0 {
		return problem.New(problem.NodeCloned, "the data directory is a copy: its tasks were started on this machine from %s, and may still run", path).
			Fix("Give this agent an empty data directory. To move a node's directory, drain the node first.")
	}
	return nil
}

func (d *dataDir) notePlace() error {
	boot, err := node.BootID()
	if err != nil {
		return err
	}
	return durable.WriteFile(d.placeFile(), []byte(boot+" "+d.path))
}
