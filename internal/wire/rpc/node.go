package rpc

import (
	"context"
	"errors"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// A method of [wire.Node] needs a name here, a row in nodeHandlers and a method of
// remoteNode. It then works over links and through the relay.
const (
	controllerCall nodeCall[model.Call, nothing, nothing, model.Reply]              = "Controller"
	loadCall       nodeCall[model.AllocID, nothing, nothing, map[string]model.Load] = "Load"
	sampleCall     nodeCall[model.Handle, nothing, nothing, *model.Sample]          = "Sample"
	logsCall       nodeCall[wire.LogRequest, nothing, wire.LogChunk, nothing]       = "Logs"

	controlCall nodeCall[wire.Control, nothing, nothing, []string] = "Control"

	transferCall nodeCall[wire.TransferRequest, wire.Bytes, wire.Bytes, model.TransferSummary] = "Transfer"
)

var nodeHandlers = []nodeHandler{
	plainHandler(controllerCall, wire.Node.Controller),
	plainHandler(controlCall, wire.Node.Control),
	plainHandler(loadCall, wire.Node.Load),
	plainHandler(filesCall, wire.Node.Files),
	plainHandler(traceCall, wire.Node.Trace),
	machineLoadCall.handler(serveMachineLoad),
	readFileCall.handler(serveReadFile),
	execCall.handler(serveExec),
	transferCall.handler(func(
		ctx context.Context, node wire.Node, request wire.TransferRequest, input <-chan wire.Bytes, emit func(wire.Bytes) error,
	) (model.TransferSummary, error) {
		return node.Transfer(ctx, request, input, emit)
	}),
	plainHandler(sampleCall, wire.Node.Sample),
	logsCall.handler(func(ctx context.Context, node wire.Node, request wire.LogRequest, _ <-chan nothing, emit func(wire.LogChunk) error) (nothing, error) {
		return nothing{}, node.Logs(ctx, request, emit)
	}),
}

// remoteNode is a node at the other end of the streams that it opens.
type remoteNode struct {
	open   opener
	assign func(wire.Assignment)
}

// Assign implements [wire.Node].
func (n remoteNode) Assign(assignment wire.Assignment) { n.assign(assignment) }

// Controller implements [wire.Node]. Without the node's own word, the outcome is unknown.
func (n remoteNode) Controller(ctx context.Context, call model.Call) (model.Reply, error) {
	reply, err := controllerCall.call(ctx, n.open, call, nil, nil)
	if _, lost := errors.AsType[brokenError](err); lost || err != nil && ctx.Err() != nil {
		return reply, problem.New(problem.PluginUnanswered, "the controller's node did not answer: %v", err)
	}
	return reply, err
}

// Control implements [wire.Node].
func (n remoteNode) Control(ctx context.Context, request wire.Control) ([]string, error) {
	return controlCall.call(ctx, n.open, request, nil, nil)
}

// Load implements [wire.Node].
func (n remoteNode) Load(ctx context.Context, id model.AllocID) (map[string]model.Load, error) {
	return loadCall.call(ctx, n.open, id, nil, nil)
}

// Sample implements [wire.Node].
func (n remoteNode) Sample(ctx context.Context, h model.Handle) (*model.Sample, error) {
	return sampleCall.call(ctx, n.open, h, nil, nil)
}

// Logs implements [wire.Node].
func (n remoteNode) Logs(ctx context.Context, request wire.LogRequest, emit func(wire.LogChunk) error) error {
	_, err := logsCall.call(ctx, n.open, request, nil, emit)
	return err
}

// Transfer implements [wire.Node].
func (n remoteNode) Transfer(
	ctx context.Context, request wire.TransferRequest, input <-chan wire.Bytes, emit func(wire.Bytes) error,
) (model.TransferSummary, error) {
	return transferCall.call(ctx, n.open, request, input, emit)
}
