package strict

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

// mountVolume shows the volume's content at path.
func (b *Backend) mountVolume(v *Volume, options *csi.VolumeCapability_MountVolume, path string, readOnly bool) error {
	if !v.Filesystem {
		return bind(b.Files(v.ID), path, readOnly)
	}
	if v.FSType == "" {
		if err := b.format(v, cmp.Or(options.GetFsType(), "ext4")); err != nil {
			return err
		}
	}
	flags := strings.Join(append([]string{"loop"}, options.GetMountFlags()...), ",")
	if v.FSType == "xfs" && v.Source != "" {
		flags += ",nouuid"
	}
	if err := runTool("mount", "-n", "-t", v.FSType, "-o", flags, b.Image(v.ID), path); err != nil || !readOnly {
		return err
	}
	// Others may be writing, so the file system stays writable under a read-only mount.
	return bind(path, path, true)
}

// format replaces the image. Each attempt has a file of its own, which an orphaned mkfs may keep.
func (b *Backend) format(v *Volume, fsType string) error {
	file, err := os.CreateTemp(b.dataPath(v.ID), "format")
	if err != nil {
		return err
	}
	if err := errors.Join(file.Truncate(max(v.Size, defaultSize)), file.Close()); err != nil {
		return err
	}
	if err := runTool("mkfs."+fsType, "-q", file.Name()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	if err := os.Rename(file.Name(), b.Image(v.ID)); err != nil {
		return err
	}
	v.Filesystem, v.FSType = true, fsType
	return b.keep(*v)
}

// mountDevice binds the volume's loop device onto path. As with most real plugins,
// a read-only mount is all that a reader gets, and that does not stop writes to a device.
func (b *Backend) mountDevice(v *Volume, path string, readOnly bool) error {
	v.Looped = true
	if err := b.keep(*v); err != nil {
		return err
	}
	if v.FSType == "" {
		image, err := create(b.Image(v.ID), os.O_WRONLY)
		if err != nil {
			return err
		}
		if err := errors.Join(image.Truncate(v.Size), image.Close()); err != nil {
			return err
		}
	}
	device, err := b.loop(v.ID)
	if err != nil {
		return err
	}
	return bind(device, path, readOnly)
}

func (b *Backend) releaseIdleLoop(v *Volume) error {
	if !v.Looped || len(v.Published) > 0 {
		return nil
	}
	v.Looped = false
	return b.releaseLoops(v.ID)
}

// ReleaseLoops frees the loop devices of block volumes, which would outlive the
// namespaces of a test that failed. Call it once the plugin has nothing more to do.
func (b *Backend) ReleaseLoops() error {
	volumes, err := b.Volumes()
	for _, v := range volumes {
		if v.Looped {
			err = errors.Join(err, b.releaseLoops(v.ID))
		}
	}
	return err
}

// runTool runs a program that dies with this process.
func runTool(name string, args ...string) error {
	for _, dir := range []string{"", "/usr/sbin", "/sbin", "/usr/bin", "/bin"} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			name = path
			break
		}
	}
	// The signal follows the end of the thread that started the program.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var complaint strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Stderr, cmd.SysProcAttr = &complaint, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, strings.TrimSpace(complaint.String()))
	}
	return nil
}
