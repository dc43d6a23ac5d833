package httpapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// nodeOfAlloc finds the allocation that a request names, and the way to its node.
func (h *handler) nodeOfAlloc(r *http.Request) (*model.Alloc, wire.Operable, error) {
	a, err := findAlloc(h.server.State(), r)
	if err != nil {
		return nil, nil, err
	}
	node, err := h.server.Operable(a.Node)
	return a, node, err
}

func (h *handler) describeFiles(r *http.Request, list bool) ([]api.AllocFileInfo, error) {
	a, node, err := h.nodeOfAlloc(r)
	if err != nil {
		return nil, err
	}
	infos, err := node.Files(r.Context(), wire.FilesRequest{Alloc: a.ID, Path: r.URL.Query().Get("path"), List: list})
	views := make([]api.AllocFileInfo, len(infos))
	for i, info := range infos {
		views[i] = api.AllocFileInfo{
			Name: info.Name, IsDir: info.Mode.IsDir(), Size: info.Size, FileMode: info.Mode.String(),
			ModTime: info.Modified, ContentType: info.ContentType,
		}
	}
	return views, err
}

func (h *handler) listFiles(r *http.Request) ([]api.AllocFileInfo, error) {
	return h.describeFiles(r, true)
}

func (h *handler) statFile(r *http.Request) (api.AllocFileInfo, error) {
	views, err := h.describeFiles(r, false)
	if err != nil || len(views) != 1 {
		return api.AllocFileInfo{}, cmp.Or(err, errors.New("the node did not describe the file"))
	}
	return views[0], nil
}

// catFile also serves readat, which differs only in having an offset and a limit.
func (h *handler) catFile(w http.ResponseWriter, r *http.Request) error {
	return h.sendFile(&logStream{w: w, plain: true}, r, false)
}

func (h *handler) streamFile(w http.ResponseWriter, r *http.Request) error {
	follow, err := flagParameter(r, "follow")
	if err != nil {
		return err
	}
	return h.sendFile(&logStream{w: w}, r, follow || r.URL.Query().Get("follow") == "")
}

func (h *handler) sendFile(stream *logStream, r *http.Request, follow bool) error {
	query := r.URL.Query()
	backwards, errOrigin := fromEnd(r)
	offset, errOffset := numberParameter(r, "offset")
	limit, errLimit := numberParameter(r, "limit")
	switch {
	case query.Get("path") == "":
		return problem.New(problem.Invalid, `the parameter "path" must name a file`)
	case errOrigin != nil:
		return errOrigin
	case query.Get("limit") == "-1": // Nomad's clients say so for no limit.
		errLimit = nil
	}
	a, node, err := h.nodeOfAlloc(r)
	if err := cmp.Or(errOffset, errLimit, err); err != nil {
		return err
	}
	request := wire.ReadRequest{Alloc: a.ID, Path: query.Get("path"), Offset: offset, FromEnd: backwards, Limit: limit, Follow: follow}
	err = node.ReadFile(r.Context(), request, func(chunk wire.FileChunk) error {
		switch {
		case len(chunk.Data) > 0:
			return stream.emit(wire.LogChunk{File: request.Path, Offset: chunk.Offset, Data: chunk.Data})
		case chunk.Event != "":
			// A client that has gone fails the flush too.
			_ = json.NewEncoder(stream.w).Encode(api.StreamFrame{File: request.Path, Offset: chunk.Offset, FileEvent: string(chunk.Event)})
		}
		return stream.flush()
	})
	if err != nil && stream.begun {
		panic(http.ErrAbortHandler) // Nothing else tells every client that the file is incomplete.
	}
	return err
}
