package cgroup

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// KillSession returns once the members of a session and their descendants are gone. It
// looks among the cgroup's members or, for the zero Group, among all processes. A daemon
// that has left both its session and its parent is not found.
func (g Group) KillSession(leader int) error {
	if leader <= 1 {
		return nil
	}
	sessions := map[int]bool{leader: true}
	find := func() ([]int, error) {
		pids, err := g.members()
		if len(g.Dirs) == 0 {
			pids, err = allProcesses()
		}
		return kin(pids, sessions), err
	}
	if err := killEach(find); err != nil {
		return fmt.Errorf("kill the session of process %d: %w", leader, err)
	}
	return nil
}

// kin returns the live processes that lead or belong to one of the sessions, or descend
// from one that does. It adds the sessions that those lead.
func kin(pids []int, sessions map[int]bool) (found []int) {
	type ties struct{ parent, session int }
	others := map[int]ties{}
	for _, pid := range pids {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // It may have gone.
		var state string
		var group int
		var t ties
		afterName := string(stat[strings.LastIndex(string(stat), ")")+1:])
		if _, err := fmt.Sscan(afterName, &state, &t.parent, &group, &t.session); err == nil && state != "Z" {
			others[pid] = t
		}
	}
	related := map[int]bool{}
	for more := true; more; {
		more = false
		for pid, t := range others {
			if sessions[pid] || sessions[t.session] || related[t.parent] {
				related[pid], found, more = true, append(found, pid), true
				sessions[pid] = sessions[pid] || t.session == pid
				delete(others, pid)
			}
		}
	}
	return found
}

func allProcesses() (pids []int, err error) {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}
