package httpapi

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

const (
	// execHeartbeat keeps proxies from closing a quiet session, and finds a client that has gone.
	execHeartbeat = 10 * time.Second
	maxExecFrame  = 1 << 20
	// maxCloseReason is what fits in a WebSocket's closing frame.
	maxCloseReason = 123
)

func execRequest(s model.State, a *model.Alloc, r *http.Request) (request wire.ExecRequest, err error) {
	request.Alloc = a.ID
	switch request.Task, err = findTask(s, a, r); {
	case err != nil:
		return request, err
	case json.Unmarshal([]byte(r.URL.Query().Get("command")), &request.Args) != nil || len(request.Args) == 0 || request.Args[0] == "":
		return request, problem.New(problem.Invalid, `the parameter "command" must be a JSON array of a program and its arguments`)
	case !strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		return request, problem.New(problem.Invalid, "this route takes only a WebSocket")
	}
	request.Terminal, err = flagParameter(r, "tty")
	return request, err
}

func (h *handler) execInTask(w http.ResponseWriter, r *http.Request) error {
	s := h.server.State()
	a, err := findAlloc(s, r)
	if err != nil {
		return err
	}
	request, err := execRequest(s, a, r)
	if err != nil {
		return err
	}
	node, err := h.server.Operable(a.Node)
	if err != nil {
		return err
	}
	if conn, err := websocket.Accept(w, r, nil); err == nil { // Otherwise it has answered.
		// The arguments may hold secrets.
		h.log.Info("running a command in a task", "alloc", a.ID, "task", request.Task, "from", r.RemoteAddr)
		serveExec(r.Context(), conn, node, request)
	}
	return nil
}

// serveExec kills the command when the client goes. What cannot be sent has no reader.
func serveExec(session context.Context, conn *websocket.Conn, node wire.Operable, request wire.ExecRequest) {
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(maxExecFrame)
	session, hangUp := context.WithCancel(session)
	defer hangUp()
	send := func(frame api.ExecStreamingOutput) error { return wsjson.Write(session, conn, frame) }
	emit := func(output wire.ExecOutput) error {
		if output.Stderr {
			return send(api.ExecStreamingOutput{Stderr: &api.ExecStreamingIOOperation{Data: output.Data}})
		}
		return send(api.ExecStreamingOutput{Stdout: &api.ExecStreamingIOOperation{Data: output.Data}})
	}
	input, ended := make(chan wire.ExecInput), make(chan struct{})
	go func() { defer hangUp(); readExecInput(session, conn, input, ended) }()
	go func() {
		defer hangUp()
		for beats := time.Tick(execHeartbeat); ; {
			select {
			case <-beats:
				if send(api.ExecStreamingOutput{}) != nil {
					return
				}
			case <-session.Done():
				return
			}
		}
	}()
	code, err := node.Exec(session, request, input, emit)
	close(ended)
	if err == nil {
		_ = send(api.ExecStreamingOutput{Exited: true, Result: &api.ExecStreamingExitResult{ExitCode: code}})
		_ = conn.Close(websocket.StatusNormalClosure, "")
		return
	}
	reason := strings.ToValidUTF8(err.Error(), "?")
	if len(reason) > maxCloseReason {
		_ = emit(wire.ExecOutput{Stderr: true, Data: []byte(reason + "\r\n")})
		reason = "the command could not be run"
	}
	_ = conn.Close(websocket.StatusInternalError, reason)
}

// readExecInput returns when the client has gone. It discards what comes after the command has ended.
func readExecInput(session context.Context, conn *websocket.Conn, input chan<- wire.ExecInput, ended <-chan struct{}) {
	for {
		var frame api.ExecStreamingInput
		if wsjson.Read(session, conn, &frame) != nil {
			return
		}
		var item wire.ExecInput
		if frame.Stdin != nil {
			item.Stdin, item.End = frame.Stdin.Data, frame.Stdin.Close
		}
		if size := frame.TTYSize; size != nil {
			fit := func(n int) uint16 { return uint16(min(max(n, 0), math.MaxUint16)) }
			item.Size = &model.TerminalSize{Rows: fit(size.Height), Columns: fit(size.Width)}
		}
		select {
		case input <- item:
		case <-ended:
		case <-session.Done():
			return
		}
	}
}
