package nfs

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// mount is an NFS mount that is at no path. Until it is attached, closing it unmounts
// it, so neither a crash nor an answer that comes too late leaves one behind.
type mount struct{ *os.File }

// newMount tries each version, and so may wait for the server for minutes.
func newMount(source string, addr netip.Addr, o options) (m mount, err error) {
	var refusal error
	for _, version := range o.versions {
		m, err = mountVersion(source, addr, version, o)
		if _, ours := status.FromError(err); ours {
			return m, err
		}
		// A path may be exported under some versions only, so the next is worth a try.
		switch {
		case errors.Is(err, unix.ENOENT), errors.Is(err, unix.EACCES), errors.Is(err, unix.EPERM):
			refusal = cmp.Or(refusal, err)
		case !errors.Is(err, unix.EPROTONOSUPPORT) && !errors.Is(err, unix.EINVAL):
			return mount{}, status.Errorf(codes.Unavailable, "mount %s: %v", source, cmp.Or(refusal, err))
		}
	}
	if refusal != nil {
		return mount{}, status.Errorf(codes.FailedPrecondition, "mount %s: %v: check that the server exports this path to this node", source, refusal)
	}
	return mount{}, status.Errorf(codes.FailedPrecondition, "mount %s: %v: check the mount options, and which versions of NFS the server speaks", source, err)
}

// mountVersion returns the kernel's own error if the mount itself fails, and a status otherwise.
func mountVersion(source string, addr netip.Addr, version string, o options) (mount, error) {
	fs, err := unix.Fsopen("nfs", unix.FSOPEN_CLOEXEC)
	if errors.Is(err, unix.ENODEV) {
		return mount{}, status.Error(codes.FailedPrecondition, "this node's kernel has no NFS client")
	} else if err != nil {
		return mount{}, status.Errorf(codes.FailedPrecondition, "mounting needs root, CAP_SYS_ADMIN and Linux 5.7: %v", err)
	}
	defer unix.Close(fs)

	base := []option{{"source", source, "the volume's path"}, {"addr", addr.String(), "the server's address"}, {"vers", version, "version " + version}}
	if version == "3" {
		// Locking on the server needs rpc.statd on this node, so it has to be asked for.
		base = append(base, option{key: "nolock"})
	}
	for _, opt := range slices.Concat(base, o.client) {
		if err := opt.apply(fs); err != nil {
			return mount{}, status.Errorf(codes.InvalidArgument, "the kernel's NFS client refused %s: %v", cmp.Or(opt.origin, opt.key), err)
		}
	}
	if err := unix.FsconfigCreate(fs); err != nil {
		return mount{}, err
	}
	fd, err := unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, o.attributes)
	if err != nil {
		return mount{}, err
	}
	return mount{os.NewFile(uintptr(fd), source)}, nil
}

func (opt option) apply(fs int) error {
	if opt.value == "" {
		return unix.FsconfigSetFlag(fs, opt.key)
	}
	return unix.FsconfigSetString(fs, opt.key, opt.value)
}

// attach makes the mount appear at target, with all its attributes in force at once.
func (m mount) attach(target string) error {
	if err := unix.MoveMount(int(m.Fd()), "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return fmt.Errorf("mount %s on %s: %w", m.Name(), target, err)
	}
	return nil
}
