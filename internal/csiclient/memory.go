package csiclient

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/model"
)

const (
	// mostRemembered bounds the secrets, and the flags, that are remembered of one volume.
	mostRemembered = 64
	// A volume is remembered until there have been calls about mostVolumes others. Only
	// the controller that deletes one learns that it has gone.
	mostVolumes = 10000
)

// memory is what the plugin's process has been told in confidence about each volume. It may quote
// that in its answer to any later call, whose own record has other secrets and flags, or none (G10).
type memory struct {
	mu sync.Mutex
	// told has an entry for each name and one for each handle, since a call may know only one.
	// When it is full, it takes the place of older.
	told, older map[model.Traced]confidences
}

// confidences are oldest first.
type confidences struct{ secrets, flags []string }

func titles(volumes []model.Traced) (all []model.Traced) {
	for _, v := range volumes {
		if v.Volume.ID != "" {
			all = append(all, model.Traced{Volume: v.Volume})
		}
		if v.Handle.External != "" {
			all = append(all, model.Traced{Handle: v.Handle})
		}
	}
	return all
}

// recall notes what the subject holds, and returns it with all that was noted before.
func (m *memory) recall(s subject) subject {
	m.mu.Lock()
	defer m.mu.Unlock()
	secrets, flags := model.Secrets{}, slices.Clone(s.flags)
	values := slices.Collect(maps.Values(s.secrets))
	for _, title := range titles(s.volumes) {
		known, recent := m.told[title]
		if !recent {
			known = m.older[title]
		}
		known = confidences{latest(known.secrets, values), latest(known.flags, s.flags)}
		if len(known.secrets)+len(known.flags) > 0 {
			m.keep(title, known)
		}
		for _, value := range known.secrets {
			secrets[value] = value
		}
		flags = append(flags, known.flags...)
	}
	for _, value := range values {
		secrets[value] = value
	}
	s.secrets, s.flags = secrets, flags
	return s
}

func (m *memory) keep(title model.Traced, known confidences) {
	delete(m.older, title)
	if m.told[title] = known; len(m.told) > 2*mostVolumes {
		m.told, m.older = map[model.Traced]confidences{}, m.told
	}
}

func latest(known, news []string) []string {
	known = append(slices.DeleteFunc(known, func(old string) bool { return slices.Contains(news, old) }), news...)
	return known[max(len(known)-mostRemembered, 0):]
}

func (m *memory) forget(s subject) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, title := range titles(s.volumes) {
		delete(m.told, title)
		delete(m.older, title)
	}
}

// tidy is for words about the attachment that come in a reply, and not in an error.
func (m *memory) tidy(text string, at *model.Attachment) string {
	s := m.recall(attachmentSubject(at))
	return tidy(text, s.secrets, s.flags)
}

// intercept comes before any witness. Neither that nor the caller sees what is remembered.
func (m *memory) intercept(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	s, _ := ctx.Value(subjectKey{}).(subject)
	s = m.recall(s)
	err := invoke(s.in(ctx), method, request, reply, conn, options...)
	if err != nil {
		return status.Error(status.Code(err), model.Scrub(status.Convert(err).Message(), s.secrets, s.flags))
	}
	if method == csi.Controller_DeleteVolume_FullMethodName {
		m.forget(s)
	}
	return nil
}
