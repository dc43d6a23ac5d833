package strict

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// fuseCommand is the first argument of a process that serves one FUSE mount.
const fuseCommand = "serve-fuse"

// startFUSE returns once a child shows source at target. Only this process holds the
// child's input open, so the child ends with it however it ends, and leaves a dead mount.
// With a grant, the mount works only for as long as that file exists.
func (p *plugin) startFUSE(source, target string, readOnly bool, grant string) error {
	cmd := exec.CommandContext(p.daemons.begin(p.life, target), self, fuseCommand, source, target, strconv.FormatBool(readOnly), grant)
	cmd.Stderr = os.Stderr
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start a FUSE server: %w", err)
	}
	report, err := io.ReadAll(out)
	go cmd.Wait() //nolint:errcheck // Its end shows at the mount.
	if err == nil && string(report) != fuseMounted {
		err = fmt.Errorf("the FUSE server did not mount %s: %s", target, report)
	}
	return err
}

// stopFUSE unmounts target, and ends its server if it has one.
func (p *plugin) stopFUSE(target string) error {
	err := unmount(target)
	if err == nil {
		p.daemons.close(target)
	}
	return err
}

// fuseMounted is the whole output of a server that works. Any other is the reason why it does not.
const fuseMounted = "mounted"

// fuseServer is the other side of startFUSE.
func fuseServer(args []string) error {
	if len(args) != 4 {
		return errors.New("a source, a target, true or false for read-only and a grant are required")
	}
	if err := mountLoopback(args[0], args[1], args[2] == "true", args[3]); err != nil {
		fmt.Print(err)
		return err
	}
	fmt.Print(fuseMounted)
	if err := os.Stdout.Close(); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

func mountLoopback(source, target string, readOnly bool, grant string) error {
	root, err := fs.NewLoopbackRoot(source)
	if err != nil {
		return err
	}
	options := fuse.MountOptions{
		FsName: "JuiceFS", Name: "juicefs", AllowOther: true, Options: []string{"default_permissions"},
		DirectMountStrict: true, DirectMountFlags: unix.MS_NOSUID | unix.MS_NODEV,
		DisabledCapabilities: fuse.CAP_PASSTHROUGH, // with which open files would outlive the server
	}
	if readOnly {
		options.DirectMountFlags |= unix.MS_RDONLY
	}
	// The kernel has applied the umask of whoever creates a file.
	unix.Umask(0)
	files := fs.NewNodeFS(root, &fs.Options{MountOptions: options, NullPermissions: true})
	if grant != "" {
		options.FsName, options.Name = "strict", "strict"
		if files, err = newGate(files, grant); err != nil {
			return err
		}
	}
	server, err := fuse.NewServer(files, target, &options)
	if err != nil {
		return err
	}
	go server.Serve()
	return server.WaitMount()
}
