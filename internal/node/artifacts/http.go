package artifacts

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-getter/v2"

	"github.com/berth-project/berth/internal/model"
)

const dialPatience = 30 * time.Second

// download returns the path of the file, or of the tree that it unpacks to.
func (s Site) download(ctx context.Context, a model.Artifact, u *url.URL) (string, error) {
	// go-getter would unpack in the system's temporary directory, and could not be interrupted.
	query := u.Query()
	unpacker, err := s.unpacker(u.Path, query.Get("archive"))
	if err != nil {
		return "", err
	}
	name := cmp.Or(query.Get("filename"), path.Base(u.Path))
	switch {
	case unpacker == nil && a.Mode == model.ArtifactDir:
		return "", errors.New(`mode = "dir" needs an archive or a Git repository; leave the mode out, or set the option archive`)
	case name == "." || name == "/":
		if name = "download"; unpacker == nil && a.Mode != model.ArtifactFile {
			return "", errors.New(`the source names no file; set mode = "file" and a destination`)
		}
	case !filepath.IsLocal(name) || strings.Contains(name, "/"):
		return "", errors.New("the file's name must not be a path")
	}
	query.Del("archive")
	query.Del("filename")
	u.RawQuery = query.Encode()

	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, DisableCompression: true,
		DialContext:     (&net.Dialer{Timeout: dialPatience, Control: checkDial}).DialContext,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: a.Insecure}, //nolint:gosec // The job asks for it.
	}
	client := getter.Client{Decompressors: map[string]getter.Decompressor{}, DisableSymlinks: true, Getters: []getter.Getter{&getter.HttpGetter{
		Client:              &http.Client{Transport: guarded{transport, u, a.Headers, s.Limits.HTTPBytes}},
		DoNotCheckHeadFirst: true, XTerraformGetDisabled: true,
	}}}
	file := filepath.Join(string(s.Scratch), "download", name)
	if _, err := client.Get(ctx, &getter.Request{Src: u.String(), Dst: file, GetMode: getter.ModeFile, Umask: 0o022}); err != nil {
		if _, large := errors.AsType[*http.MaxBytesError](err); large {
			err = fmt.Errorf("it is larger than %d bytes, the node's http_max_size", s.Limits.HTTPBytes)
		}
		return "", err
	}
	if unpacker == nil {
		return file, nil
	}
	return s.unpack(ctx, unpacker, file, a.Mode)
}

// unpacker goes by the option archive, or else by the longest suffix that is a format.
func (s Site) unpacker(file, format string) (getter.Decompressor, error) {
	// A single file is cut short at the limit without an error, so one byte more shows that.
	// A tar's end is counted as a file.
	oneMore := func(limit int64) int64 { return limit + min(limit, 1) }
	formats := getter.LimitedDecompressors(int(oneMore(int64(s.Limits.Files))), oneMore(s.Limits.UnpackedBytes))
	if unpack, err := strconv.ParseBool(format); err == nil && !unpack {
		return nil, nil
	} else if format != "" && formats[format] == nil {
		return nil, fmt.Errorf("unknown archive format %q; name one like tar.gz or zip, or false", format)
	} else if format != "" {
		return formats[format], nil
	}
	for known := range formats {
		if strings.HasSuffix(file, "."+known) && len(known) > len(format) {
			format = known
		}
	}
	return formats[format], nil
}

// unpack makes only directories and plain files, so no entry can lead another astray.
func (s Site) unpack(ctx context.Context, unpacker getter.Decompressor, file string, mode model.ArtifactMode) (got string, err error) {
	defer func() {
		// go-getter panics on a zip entry that it cannot open.
		if recover() != nil {
			err = errors.New("the archive is damaged, or compressed by an unknown method")
		}
	}()
	defer context.AfterFunc(ctx, func() { _ = os.Truncate(file, 0) })() // That ends the reading.
	got, tree := filepath.Join(string(s.Scratch), "unpacked"), mode != model.ArtifactFile
	switch unpacker.(type) {
	case *getter.GzipDecompressor, *getter.Bzip2Decompressor, *getter.XzDecompressor, *getter.ZstdDecompressor:
		got, tree = filepath.Join(got, strings.TrimSuffix("_"+filepath.Base(file), filepath.Ext(file))[1:]), false
	}
	if err := unpacker.Decompress(got, file, tree, 0o022); err != nil {
		return "", fmt.Errorf("unpack it: %w", err)
	}
	return got, s.measure(got, s.Limits.Files)
}

// guarded bounds each reply, and sends the job's headers to no origin but the source's.
type guarded struct {
	next    http.RoundTripper
	origin  *url.URL
	headers map[string]string
	most    int64
}

// RoundTrip implements [http.RoundTripper].
func (g guarded) RoundTrip(request *http.Request) (*http.Response, error) {
	// Behind a proxy, the dialer does not see the address.
	if err := checkHost(request.URL.Hostname()); err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Del("Referer") // After a redirect it holds the source's query.
	if request.URL.Host == g.origin.Host && request.URL.Scheme == g.origin.Scheme {
		for name, value := range g.headers {
			request.Header.Set(name, value)
		}
	}
	reply, err := g.next.RoundTrip(request)
	if err == nil && g.most > 0 {
		reply.Body = http.MaxBytesReader(nil, reply.Body, g.most)
	}
	return reply, err
}

func checkDial(_, address string, _ syscall.RawConn) error {
	host, _, _ := net.SplitHostPort(address) // The dialer has made it.
	return checkHost(host)
}

// checkHost refuses the addresses at which clouds hand a machine its credentials. It lets any name pass.
func checkHost(host string) error {
	address, _ := netip.ParseAddr(host)
	address = address.Unmap().WithZone("")
	if text := address.String(); address.IsLinkLocalUnicast() || text == "fd00:ec2::254" || text == "fd20:ce::254" || text == "100.100.100.200" {
		return fmt.Errorf("%s is a link-local or metadata address, from which nothing is fetched", address)
	}
	return nil
}
