package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
)

// The layout of a bbolt file, as far as it takes to follow its references.
const (
	pageHeaderBytes   = 16
	elementBytes      = 16
	bucketHeaderBytes = 16

	branchPage = 0x01
	leafPage   = 0x02
	freePage   = 0x10
	// bucketElement marks a leaf's element whose value is a bucket.
	bucketElement = 0x01
	// longFreeList as a count says that the real one comes first in the list.
	longFreeList = 0xffff

	// Where the fields of the file's two headers are.
	rootAt, freeListAt, pageCountAt, transactionAt, checksumAt = 32, 48, 56, 64, 72
)

// span is a part of the file.
type span []byte

func (s span) u16(at uint64) uint64 { return uint64(binary.NativeEndian.Uint16(s[at:])) }
func (s span) u32(at uint64) uint64 { return uint64(binary.NativeEndian.Uint32(s[at:])) }
func (s span) u64(at uint64) uint64 { return binary.NativeEndian.Uint64(s[at:]) }

func (s span) holds(at, length uint64) bool {
	return at <= uint64(len(s)) && length <= uint64(len(s))-at
}

// pages follows the references in a file.
type pages struct {
	file span
	size uint64
	seen map[uint64]bool
}

// checkPages makes sure that bbolt can walk the file. bbolt follows any reference: out
// of the file in a goroutine where nothing catches the fault, or round in a circle until
// memory runs out. And for a damaged header it takes the other, which undoes a write.
func checkPages(file span, size uint64) error {
	if size < checksumAt+8 || !file.holds(0, 2*size) {
		return errors.New("it is cut short")
	}
	var latest span
	for _, header := range []span{file[:size], file[size:]} {
		hash := fnv.New64a()
		hash.Write(header[pageHeaderBytes:checksumAt])
		if hash.Sum64() != header.u64(checksumAt) {
			return errors.New("one of its headers does not match its checksum")
		}
		if latest == nil || header.u64(transactionAt) > latest.u64(transactionAt) {
			latest = header
		}
	}
	length := latest.u64(pageCountAt) * size
	if !file.holds(0, length) {
		return fmt.Errorf("it is cut short, to %d of %d bytes", len(file), length)
	}
	p := pages{file: file[:length], size: size, seen: map[uint64]bool{}}
	return errors.Join(p.freeList(latest.u64(freeListAt)), p.tree(latest.u64(rootAt)))
}

func (p pages) page(id uint64) (span, error) {
	if id >= uint64(len(p.file))/p.size || p.seen[id] {
		return nil, fmt.Errorf("a reference to page %d is wrong", id)
	}
	p.seen[id] = true
	page := p.file[id*p.size:]
	length := (page.u32(12) + 1) * p.size
	if page.u64(0) != id || !page.holds(0, length) {
		return nil, fmt.Errorf("page %d is garbled", id)
	}
	return page[:length], nil
}

func (p pages) freeList(id uint64) error {
	page, err := p.page(id)
	if err != nil {
		return err
	}
	count := page.u16(10)
	if count == longFreeList {
		count = min(page.u64(pageHeaderBytes), uint64(len(page))) + 1
	}
	if page.u16(8) != freePage || !page.holds(pageHeaderBytes, 8*count) {
		return errors.New("its list of free pages is garbled")
	}
	return nil
}

func (p pages) tree(id uint64) error {
	page, err := p.page(id)
	if err != nil {
		return err
	}
	return p.elements(page)
}

var errGarbled = errors.New("a page of records is garbled")

func (p pages) elements(page span) (err error) {
	if !page.holds(0, pageHeaderBytes) {
		return errGarbled
	}
	kind, count := page.u16(8), page.u16(10)
	if kind != leafPage && (kind != branchPage || count == 0) || !page.holds(pageHeaderBytes, count*elementBytes) {
		return errGarbled
	}
	for i := uint64(0); i < count && err == nil; i++ {
		// An element says how far after itself its key is. A leaf's value follows the key.
		switch e := page[pageHeaderBytes+i*elementBytes:]; {
		case kind == branchPage && e.holds(e.u32(0), e.u32(4)):
			err = p.tree(e.u64(8))
		case kind == branchPage, e.u32(8) == 0, !e.holds(e.u32(4)+e.u32(8), e.u32(12)):
			err = errGarbled
		case e.u32(0)&bucketElement != 0:
			err = p.bucket(e[e.u32(4)+e.u32(8):][:e.u32(12)])
		}
	}
	return err
}

// bucket follows one that has pages, or one that is small enough to lie within its value.
func (p pages) bucket(value span) error {
	switch {
	case !value.holds(0, bucketHeaderBytes):
		return errGarbled
	case value.u64(0) != 0:
		return p.tree(value.u64(0))
	default:
		return p.elements(value[bucketHeaderBytes:])
	}
}
