package model_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/seeded"
)

// recordsNamed returns a record of each kind whose path holds two names that a user or a plugin chose.
func recordsNamed(a, b string) []model.Record {
	const node = "11111111-2222-3333-4444-555555555555"
	job, volume := model.JobKey{Namespace: a, ID: b}, model.VolumeKey{Namespace: a, ID: b}
	handle := model.Handle{Plugin: model.PluginID(a), External: model.ExternalID(b)}
	return []model.Record{
		&model.Job{Key: job}, &model.JobSpec{Key: job, Version: 1}, &model.JobSpec{Key: job, Version: 10}, &model.Deployment{Job: job},
		&model.Annals{Job: job}, &model.Launches{Job: job}, &model.Volume{Key: volume}, &model.Runs{Volume: volume},
		&model.Guard{Handle: handle}, &model.Attachment{Handle: handle, Node: node}, &model.Fill{Handle: handle},
		&model.Strangers{Handle: handle}, &model.Ailment{Handle: handle},
	}
}

// A record's path is a key of the store and never a file's, so a dot in it means nothing.
func TestRecordsNeverShareAPath(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		// Each way to cut one text in two gives other names, which a careless join would confuse.
		text := strings.Join(rapid.SliceOfN(seeded.Name(), 3, 3).Draw(t, "names"), "/")
		owners, plain := map[string]string{}, recordsNamed("a", "b")
		for cut := range min(len(text), 12) {
			for _, b := range []string{text[cut:], text[cut+1:]} {
				for i, record := range recordsNamed(text[:cut], b) {
					path, owner := record.Path(), fmt.Sprintf("%d %q %q", i, text[:cut], b)
					require.Empty(t, owners[path], "%s has its path too", owner)
					owners[path] = owner

					blank, err := model.NewRecord(path)
					require.NoError(t, err)
					require.Equal(t, reflect.TypeOf(record), reflect.TypeOf(blank))
					require.Equal(t, strings.Count(plain[i].Path(), "/"), strings.Count(path, "/"), "a name is one segment")
					require.LessOrEqual(t, len(path), 3*len(text)+64)
				}
			}
		}
	})
}
