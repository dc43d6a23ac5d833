package nomadcompat

import (
	"path"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat/templating"
)

func toArtifacts(taskAt field, written []*api.TaskArtifact) (artifacts []model.Artifact) {
	for i, w := range written {
		at := taskAt.child("artifact").index(i)
		a := model.Artifact{
			Source: *w.GetterSource, Destination: at.child("destination").argument(*w.RelativeDest),
			Mode:    oneOf(at.child("mode"), model.ArtifactMode(*w.GetterMode), model.ArtifactAny, model.ArtifactFile, model.ArtifactDir),
			Options: w.GetterOptions, Headers: w.GetterHeaders, Insecure: *w.GetterInsecure, Chown: w.Chown,
		}
		// The node checks a source again, once its references are resolved.
		if source, err := model.ParseArtifactSource(a.Source); err != nil && !isReference(a.Source) {
			at.child("source").refuse("%v", err)
		} else if err == nil && source.Git && a.Mode == model.ArtifactFile {
			at.child("mode").refuse(`a Git repository is a directory; leave out mode = "file"`)
		}
		file := isolatedDirs.Replace(a.Destination)
		if a.Mode != model.ArtifactFile {
			file = path.Join(file, "file")
		}
		if _, ok := templating.Locate(file); !ok {
			at.child("destination").refuse(`destination must lie in the task's directories, and name a file with mode = "file"; begin it with local/, secrets/ or alloc/`)
		}
		artifacts = append(artifacts, a)
	}
	return artifacts
}
