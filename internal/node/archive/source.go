package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/berth-project/berth/internal/problem"
)

// mostPadding bounds the zeros after an archive's end, with which tar fills its last record.
const mostPadding = 16 << 20

// otherCompressions are told apart only for the sake of the refusal.
var otherCompressions = map[string]string{"\x28\xb5\x2f\xfd": "zstd", "\xfd7zXZ\x00": "xz", "BZh91AY&SY": "bzip2"}

// source is an archive that must prove to be whole. On its own, archive/tar takes a
// stream that stops between two entries for one that has ended.
type source struct {
	stream io.Reader
	tar    *tar.Reader
	// dry is set once a read has found no more bytes.
	dry bool
}

func openSource(stream io.Reader) (*source, error) {
	// Large reads bypass so small a buffer.
	buffered := bufio.NewReaderSize(stream, blockSize)
	start, err := buffered.Peek(16)
	if err != nil {
		return nil, unreadable(err)
	}
	s := &source{stream: buffered}
	for magic, name := range otherCompressions {
		if bytes.HasPrefix(start, []byte(magic)) {
			return nil, problem.New(problem.Invalid, "the archive is compressed with %s", name).Fix("Pipe it through `%s -dc`.", name)
		}
	}
	if bytes.HasPrefix(start, []byte("\x1f\x8b\x08")) {
		if s.stream, err = gzip.NewReader(bufio.NewReaderSize(buffered, ChunkSize)); err != nil {
			return nil, unreadable(err)
		}
	}
	s.tar = tar.NewReader(s)
	return s, nil
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.stream.Read(p)
	if errors.Is(err, io.EOF) {
		if s.dry = n == 0; !s.dry {
			err = nil
		}
	}
	return n, err
}

// next returns nil at the end of an archive that is whole, and that nothing follows.
func (s *source) next() (*tar.Header, error) {
	h, err := s.tar.Next()
	switch {
	case err == nil || errors.Is(err, tar.ErrInsecurePath):
		return h, nil
	case !errors.Is(err, io.EOF) || s.dry:
		return nil, unreadable(err)
	}
	// Reading on also has gzip compare its checksum.
	rest := make([]byte, len(zeros))
	for read := 0; !s.dry; {
		n, err := s.Read(rest)
		if err != nil && !s.dry {
			return nil, unreadable(err)
		}
		if read += n; read > mostPadding || !bytes.Equal(rest[:n], zeros[:n]) {
			return nil, problem.New(problem.Invalid, "more data follows the end of the archive").Fix("Import one archive at a time.")
		}
	}
	return nil, nil
}

func unreadable(err error) error {
	if _, described := errors.AsType[*problem.Problem](err); described {
		return err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return problem.New(problem.Invalid, "the archive is cut short, or is no tar archive").Fix("Check what made it, and import a whole one.")
	}
	return problem.New(problem.Invalid, "the archive is damaged, or is no tar archive (%v)", err).Fix("Import a tar archive, plain or gzipped.")
}

func refusal(entry, format string, args ...any) error {
	return problem.New(problem.Invalid, "the archive's entry %s %s", quote(entry), fmt.Sprintf(format, args...)).
		Fix("Make the archive from within its directory, as with `tar -C DIR -c .`.")
}
