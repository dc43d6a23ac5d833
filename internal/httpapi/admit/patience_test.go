package admit_test

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/httpapi/admit"
	"github.com/berth-project/berth/test/capped"
)

// pipes is a listener in memory, whose connections cost neither files nor real time.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }

func (pipes) Addr() net.Addr { return &net.UnixAddr{} }

// inMemory runs a test of the usual limits under the caps, on a clock of its own. dial sends the text,
// and returns once the server has done all that it can.
func inMemory(t *testing.T, test func(p port, dial func(text string) net.Conn)) {
	capped.Run(t, func() {
		synctest.Test(t, func(t *testing.T) {
			listener, server := make(pipes), &http.Server{Handler: http.HandlerFunc(answer)}
			admit.Usual().Apply(server)
			go func() { _ = server.Serve(listener) }()
			defer time.Sleep(time.Minute) // The server lingers over a connection that it has refused.
			defer server.Close()
			test(port{T: t}, func(text string) net.Conn {
				ours, theirs := net.Pipe()
				listener <- theirs
				go func() { _, _ = io.WriteString(ours, text) }() // The server may refuse to read it all.
				synctest.Wait()
				return ours
			})
		})
	})
}

// finish sends the rest of a request, which must succeed.
func (p port) finish(conn net.Conn, rest string) {
	p.Helper()
	_, err := io.WriteString(conn, rest)
	require.NoError(p, err)
	assert.Empty(p, p.refusal(conn))
}

const unfinished = "GET / HTTP/1.1\r\nHost: h\r\n"

func TestIdleConnectionsAreLimited(t *testing.T) {
	inMemory(t, func(p port, dial func(string) net.Conn) {
		began := time.Now()
		first, second, third := dial(unfinished), dial(unfinished), dial(unfinished)
		for range admit.Usual().Idle - 3 {
			dial(unfinished)
		}
		p.finish(first, "\r\n") // It has stayed at the limit, and is now the newest.
		synctest.Wait()
		dial(unfinished)
		_, err := second.Read(make([]byte, 1))
		assert.ErrorIs(p, err, io.EOF)
		p.finish(third, "\r\n")
		assert.Zero(p, time.Since(began), "no timeout had a part in it")
	})
}

func TestTheTimeForHeadersIsLimited(t *testing.T) {
	inMemory(t, func(p port, dial func(string) net.Conn) {
		began, timely, late := time.Now(), dial(unfinished), dial(unfinished)
		time.Sleep(10*time.Second - time.Millisecond)
		p.finish(timely, "\r\n")
		_, err := io.WriteString(late, "A: more buys no time\r\n")
		require.NoError(p, err)
		_, err = late.Read(make([]byte, 1))
		assert.ErrorIs(p, err, io.EOF)
		assert.Equal(p, 10*time.Second, time.Since(began))
	})
}

func TestTheTimeForABodyIsLimited(t *testing.T) {
	inMemory(t, func(p port, dial func(string) net.Conn) {
		begin := func(path string) net.Conn { return dial(head("PUT "+path, "Content-Length: 3") + "a") }
		began, timely, late := time.Now(), begin("/v1/jobs"), begin("/v1/jobs")
		archives := []net.Conn{begin("/v1/volume/csi/v/import"), begin("/v1/operator/snapshot")}
		time.Sleep(2*time.Minute - time.Millisecond)
		p.finish(timely, "bc")
		_, err := io.WriteString(late, "b")
		require.NoError(p, err)
		assert.Contains(p, p.refusal(late), "timeout")
		assert.Equal(p, 2*time.Minute, time.Since(began))
		time.Sleep(time.Hour)
		for _, archive := range archives {
			p.finish(archive, "bc")
		}
	})
}

func TestALongHeaderIsRefused(t *testing.T) {
	inMemory(t, func(p port, dial func(string) net.Conn) {
		ask := func(size int) string { return p.refusal(dial(head("GET /", "A: "+strings.Repeat("a", size-2)))) }
		assert.Empty(p, ask(64<<10))
		assert.Contains(p, ask(64<<10+1), "longer than the limit of 64 KiB")
		assert.Contains(p, ask(16<<20), "431 Request Header Fields Too Large")
	})
}
