package node

import (
	"context"
	"encoding/json"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/check"
	"github.com/berth-project/berth/internal/plugincheck"
)

// check is the node's part of a plugin check, once the volume is mounted. It holds the volume
// until the caller has gone, who may first have to keep it from being deleted.
func (t *transferRunner) check(ctx context.Context, target model.HostPath, emit func([]byte) error) error {
	tell := func(event model.CheckEvent) {
		encoded, _ := json.Marshal(event) // It is plain data.
		_ = emit(encoded)                 // This fails only once ctx has ended.
	}
	claim := t.alloc.Claims[0]
	if why := plugincheck.Verify(ctx, target, claim.Capability, tell); why != nil {
		tell(check.Failure(model.StepVerify, why))
	} else {
		if endpoint, why := t.node.plugins.Find(claim.Handle.Plugin, model.NodePlugin); why == nil {
			plugincheck.Oddities(ctx, endpoint.Client, endpoint.Type, tell)
		}
		plugincheck.Exercise(ctx, target, claim.Handle.External, claim.Capability.Use, tell, func() {
			tell(check.Spared(claim.Handle.External))
		})
	}
	<-ctx.Done()
	return context.Cause(ctx)
}
