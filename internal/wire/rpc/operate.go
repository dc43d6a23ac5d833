package rpc

import (
	"context"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire"
)

const (
	execCall        nodeCall[wire.ExecRequest, wire.ExecInput, wire.ExecOutput, int] = "Exec"
	filesCall       nodeCall[wire.FilesRequest, nothing, nothing, []wire.FileInfo]   = "Files"
	readFileCall    nodeCall[wire.ReadRequest, nothing, wire.FileChunk, nothing]     = "ReadFile"
	machineLoadCall nodeCall[nothing, nothing, nothing, model.MachineLoad]           = "MachineLoad"
	traceCall       nodeCall[model.Traced, nothing, nothing, []model.Exchange]       = "Trace"
)

func serveExec(ctx context.Context, node wire.Node, request wire.ExecRequest, input <-chan wire.ExecInput, emit func(wire.ExecOutput) error) (int, error) {
	return node.Exec(ctx, request, input, emit)
}

func serveReadFile(ctx context.Context, node wire.Node, request wire.ReadRequest, _ <-chan nothing, emit func(wire.FileChunk) error) (nothing, error) {
	return nothing{}, node.ReadFile(ctx, request, emit)
}

func serveMachineLoad(ctx context.Context, node wire.Node, _ nothing, _ <-chan nothing, _ func(nothing) error) (model.MachineLoad, error) {
	return node.MachineLoad(ctx)
}

// Exec implements [wire.Node].
func (n remoteNode) Exec(ctx context.Context, request wire.ExecRequest, input <-chan wire.ExecInput, emit func(wire.ExecOutput) error) (int, error) {
	return execCall.call(ctx, n.open, request, input, emit)
}

// Files implements [wire.Node].
func (n remoteNode) Files(ctx context.Context, request wire.FilesRequest) ([]wire.FileInfo, error) {
	return filesCall.call(ctx, n.open, request, nil, nil)
}

// ReadFile implements [wire.Node].
func (n remoteNode) ReadFile(ctx context.Context, request wire.ReadRequest, emit func(wire.FileChunk) error) error {
	_, err := readFileCall.call(ctx, n.open, request, nil, emit)
	return err
}

// Trace implements [wire.Node].
func (n remoteNode) Trace(ctx context.Context, about model.Traced) ([]model.Exchange, error) {
	return traceCall.call(ctx, n.open, about, nil, nil)
}

// MachineLoad implements [wire.Node].
func (n remoteNode) MachineLoad(ctx context.Context) (model.MachineLoad, error) {
	return machineLoadCall.call(ctx, n.open, nothing{}, nil, nil)
}
