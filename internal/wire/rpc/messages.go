package rpc

import (
	"encoding/json"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire"
	"github.com/berth-project/berth/internal/wire/trust"
)

// The servers' methods. [Port.methods] says who may call each.
const (
	locateMethod    method[nothing, whereabouts]             = "Locate"
	certifyMethod   method[application, trust.Chain]         = "Certify"
	authorityMethod method[application, model.Authority]     = "Authority"
	linkMethod      method[greeting, order]                  = "Link"
	reportMethod    method[onLink[wire.Report], nothing]     = "Report"
	beatMethod      method[onLink[nothing], time.Duration]   = "Beat"
	leaveMethod     method[onLink[nothing], time.Duration]   = "Leave"
	lookupMethod    method[onLink[wire.Query], wire.Found]   = "Lookup"
	answerMethod    method[onLink[callID], frame]            = "Answer"
	relayMethod     method[model.NodeID, frame]              = "Relay"
	keysMethod      method[string, []string]                 = "Keys"
	addMemberMethod method[json.RawMessage, json.RawMessage] = "AddMember"
)

// whereabouts is what a server knows of the servers.
type whereabouts struct {
	Name    string
	Leading bool
	// Servers are addresses. The leader's is among them, if there is one.
	Servers []string
}

// application is a request to join. A node that has joined needs no secret.
type application struct {
	Node   model.NodeID `json:",omitempty"`
	Secret string       `json:",omitempty"`
}

type (
	linkID string
	callID uint64
)

// onLink is a request that belongs to a link.
type onLink[T any] struct {
	Link linkID
	Body T
}

// order is what the leader sends down a link. The first has the link's ID.
type order struct {
	Link       linkID           `json:",omitempty"`
	Servers    []string         `json:",omitempty"`
	Assignment *wire.Assignment `json:",omitempty"`
	// Patch is set if the assignment is not whole.
	Patch *patch `json:",omitempty"`
	// Call asks the node to open a stream, in which it learns what is wanted.
	Call callID `json:",omitempty"`
}

// frame is a message within a call to a node. The caller's first names the method and
// holds the request; the node's last holds the reply. Between them, either side may
// send the items of a stream.
type frame struct {
	Method string          `json:",omitempty"`
	Body   json.RawMessage `json:",omitempty"`
	Last   bool            `json:",omitempty"`
	// raw is an item that travels without encoding, in a frame that has nothing else.
	raw wire.Bytes
}
