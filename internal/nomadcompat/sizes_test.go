package nomadcompat_test

import (
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/capped"
)

func inJob(give func(p jobParts, text string)) func(string) error {
	return func(text string) error {
		_, findings := convertChanged(func(p jobParts) { give(p, text) })
		return findings.Err()
	}
}

func inVolume(give func(v *api.CSIVolume, text string)) func(string) error {
	return func(text string) error {
		volume := acceptedVolume()
		give(volume, text)
		_, _, findings := nomadcompat.ToVolume(volume, true)
		return findings.Err()
	}
}

func asPayload(text string) error {
	parent, _ := nomadcompat.ToJob(&api.Job{
		ID: new("j"), Type: new("batch"), ParameterizedJob: &api.ParameterizedJobConfig{}, TaskGroups: many(1, plainGroup),
	})
	_, err := nomadcompat.ToDispatched(parent, "j/1", &api.JobDispatchRequest{Payload: []byte(text)})
	return err
}

// entry is a map whose key and value are the text together.
func entry(text string) map[string]string { return map[string]string{text[:1]: text[1:]} }

func TestSizesAreLimited(t *testing.T) {
	const longName, largeMap = "longer than 128 bytes", "CSI's limit of 4096 bytes"
	capped.Run(t, func() {
		for what, c := range map[string]struct {
			most    int
			refusal string
			submit  func(text string) error
		}{
			"job":        {128, longName, inJob(func(p jobParts, text string) { p.job.ID = &text })},
			"group":      {128, longName, inJob(func(p jobParts, text string) { p.group.Name = &text })},
			"task":       {128, longName, inJob(func(p jobParts, text string) { p.task.Name = text })},
			"volume":     {128, longName, inVolume(func(v *api.CSIVolume, text string) { v.ID = text })},
			"plugin":     {63, "at most 63", inVolume(func(v *api.CSIVolume, text string) { v.PluginID = text })},
			"parameters": {4 << 10, largeMap, inVolume(func(v *api.CSIVolume, text string) { v.Parameters = entry(text) })},
			"context":    {4 << 10, largeMap, inVolume(func(v *api.CSIVolume, text string) { v.Context = entry(text) })},
			"secrets":    {4 << 10, largeMap, inVolume(func(v *api.CSIVolume, text string) { v.Secrets = entry(text) })},
			"mount flags": {4 << 10, largeMap, inVolume(func(v *api.CSIVolume, text string) {
				v.MountOptions = &api.CSIMountOptions{MountFlags: []string{text[:1], text[1:]}}
			})},
			"payload": {16 << 10, "may have 16384", asPayload},
			"items": {64 << 10, "the limit is 64 KiB", func(text string) error {
				return nomadcompat.CheckVariable("v", &api.Variable{Items: entry(text)})
			}},
			"path": {128, "1 to 128 letters", func(text string) error {
				return nomadcompat.CheckVariable(text, &api.Variable{Items: entry("kv")})
			}},
		} {
			assert.NoError(t, c.submit(strings.Repeat("x", c.most)), what)
			for _, size := range []int{c.most + 1, 4 << 20} {
				assert.ErrorContains(t, c.submit(strings.Repeat("x", size)), c.refusal, what)
			}
		}
	})
}
