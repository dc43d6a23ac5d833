package attach

import "github.com/berth-project/berth/internal/model"

// keepSample stores a sample that tells something new, and the last one of an attachment.
func keepSample(draft *model.Draft, at *model.Attachment, sample *model.Sample) {
	if sample == nil || at.Phase == model.Stale || at.Stray {
		return
	}
	if old := draft.Fill(at.Handle).Sample; sample.Outdates(old) || at.Unwanted() && sample.At.After(old.At) {
		draft.Put(&model.Fill{Handle: at.Handle, Sample: sample})
		draft.DependOn(at)
	}
}
