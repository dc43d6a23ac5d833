package wire

import "github.com/berth-project/berth/internal/model"

// TransferRequest asks for the stream of a transfer's allocation, which serves one request.
type TransferRequest struct {
	Alloc model.AllocID
	// Replace lets an import delete the volume's files.
	Replace bool
}

// Bytes is a piece of an archive, which travels as it is.
//
// From a node, an empty one comes first and says that the volume is mounted; each is valid
// only during the call that delivers it. To a node, an empty one comes last and says that
// nothing was cut off; each is valid until the next has been received.
type Bytes []byte
