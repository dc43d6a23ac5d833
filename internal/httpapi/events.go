package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/nomadcompat/events"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/server"
)

const (
	heartbeatEvery = 10 * time.Second
	// readerPatience is how long a reader may take over one frame before it is cut off.
	readerPatience = time.Minute
)

// eventFrame is one line of the stream. An empty one is a heartbeat.
type eventFrame struct {
	Index  int64          `json:",omitempty"`
	Events []events.Event `json:",omitempty"`
}

func (h *handler) streamEvents(w http.ResponseWriter, r *http.Request) error {
	keys, err := events.ParseTopics(r.URL.Query()["topic"])
	if err != nil {
		return err
	}
	// Clients send the largest index that there is to mean "from now on".
	from, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("index"), "0"), 10, 64)
	if err != nil {
		return problem.New(problem.Invalid, `the parameter "index" must be a whole number that is not negative`)
	}
	if err := refusePaging(r); err != nil {
		return err
	}
	wanted := namespace(r)
	filter := events.Filter{Keys: keys, Allows: func(_ api.Topic, namespace string) bool { return namespace == "" || covers(wanted, namespace) }}
	feed := h.server.Feed(int64(min(from, math.MaxInt64)))
	h.setIndex(w, feed.Index())
	w.Header().Set("Content-Type", "application/json")
	if err := h.follow(w, r, feed, filter); err != nil {
		_, _ = io.WriteString(w, err.Error()) // Nomad's client takes what is no frame for an error.
	}
	return nil
}

// follow sends frames until the reader goes. It also ends when the server has lost its quorum, since
// heartbeats would then pass a stale silence off as a quiet cluster.
func (h *handler) follow(w http.ResponseWriter, r *http.Request, feed *server.Feed, filter events.Filter) error {
	heartbeat := time.NewTicker(heartbeatEvery)
	defer heartbeat.Stop()
	atOnce := make(chan struct{})
	close(atOnce)
	err := sendFrame(w, eventFrame{})
	for err == nil {
		change, more := feed.Next()
		if change != nil {
			frame := eventFrame{Index: change.After.Index}
			if err := readmit(h.server.State(), r); err != nil {
				return err
			}
			frame.Events, err = events.Of(*change, filter, h.server.Plugins)
			if frame.Events = (sight{grantOf(r)}).events(*change, frame.Events); len(frame.Events) > 0 {
				err = sendFrame(w, frame)
			}
			more = atOnce
		}
		select {
		case <-more:
		case <-heartbeat.C:
			if err = cmp.Or(err, h.catchUp(r)); err == nil {
				err = sendFrame(w, eventFrame{})
			}
		case <-r.Context().Done():
			return context.Cause(r.Context())
		}
	}
	return err
}

func sendFrame(w http.ResponseWriter, frame eventFrame) error {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(readerPatience)) // A writer without deadlines is no socket.
	if err := json.NewEncoder(w).Encode(frame); err != nil {
		return err
	}
	return control.Flush()
}
