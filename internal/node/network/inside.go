package network

import (
	"errors"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

// AddressIn returns the address of the network namespace in the file, IPv4 if it has
// one, or "" if that is the agent's own namespace.
func AddressIn(file model.HostPath) (address string, err error) {
	if pinned(file, ownNamespace) {
		return "", nil
	}
	var found []net.Addr
	done := make(chan struct{})
	go func() {
		defer close(done)
		found, err = addressesIn(file)
	}()
	<-done
	if err != nil {
		return "", err
	}
	for _, a := range found {
		if prefix, ok := a.(*net.IPNet); ok && prefix.IP.IsGlobalUnicast() {
			if address = prefix.IP.String(); prefix.IP.To4() != nil {
				break
			}
		}
	}
	if address == "" {
		return "", errors.New("its network has no address")
	}
	return address, nil
}

// addressesIn needs a goroutine of its own, as pinNew does.
func addressesIn(file model.HostPath) ([]net.Addr, error) {
	runtime.LockOSThread()
	home, err := os.Open(ownNamespace)
	if err != nil {
		return nil, err
	}
	defer home.Close()
	other, err := os.Open(string(file))
	if err != nil {
		return nil, err
	}
	defer other.Close()
	if err := unix.Setns(int(other.Fd()), unix.CLONE_NEWNET); err != nil {
		return nil, err
	}
	found, listed := net.InterfaceAddrs()
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		return nil, err
	}
	runtime.UnlockOSThread()
	return found, listed
}
