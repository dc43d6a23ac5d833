package volumes

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/csiclient"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/node/plugins"
	"github.com/berth-project/berth/internal/plan/mounts"
)

// samplePause is how often a volume is measured while nobody asks.
const samplePause = time.Minute

// usage is how full a volume is.
type usage struct {
	// reported changes only for a sample that is worth storing.
	reported *model.Sample
	asked    time.Time
}

// inquiry is all that a look at a published volume takes.
type inquiry struct {
	plugins  *plugins.Set
	endpoint plugins.Endpoint
	call     csiclient.NodeCall
	gauge    *mount.Eye
}

// inquiry returns nil unless the volume is published, and no step is under way. The caller holds the lock.
func (m *Manager) inquiry(v *volume) *inquiry {
	s := m.situation(v)
	if s.attachment == nil || s.noPlugin != nil || v.stepping || m.lapsed(v) {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(v.have.Published)) {
		if v.have.Published[id] == mounts.Done {
			call := csiclient.NodeCall{Attachment: s.attachment, Staging: v.record.Staging, Target: v.record.Targets[id]}
			return &inquiry{plugins: m.Plugins, endpoint: s.endpoint, call: call, gauge: &v.gauge}
		}
	}
	return nil
}

// inTurn calls ask once no other call on the volume is in flight, unless ctx ends first.
func (q *inquiry) inTurn(ctx context.Context, ask func()) {
	if done, err := q.plugins.Turn(ctx, q.call.Attachment.Handle); err == nil {
		defer done()
		ask()
	}
}

// measure asks the kernel only if the plugin has no figures. After a mere failure it does not,
// since the kernel's may be those of a whole share.
func (q *inquiry) measure(ctx context.Context) (sample *model.Sample, condition model.Condition) {
	q.inTurn(ctx, func() {
		answered := true
		if q.endpoint.Info.Stats {
			sample, condition, answered = q.endpoint.Client.Stats(ctx, q.call)
		}
		if sample == nil && answered && q.call.Attachment.Capability.Attachment == model.FileSystem {
			sample = q.gauge.Measure(ctx, q.call.Target)
		}
	})
	return sample, condition
}

// keep has the sample reported if it tells something new, or is the last. The caller holds the lock.
func (m *Manager) keep(v *volume, sample *model.Sample, last bool) {
	v.usage.asked = time.Now()
	if sample != nil && (last || sample.Outdates(v.usage.reported)) {
		v.usage.reported = sample
		m.Changed()
	}
}

// Sample measures the storage now, or returns nil if it cannot.
func (m *Manager) Sample(ctx context.Context, h model.Handle) *model.Sample {
	m.mu.Lock()
	var q *inquiry
	v := m.volumes[h]
	if v != nil && v.health.sight.State <= model.MountAlive {
		q = m.inquiry(v)
	}
	m.mu.Unlock()
	if q == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	sample, _ := q.measure(ctx)
	if sample != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.keep(v, sample, false)
	}
	return sample
}

// farewell returns the inquiry for a last sample, if the action undoes the last good publication.
func (m *Manager) farewell(v *volume, action mounts.Action) *inquiry {
	if action.Step != model.StepUnpublish || len(v.have.Published) > 1 || v.health.sight.State > model.MountAlive {
		return nil
	}
	return m.inquiry(v)
}

func (m *Manager) sampleLast(ctx context.Context, v *volume, q *inquiry) {
	ctx, cancel := context.WithTimeout(ctx, briefly)
	defer cancel()
	sample, _ := q.measure(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.keep(v, sample, true)
}
