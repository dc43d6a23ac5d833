// Package account finds out who a task runs as.
package account

import (
	"bytes"
	"fmt"
	"os"

	"github.com/moby/sys/user"

	"github.com/berth-project/berth/internal/driver"
)

// overflowID is the kernel's number for nobody and for nobody's group.
const overflowID = 65534

// Account is a user with its groups.
type Account struct {
	driver.User
	// Groups are the supplementary groups.
	Groups []int
	Home   string
}

// Lookup resolves a name or number, with an optional ":group", in the host's
// /etc/passwd and /etc/group. A number that has no entry gets nobody's group.
func Lookup(name string) (Account, error) {
	unlisted := &user.ExecUser{Uid: overflowID, Gid: overflowID, Home: "/"}
	found, err := user.GetExecUserPath(name, unlisted, "/etc/passwd", "/etc/group")
	if err != nil {
		return Account{}, fmt.Errorf("look up user %q on this node: %w", name, err)
	}
	return accountOf(found), nil
}

// LookupInImage is [Lookup] in the content of an image's files. As under Docker, an
// empty name is root, and a number that has no entry gets root's group.
func LookupInImage(name string, passwd, group []byte) (Account, error) {
	found, err := user.GetExecUser(name, &user.ExecUser{Home: "/"}, bytes.NewReader(passwd), bytes.NewReader(group))
	if err != nil {
		return Account{}, fmt.Errorf("look up user %q in the image: %w", name, err)
	}
	return accountOf(found), nil
}

func accountOf(found *user.ExecUser) Account {
	return Account{User: driver.User{UID: found.Uid, GID: found.Gid}, Groups: found.Sgids, Home: found.Home}
}

// Root is the superuser.
func Root() Account { return Account{Home: "/root"} }

// Nobody is the user that owns nothing, whether or not the host lists it.
func Nobody() Account {
	if listed, err := Lookup("nobody"); err == nil {
		return listed
	}
	return Account{User: driver.User{UID: overflowID, GID: overflowID}, Home: "/"}
}

// Agent is the user of this process.
func Agent() Account {
	home, err := os.UserHomeDir()
	if err != nil {
		home = "/"
	}
	return Account{User: driver.User{UID: os.Geteuid(), GID: os.Getegid()}, Home: home}
}
