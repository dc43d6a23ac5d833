package daemon

import (
	"errors"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/berth-project/berth/internal/model"
)

// artifactKeys reads the client's artifact block.
func (r *configReader) artifactKeys(s setting) {
	if r.config.Client.Artifacts == nil {
		r.config.Client.Artifacts = new(model.DefaultArtifactLimits())
	}
	limits := r.config.Client.Artifacts
	r.block(configRules{
		"http_read_timeout":              r.duration(&limits.HTTPTimeout, 0),
		"git_timeout":                    r.duration(&limits.GitTimeout, 0),
		"http_max_size":                  configValue(r, &limits.HTTPBytes, parseArtifactSize),
		"decompression_size_limit":       configValue(r, &limits.UnpackedBytes, parseArtifactSize),
		"decompression_file_count_limit": r.number(&limits.Files, 0, math.MaxInt32),
	}, `disable_artifact_inspection disable_filesystem_isolation filesystem_isolation_extra_paths gcs_timeout
		hg_timeout s3_timeout set_environment_variables`)(s)
}

func parseArtifactSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size >= math.MaxInt64 {
		return 0, errors.New(`write a size like "10GB", or "0" for no limit`)
	}
	return int64(size), nil
}
