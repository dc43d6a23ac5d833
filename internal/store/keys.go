package store

import (
	"fmt"
	"net/url"
)

const (
	defaultPrefix   = "/berth/"
	firstGeneration = "0"
)

// keys is the prefix of every key that Berth keeps in etcd. It ends in a slash.
type keys string

// head is put by every transaction, so its revision is that of Berth's latest write.
func (k keys) head() string { return string(k) + "head" }

// leader names the leader. Its revision identifies the term.
func (k keys) leader() string { return string(k) + "leader" }

// generation says which set of records counts. A restore changes it.
func (k keys) generation() string { return string(k) + "generation" }

// staging names the generation that a restore is writing.
func (k keys) staging() string { return string(k) + "staging" }

func (k keys) generations() string { return string(k) + "state/" }

func (k keys) records(generation string) string { return k.generations() + generation + "/" }

// marks hold the outcomes of one server's latest transactions.
func (k keys) marks(server string) string { return string(k) + "marks/" + url.PathEscape(server) + "/" }

// marksSince sorts after the marks of every process that began before the revision.
func (k keys) marksSince(server string, revision int64) string {
	return fmt.Sprintf("%s%019d", k.marks(server), revision)
}

// sealing says under which key records are written.
func (k keys) sealing() string { return string(k) + "sealing" }

func (k keys) defragmenting() string { return string(k) + "defragmenting" }

// servers and alive exist only in an external etcd, which knows nothing of Berth's servers.
func (k keys) servers() string { return string(k) + "servers/" }
func (k keys) alive() string   { return string(k) + "alive/" }
