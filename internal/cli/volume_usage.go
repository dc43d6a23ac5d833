package cli

import (
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/berth-project/berth/internal/model"
)

// usage shows a sample in full, with its age.
func usage(sample *model.Sample) string {
	if sample == nil {
		return ""
	}
	text := fmt.Sprintf("%s of %s", humanize.IBytes(uint64(sample.Bytes.Used)), humanize.IBytes(uint64(sample.Bytes.Total)))
	if inodes := sample.Inodes; inodes != (model.Amount{}) {
		text += fmt.Sprintf(", %d of %d inodes", inodes.Used, inodes.Total)
	}
	return fmt.Sprintf("%s (measured %s)", text, humanize.Time(sample.At))
}

// usedShare is the part of what a task could fill that is taken, as df counts it.
func usedShare(sample *model.Sample) string {
	if sample == nil || sample.Bytes.Used+sample.Bytes.Available <= 0 {
		return ""
	}
	whole := sample.Bytes.Used + sample.Bytes.Available
	if sample.Bytes.Available == 0 {
		whole = max(whole, sample.Bytes.Total) // The plugin may have left it out.
	}
	return strconv.FormatFloat(100*float64(sample.Bytes.Used)/float64(whole), 'f', 0, 64) + "%"
}
