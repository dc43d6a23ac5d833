package nomadcompat

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// The forms of a segment's parts (C40).
var (
	segmentDomain = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$`)
	segmentWord   = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$`)
)

const segmentWordRule = `at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end`

func toTopologyRequest(at field, written *api.CSITopologyRequest) *model.TopologyRequest {
	if written == nil {
		return nil
	}
	required, preferred := at.child("required").child("topology"), at.child("preferred").child("topology")
	request := &model.TopologyRequest{
		Required:  toTopologies(required, written.Required),
		Preferred: toTopologies(preferred, written.Preferred),
	}
	for i, topology := range request.Preferred {
		same := func(other model.Topology) bool { return maps.Equal(foldKeys(topology), foldKeys(other)) }
		if len(request.Required) > 0 && !slices.ContainsFunc(request.Required, same) {
			preferred.index(i).refuse("a preferred topology must also be among the required ones; add it there") // C38
		}
	}
	return request
}

// toTopologies keeps nil and empty apart, since Terraform replaces a volume over the difference.
func toTopologies(at field, written []*api.CSITopology) []model.Topology {
	if written == nil {
		return nil
	}
	topologies := make([]model.Topology, len(written))
	for i, topology := range written {
		topologies[i] = toTopology(at.index(i).child("segments"), orZero(topology).Segments)
	}
	return topologies
}

func toTopology(at field, segments map[string]string) model.Topology {
	if len(segments) == 0 {
		at.refuse(`a topology needs segments, like segments { zone = "a" }`)
	}
	if len(foldKeys(segments)) < len(segments) {
		at.refuse("two keys in segments differ only in case, which CSI ignores; keep one")
	}
	for _, key := range sortedKeys(segments) {
		domain, name, prefixed := strings.Cut(key, "/")
		if !prefixed {
			name = key
		}
		if !segmentWord.MatchString(name) || prefixed && !segmentDomain.MatchString(domain) {
			at.key(key).refuse(`segment key %q must be %s, after an optional lower-case "domain/"`, key, segmentWordRule)
		}
		if !segmentWord.MatchString(segments[key]) {
			at.key(key).refuse("the value of segment %q must be %s", key, segmentWordRule)
		}
	}
	return toPluginMap(at, segments)
}

func foldKeys(topology model.Topology) model.Topology {
	folded := model.Topology{}
	for key, value := range topology {
		folded[strings.ToLower(key)] = value
	}
	return folded
}
