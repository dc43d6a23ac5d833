package archive

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"os/user"
	"slices"
	"strconv"
	"strings"
)

// The attributes in which the kernel keeps ACLs.
const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
)

// aclEntry is the kernel's posix_acl_xattr_entry.
type aclEntry struct {
	Tag, Permissions uint16
	ID               uint32
}

// The tag of a named user or group is twice that of the owner.
var aclTags = map[string]uint16{"user": 0x01, "group": 0x04, "mask": 0x10, "other": 0x20}

// encodeACL turns the text that `tar --acls` stores into an attribute's value.
func encodeACL(text string) (string, error) {
	const version = 2
	var entries []aclEntry
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == ',' }) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) < 3 || aclTags[fields[0]] == 0 {
			return "", fmt.Errorf("%s is no entry", quote(line))
		}
		entry := aclEntry{Tag: aclTags[fields[0]], ID: math.MaxUint32}
		for bit, letter := range "xwr" {
			if strings.ContainsRune(fields[2], letter) {
				entry.Permissions |= 1 << bit
			}
		}
		if who := fields[1]; who != "" {
			if len(fields) > 3 {
				who = fields[3] // Some archivers add the number.
			}
			id, err := strconv.ParseUint(numberOf(fields[0], who), 10, 32)
			if err != nil {
				return "", fmt.Errorf("the node has no %s %s; `tar --xattrs` stores ACLs by number", fields[0], quote(who))
			}
			entry.Tag, entry.ID = 2*entry.Tag, uint32(id)
		}
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, func(a, b aclEntry) int { return cmp.Or(cmp.Compare(a.Tag, b.Tag), cmp.Compare(a.ID, b.ID)) })
	value, err := binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian, entries)
	return string(value), err
}

// numberOf returns the ID of the node's user or group of that name, or else the name.
func numberOf(kind, name string) string {
	if _, err := strconv.Atoi(name); err == nil {
		return name
	}
	if kind == "user" {
		if found, err := user.Lookup(name); err == nil {
			return found.Uid
		}
	} else if found, err := user.LookupGroup(name); err == nil {
		return found.Gid
	}
	return name
}
