package admit_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/httpapi/admit"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/capped"
)

// port answers at once. It then keeps a request with the parameter "hold" open until its client goes.
type port struct {
	*testing.T
	addr string
}

func answer(w http.ResponseWriter, r *http.Request) {
	if _, err := io.ReadAll(r.Body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else if err := charge(r); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	} else if r.URL.Query().Has("hold") {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

func charge(r *http.Request) error {
	if plugin := r.URL.Query().Get("plugin"); plugin != "" {
		return admit.Charge(r.Context(), model.PluginID(plugin))
	}
	return nil
}

func open(t *testing.T, limits admit.Limits) port {
	server := httptest.NewUnstartedServer(http.HandlerFunc(answer))
	limits.Apply(server.Config)
	server.Start()
	t.Cleanup(server.Close)
	return port{t, server.Listener.Addr().String()}
}

// dial connects from the loopback address with that last number, and sends the text.
func (p port) dial(client byte, text string) net.Conn {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, client)}}
	conn, err := dialer.DialContext(p.Context(), "tcp", p.addr)
	require.NoError(p, err)
	p.Cleanup(func() { conn.Close() })
	_, err = io.WriteString(conn, text)
	require.NoError(p, err)
	return conn
}

func head(request string, more ...string) string {
	return request + " HTTP/1.1\r\nHost: h\r\n" + strings.Join(append(more, ""), "\r\n") + "\r\n"
}

// refusal returns the text of the reply, or "" for a success.
func (p port) refusal(conn net.Conn) string {
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // That would wait for a held request.
	require.NoError(p, err)
	if reply.StatusCode == http.StatusOK {
		return ""
	}
	text, err := io.ReadAll(reply.Body)
	require.NoError(p, err)
	return fmt.Sprint(reply.StatusCode, " ", string(text))
}

func (p port) ask(client byte, request string, more ...string) string {
	return p.refusal(p.dial(client, head(request, more...)))
}

func TestWaitersLeaveRoomForWritesAndHealth(t *testing.T) {
	capped.Run(t, func() {
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3200, Max: 3200}))
		limits := admit.Usual()
		require.Equal(t, admit.Share{Each: 200, All: 800}, limits.Waits, "a tenth of the files gives a tenth of the limits")
		p := open(t, limits)
		fill := func(request string, share admit.Share, what string) {
			for client := range byte(4) {
				for range share.Each {
					require.Empty(t, p.ask(client+1, request))
				}
				assert.Contains(t, p.ask(client+1, request), fmt.Sprintf("503 127.0.0.%d has the limit of %d open %s", client+1, share.Each, what))
			}
			assert.Contains(t, p.ask(9, request), fmt.Sprintf("the limit of %d open %s in all", share.All, what))
		}
		fill("GET /v1/jobs?index=7&hold", limits.Waits, "blocking queries and streams")
		for _, stream := range []string{"event/stream", "client/fs/logs/a", "client/fs/stream/a", "client/allocation/a/exec"} {
			assert.Contains(t, p.ask(1, "GET /v1/"+stream), "limit of 200")
		}
		assert.Empty(t, p.ask(9, "PUT /v1/jobs"))
		assert.Empty(t, p.ask(9, "GET /v1/jobs?index=0"))

		fill("PUT /v1/jobs?hold", limits.Requests, "requests")
		assert.Empty(t, p.ask(1, "GET /v1/agent/health"))
	})
}

func TestThoseWhoWaitForAPluginKeepOutOnlyEachOther(t *testing.T) {
	limits := admit.Usual()
	limits.Requests = admit.Share{Each: 1, All: 3}
	p := open(t, limits)
	first := p.dial(1, head("PUT /v1/volume?plugin=hung&hold"))
	require.Empty(t, p.refusal(first))
	assert.Contains(t, p.ask(2, "PUT /v1/volume?plugin=hung"), `503 plugin "hung" has the limit of 1 open requests`)
	assert.Empty(t, p.ask(1, "PUT /v1/volume?plugin=well&hold"))
	assert.Empty(t, p.ask(1, "PUT /v1/jobs?hold"))
	assert.Contains(t, p.ask(3, "PUT /v1/volume?plugin=third"), "the limit of 3 open requests in all")

	require.NoError(t, first.Close())
	require.Eventually(t, func() bool { return p.ask(4, "PUT /v1/volume?plugin=hung") == "" }, time.Minute, time.Millisecond)
}

func TestOneClientCannotTakeEveryPlaceByWayOfPlugins(t *testing.T) {
	limits := admit.Usual()
	limits.Requests = admit.Share{Each: 1, All: 4}
	p := open(t, limits)
	first := p.dial(1, head("PUT /v1/volume?plugin=a&hold"))
	require.Empty(t, p.refusal(first))
	require.Empty(t, p.ask(1, "PUT /v1/volume?plugin=b&hold"))
	require.Contains(t, p.ask(1, "PUT /v1/volume?plugin=c&hold"), "503 127.0.0.1 has the limit of 2 open requests that wait for plugins")

	require.NoError(t, first.Close())
	require.Eventually(t, func() bool { return p.ask(1, "PUT /v1/volume?plugin=c&hold") == "" }, time.Minute, time.Millisecond)
	assert.Empty(t, p.ask(1, "PUT /v1/jobs?hold"))
	assert.Empty(t, p.ask(2, "PUT /v1/volume?plugin=d"))
}

func TestAPlaceIsFreeOnceItsClientHasGone(t *testing.T) {
	limits := admit.Usual()
	limits.Waits.Each = 1
	p := open(t, limits)
	first := p.dial(1, head("GET /v1/event/stream?hold"))
	require.Empty(t, p.refusal(first))
	require.NotEmpty(t, p.ask(1, "GET /v1/event/stream"))
	first.Close()
	for p.ask(1, "GET /v1/event/stream") != "" {
		time.Sleep(10 * time.Millisecond)
	}
}

func TestTheOldestIdleConnectionMakesRoom(t *testing.T) {
	limits := admit.Usual()
	limits.Idle, limits.Header = 3, time.Hour
	p := open(t, limits)
	busy := p.dial(1, head("GET /?hold"))
	require.Empty(t, p.refusal(busy))
	oldest, next := p.dial(1, "GET /"), p.dial(1, "GET /")
	p.dial(1, "")
	assert.Empty(t, p.ask(1, "PUT /v1/jobs?hold"))

	_, _ = io.Copy(io.Discard, oldest) // It ends, one way or the other.
	_, err := io.WriteString(next, head(""))
	require.NoError(t, err)
	assert.Empty(t, p.refusal(next))
	require.NoError(t, busy.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	_, err = busy.Read(make([]byte, 1))
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded, "a request under way stays")
}

func TestSlowClientsAreCutOff(t *testing.T) {
	limits := admit.Usual()
	limits.Header = 50 * time.Millisecond
	_, _ = io.Copy(io.Discard, open(t, limits).dial(1, "GET / HTTP/1.1\r\nHost")) // It ends, one way or the other.

	limits.Header, limits.Body = time.Hour, 50*time.Millisecond
	p := open(t, limits)
	upload := p.dial(1, head("PUT /v1/volume/csi/v/import", "Content-Length: 2")+"a")
	for range 2 {
		assert.Contains(t, p.ask(1, "PUT /v1/jobs", "Content-Length: 2"), "timeout")
	}
	_, err := io.WriteString(upload, "b")
	require.NoError(t, err)
	assert.Empty(t, p.refusal(upload), "an archive may take longer")
}
