package plugins_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/volspec"
)

const jobSuffix, volumeSuffix = ".nomad.hcl", ".volume.hcl"

func TestEveryExampleIsAcceptedWithoutAFinding(t *testing.T) {
	checked := 0
	require.NoError(t, filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) != ".hcl" {
			return err
		}
		checked++
		t.Run(filepath.Base(path), func(t *testing.T) {
			if strings.HasSuffix(path, volumeSuffix) {
				readVolume(t, path)
			} else {
				readJob(t, path)
			}
		})
		return err
	}))
	require.NotZero(t, checked)
}

func TestEachJobServesItsVolume(t *testing.T) {
	jobs, err := filepath.Glob("*" + jobSuffix)
	require.NoError(t, err)
	require.NotEmpty(t, jobs)
	for _, path := range jobs {
		volume := readVolume(t, strings.TrimSuffix(path, jobSuffix)+volumeSuffix)
		var controller, node bool
		for _, task := range readJob(t, path).Groups[0].Tasks {
			if plugin := task.Plugin; plugin != nil && plugin.ID == volume.Plugin {
				controller = controller || plugin.Type.Serves(model.ControllerPlugin)
				node = node || plugin.Type.Serves(model.NodePlugin)
			}
		}
		assert.True(t, controller && node, "%s must serve plugin %q in both roles", path, volume.Plugin)
	}
}

func readJob(t *testing.T, path string) *model.JobSpec {
	t.Helper()
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := jobspec.Parse(jobspec.Input{Name: path, Source: source, Dir: filepath.Dir(path)})
	require.NoError(t, err)
	spec, findings := nomadcompat.ToJob(file.Job)
	require.Empty(t, findings, path)
	return spec
}

func readVolume(t *testing.T, path string) model.VolumeSpec {
	t.Helper()
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := volspec.Parse(path, source)
	require.NoError(t, err)
	_, spec, findings := nomadcompat.ToVolume(file.Volume, false)
	require.Empty(t, findings, path)
	return spec
}
