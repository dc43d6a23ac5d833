package sim

import (
	"maps"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire"
)

// told is what the leader has been told over one link.
type told struct {
	plugins     []model.PluginInstance
	allocs      map[model.AllocID]progress
	attachments []model.AttachmentReport
}

type progress struct {
	phase    model.Phase
	released bool
}

// report sends what differs from what was told, one report at a time.
func (k *link) report() {
	if k.reporting || !k.admitted {
		return
	}
	news := k.news()
	if news.Node == nil && news.Allocs == nil && news.Attachments == nil {
		return
	}
	k.reporting = true
	k.send(&k.up, func() {
		k.inTurn(func(done func()) {
			k.storeReport(news, func() {
				done()
				k.send(&k.down, func() {
					k.reporting = false
					k.agent.loop.poke()
				})
			})
		})
	})
}

// news returns what differs from what was told, and counts that as told.
func (k *link) news() (news wire.Report) {
	plugins, attachments := k.agent.plugins(), k.agent.attachmentReports()
	if !slices.EqualFunc(k.told.plugins, plugins, func(a, b model.PluginInstance) bool {
		return a.Alloc == b.Alloc && a.Healthy() == b.Healthy() && a.Since.Equal(b.Since)
	}) {
		news.Node = k.agent.describe()
	}
	for _, r := range k.agent.runners {
		if now := (progress{r.phase, r.released}); now != k.told.allocs[r.alloc.ID] {
			k.told.allocs[r.alloc.ID] = now
			news.Allocs = append(news.Allocs, r.status())
		}
	}
	if len(k.told.allocs) > len(k.agent.runners) {
		maps.DeleteFunc(k.told.allocs, func(id model.AllocID, _ progress) bool { return k.agent.runner(id) == nil })
	}
	for _, report := range attachments {
		if !slices.Contains(k.told.attachments, report) {
			news.Attachments = append(news.Attachments, report)
		}
	}
	k.told.plugins, k.told.attachments = plugins, attachments
	return news
}

func (k *link) storeReport(report wire.Report, done func()) {
	id := k.agent.id
	k.server.update(func(draft *model.Draft) bool {
		if k.ended {
			return false
		}
		if report.Node != nil && draft.Node(id) != nil {
			draft.Put(new(*report.Node))
		}
		for _, status := range report.Allocs {
			a, known := draft.Alloc(status.ID), draft.Status(status.ID)
			if a != nil && a.Node == id && !known.Released && (known.Phase != status.Phase || status.Released) {
				draft.Put(status.Following(draft.Status(status.ID)))
				draft.DependOn(a)
			}
		}
		for _, heard := range report.Attachments {
			k.decide.hear(draft, id, heard)
		}
		return true
	}, func(bool) { done() })
}

// mounted lists what the node has mounted, or may yet by its last assignment.
func (a *agent) mounted() (all []model.Mounted) {
	for _, v := range a.volumes {
		at, allocs := v.record.attachment, slices.Sorted(maps.Keys(v.have.Published))
		assigned := a.assigned(at.Handle).Attachment
		known := assigned != nil && assigned.ID == at.ID
		wanted := known && assigned.Phase == model.Attached
		if wanted {
			allocs = append(allocs, assigned.Users...)
		}
		if wanted || !v.have.Nothing() {
			all = append(all, model.Mounted{
				Attachment: at.ID, Handle: at.Handle, Volume: at.Volume, CSINode: at.CSINode, NeedsAttach: at.NeedsAttach,
				Allocs: allocs, Unwanted: known && assigned.Unwanted(),
			})
		}
	}
	return all
}

func (a *agent) attachmentReports() (reports []model.AttachmentReport) {
	if a.assignment == nil {
		return nil
	}
	for _, assigned := range a.assignment.Attachments {
		at := assigned.Attachment
		v, report := a.volume(at.Handle), model.AttachmentReport{Handle: at.Handle, ID: at.ID}
		switch {
		case v.record.attachment.ID != at.ID:
			continue
		case at.Unwanted():
			report.Released = v.have.Nothing()
		default:
			report.Filesystem, report.Grown = v.filesystem, v.have.Grown
		}
		reports = append(reports, report)
	}
	return reports
}
