package archive

import (
	"archive/tar"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const xattrPrefix = "SCHILY.xattr."

// GNU tar escapes these in an attribute's name, since a record's key ends at "=".
var (
	escapeXattr   = strings.NewReplacer("%", "%25", "=", "%3D")
	unescapeXattr = strings.NewReplacer("%25", "%", "%3D", "=")
)

// header is an entry in the pax format. It is encoded here because archive/tar cannot
// write sparse files.
type header struct {
	kind       byte
	name, link string
	size       int64
	stat       *unix.Statx_t
	// records are those of the extended header, already encoded.
	records []byte
}

// record adds "LENGTH key=value\n", whose length counts its own digits.
func (h *header) record(key, value string) {
	rest := len(key) + len(value) + len(" =\n")
	length := rest + len(strconv.Itoa(rest+len(strconv.Itoa(rest))))
	h.records = append(strconv.AppendInt(h.records, int64(length), 10), ' ')
	h.records = append(append(append(append(h.records, key...), '='), value...), '\n')
}

// text fills a field, or adds a record if the value is too long for it.
func (h *header) text(field []byte, key, value string) {
	if copy(field, value) < len(value) {
		h.record(key, value)
	}
}

// number fills a field, or adds a record if the value does not fit.
func (h *header) number(field []byte, key string, value int64) {
	if !octal(field, value) {
		h.record(key, strconv.FormatInt(value, 10))
	}
}

// octal writes zero in place of a value that does not fit.
func octal(field []byte, value int64) (fits bool) {
	digits := len(field) - 1
	if fits = value >= 0 && value < 1<<(3*digits); !fits {
		value = 0
	}
	for i := digits - 1; i >= 0; i, value = i-1, value>>3 {
		field[i] = '0' + byte(value&7)
	}
	return fits
}

// appendTo adds the header's blocks to out.
func (h *header) appendTo(out []byte) []byte {
	var block [blockSize]byte
	h.text(block[0:100], "path", h.name)
	octal(block[100:108], int64(h.stat.Mode&0o7777))
	h.number(block[108:116], "uid", int64(h.stat.Uid))
	h.number(block[116:124], "gid", int64(h.stat.Gid))
	h.number(block[124:136], "size", h.size)
	if mtime := h.stat.Mtime; !octal(block[136:148], mtime.Sec) || mtime.Nsec != 0 {
		h.record("mtime", decimal(mtime))
	}
	h.text(block[157:257], "linkpath", h.link)
	octal(block[329:337], int64(h.stat.Rdev_major))
	octal(block[337:345], int64(h.stat.Rdev_minor))
	if len(h.records) > 0 {
		var extended [blockSize]byte
		copy(extended[:], "./PaxHeaders/entry")
		octal(extended[100:108], 0o644)
		octal(extended[124:136], int64(len(h.records)))
		out = append(append(out, seal(&extended, tar.TypeXHeader)...), h.records...)
		out = append(out, padding(int64(len(h.records)))...)
	}
	return append(out, seal(&block, h.kind)...)
}

func seal(block *[blockSize]byte, kind byte) []byte {
	block[156] = kind
	copy(block[257:], "ustar\x0000")
	copy(block[148:156], "       ")
	block[155] = ' '
	var sum int64
	for _, b := range block {
		sum += int64(b)
	}
	octal(block[148:155], sum)
	block[154] = 0
	return block[:]
}

// decimal is a time in seconds. Before 1970, its fraction counts backwards too.
func decimal(t unix.StatxTimestamp) string {
	if t.Sec < 0 && t.Nsec > 0 {
		return fmt.Sprintf("-%d.%09d", -(t.Sec + 1), 1e9-t.Nsec)
	}
	return fmt.Sprintf("%d.%09d", t.Sec, t.Nsec)
}

var zeros [4096]byte

// padding is what fills the last block of so many bytes.
func padding(size int64) []byte { return zeros[:-size&(blockSize-1)] }
