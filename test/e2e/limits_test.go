package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

func TestACrowdedAgentStillServes(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	stream := func() *http.Response {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(a.Address(), "http://"))
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		fmt.Fprint(conn, "GET /v1/event/stream?topic=Deployment:none HTTP/1.1\r\nHost: localhost\r\n\r\n")
		reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		return reply
	}
	open, reply := 0, stream() //nolint:bodyclose // Its connection is closed.
	for ; reply.StatusCode == http.StatusOK && open <= 2000; open++ {
		reply = stream() //nolint:bodyclose // Likewise.
	}
	require.Equal(t, http.StatusServiceUnavailable, reply.StatusCode)
	refusal, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	require.Contains(t, string(refusal), fmt.Sprintf("the limit of %d open blocking queries and streams for one client", open))

	_, _, err = a.API.Variables().Create(&api.Variable{Path: "v", Items: api.VariableItems{"a": "b"}}, nil)
	require.NoError(t, err)
	_, err = a.API.Agent().Health()
	require.NoError(t, err)
	job, err := a.API.Jobs().ParseHCL(`job "j" { name = format("%3s", "a") }`, true)
	require.NoError(t, err)
	require.Equal(t, "  a", *job.Name)
	_, err = a.API.Jobs().ParseHCL(`job "j" { name = format("%99999999999s", "a") }`, true)
	require.ErrorContains(t, err, "input.hcl:1:18: the file's expressions compute more than the limit of 256 MiB")
}
