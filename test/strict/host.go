package strict

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// hostCommand is the first argument of a process that stands in for the host's programs.
const hostCommand = "on-host"

// hostAction is what such a process does once it has changed its root.
type hostAction string

// The actions, each with its operands.
const (
	hostProbe        hostAction = "lsmod"
	hostCtl          hostAction = "beegfs-ctl" // CONFIGURATION
	hostMount        hostAction = "mount"      // CONFIGURATION SOURCE TARGET
	hostBind         hostAction = "bind"       // SOURCE TARGET
	hostBindReadOnly hostAction = "bind-ro"    // SOURCE TARGET
	hostUnmount      hostAction = "umount"     // TARGET
)

// onHost runs a program chrooted in the host's root, where each path means what it does to the host.
func (p *plugin) onHost(action hostAction, operands ...string) error {
	if err := runTool(self, append([]string{hostCommand, p.beegfs.Host, string(action)}, operands...)...); err != nil {
		return fmt.Errorf("run %s on the host: %w", action, err)
	}
	return nil
}

// hostProgram is the other side of onHost.
func hostProgram(args []string) error {
	if len(args) < 2 {
		return errors.New("a root and an action are required")
	}
	root, action, operands := args[0], hostAction(args[1]), args[2:]
	if err := errors.Join(unix.Chroot(root), os.Chdir("/")); err != nil {
		return fmt.Errorf("change the root to %s: %w", root, err)
	}
	switch n := len(operands); {
	case action == hostProbe && n == 0:
		return nil
	case action == hostCtl && n == 1:
		return loadMapFile(operands[0])
	case action == hostMount && n == 3:
		if err := loadMapFile(operands[0]); err != nil {
			return err
		}
		return bindOnce(operands[1], operands[2], false)
	case (action == hostBind || action == hostBindReadOnly) && n == 2:
		return bindOnce(operands[0], operands[1], action == hostBindReadOnly)
	case action == hostUnmount && n == 1:
		return unmount(operands[0])
	default:
		return fmt.Errorf("there is no action %s with %d operands", action, n)
	}
}

func loadMapFile(path string) error {
	if _, err := os.ReadFile(path); err != nil {
		return fmt.Errorf("Failed to load map file: %w", err) //nolint:staticcheck // The real program's words.
	}
	return nil
}

// bindOnce looks for itself, since without propagation the plugin cannot see what was mounted here.
func bindOnce(source, target string, readOnly bool) error {
	if isMountPoint(target) {
		return nil
	}
	return bind(source, target, readOnly)
}
