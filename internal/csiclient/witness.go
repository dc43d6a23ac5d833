package csiclient

import (
	"context"
	"path"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/berth-project/berth/internal/model"
)

// Witness is told of each call when it ends. Of one that may change a volume, it is also told when
// it begins. A call that is about no volume comes without its request and reply. It must not block.
type Witness func(call model.Exchange, about []model.Traced)

// subject is what the calls under a context are about, and what they must not show. That is more
// than a request holds: a plugin may quote the flags of the mount in its answer to an unmount.
type subject struct {
	volumes  []model.Traced
	secrets  model.Secrets
	flags    model.MountFlags
	periodic bool
}

type subjectKey struct{}

func (s subject) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, subjectKey{}, s)
}

func attachmentSubject(at *model.Attachment) subject {
	return subject{volumes: []model.Traced{{Volume: at.Volume, Handle: at.Handle}}, secrets: at.Secrets, flags: at.Capability.Flags}
}

// watching is the context of a periodic look at the attachment.
func watching(ctx context.Context, at *model.Attachment) context.Context {
	s := attachmentSubject(at)
	s.periodic = true
	return s.in(ctx)
}

func callSubject(call model.Call) (s subject) {
	switch {
	case call.Attachment != nil:
		return attachmentSubject(call.Attachment)
	case call.Snapshot != nil:
		snap := call.Snapshot
		for _, m := range snap.Members {
			s.volumes = append(s.volumes, model.Traced{
				Volume: model.VolumeKey{Namespace: snap.Namespace, ID: m.Volume}, Handle: model.Handle{Plugin: snap.Key.Plugin, External: m.Source},
			})
		}
		s.secrets = snap.Secrets
	case call.Volume != nil:
		v, spec := call.Volume, &call.Volume.Spec
		if v.Work != nil && call.Step == v.Work.Step {
			spec = &v.Work.Spec
		}
		s = subject{volumes: []model.Traced{{Volume: v.Key, Handle: v.Handle()}}, secrets: spec.Secrets, flags: spec.Options.Flags}
	}
	return s
}

func (w Witness) intercept(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	s, _ := ctx.Value(subjectKey{}).(subject)
	show := func(message any) []byte {
		if m, ok := message.(proto.Message); ok && len(s.volumes) > 0 {
			return s.show(m)
		}
		return nil
	}
	call := model.Exchange{Method: path.Base(method), Request: show(request), Code: model.InFlight, Periodic: s.periodic}
	call.At = time.Now()
	if len(s.volumes) > 0 && !s.periodic {
		w(call, s.volumes)
	}
	err := invoke(ctx, method, request, reply, conn, options...)
	call.Duration, call.Code = time.Since(call.At), status.Code(err).String()
	if err == nil {
		call.Reply = show(reply)
	} else if len(s.volumes) > 0 {
		call.Error = tidy(status.Convert(err).Message(), s.secrets, s.flags)
	}
	w(call, s.volumes)
	return err
}
