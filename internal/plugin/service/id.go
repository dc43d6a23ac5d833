package service

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// maxIDLength is the specification's limit on a string (CSI, Size Limits).
const maxIDLength = 128

// VolumeID names a volume's directory.
type VolumeID string

// IDFor derives the ID from the volume's name, so a repeated create finds the first one's work.
func IDFor(name string) VolumeID {
	hint := strings.Map(keepPlain, name)
	return VolumeID(strings.TrimLeft(hint[:min(len(hint), 40)]+"-"+Digest(name), "-"))
}

// Valid reports whether the ID is safe to use as a file name. Names that start with a
// dot are left to the plugin's own files.
func (id VolumeID) Valid() bool {
	return id != "" && len(id) <= maxIDLength && id[0] != '.' && !strings.ContainsAny(string(id), "/\x00")
}

func keepPlain(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '-'
}

// Digest is a short hash, in letters and digits.
func Digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:12])
}
