package nomadcompat_test

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/manual"
)

// circumstantial is a warning about a field that works elsewhere, as path does in an http check.
var circumstantial = regexp.MustCompile(`ha(s|ve) no effect (in|on|with|without|while|above|unless|outside|except) |nothing forwards|is plain text`)

// outright is the refusal of a field, and not just of some of its values.
var outright = regexp.MustCompile(`^\w+ is not supported yet$`)

func statusOf(findings nomadcompat.Findings) manual.Status {
	status := manual.Supported
	for _, f := range findings {
		if outright.MatchString(f.Message) {
			return manual.Refused
		} else if !f.Refusal && !circumstantial.MatchString(f.Message) {
			status = manual.Noticed
		}
	}
	return status
}

// spellings are the names in a file of the fields whose tags do not give them.
var spellings = map[string]string{
	"ID": "id", "Name": "name", "Namespace": "namespace", "Identity": "identity",
	"ReservedPorts": "port", "DynamicPorts": "port",
	"RequestedCapabilities": "capability", "RequestedTopologies": "topology_request",
	"RequestedCapacityMin": "capacity_min", "RequestedCapacityMax": "capacity_max",
}

// nameOf is empty for a block's label, and the name in JSON for a field that no file can set.
func nameOf(f reflect.StructField) string {
	name, kind, _ := strings.Cut(f.Tag.Get("hcl"), ",")
	if kind == "label" {
		return ""
	}
	return cmp.Or(spellings[f.Name], strings.Trim(name, "-"), f.Name)
}

func TestEveryVolumeFieldIsMappedRefusedOrWarnedAbout(t *testing.T) {
	volumes := volumeFields().table(t, "the top")
	for key, missing := range nomadcompat.ReservedParameters() {
		status := manual.Supported
		if missing != "" {
			status = manual.Refused
		}
		volumes.Add("Berth's own", strings.Replace(strings.TrimPrefix(key, "berth/"), "mutable/KEY", "mutable_parameters", 1), status)
	}
	volumes.Check(t, "volume")
}

func TestEveryDriverOptionIsListed(t *testing.T) {
	var drivers manual.Table
	for _, driver := range slices.Sorted(maps.Keys(nomadcompat.DriverOptions)) {
		for status, options := range [...][]string{
			manual.Supported: nomadcompat.DriverOptions[driver],
			manual.Noticed:   slices.Collect(maps.Keys(nomadcompat.IdleOptions[driver])),
			manual.Refused:   nomadcompat.LaterOptions[driver],
		} {
			for _, option := range options {
				drivers.Add(string(driver), option, manual.Status(status))
			}
		}
	}
	drivers.Check(t, "drivers")
}

// table lists what the walk finds. A block that may stand in several places is listed once.
func (w fieldWalk[T]) table(t *testing.T, top string) *manual.Table {
	type entry struct {
		owner, inner reflect.Type
		name         string
		status       manual.Status
	}
	var entries []entry
	heeded := map[reflect.Type]bool{}
	w.visit = func(owner reflect.Type, f reflect.StructField, inner reflect.Type, findings nomadcompat.Findings) {
		if name, status := nameOf(f), statusOf(findings); name != "" && !slices.Contains(w.ignored, owner.Name()+"."+f.Name) {
			entries = append(entries, entry{owner, inner, name, status})
			heeded[owner] = heeded[owner] || status != manual.Noticed
		}
	}
	w.run(t)
	table, blocks := new(manual.Table), map[reflect.Type]string{reflect.TypeFor[T](): top, reflect.TypeFor[api.CSITopology](): "topology"}
	for _, e := range entries {
		if inUse, isBlock := heeded[e.inner]; isBlock && !inUse {
			e.status = manual.Noticed
		}
		if blocks[e.inner] = cmp.Or(blocks[e.inner], e.name); heeded[e.owner] {
			table.Add(blocks[e.owner], e.name, e.status)
		}
	}
	return table
}
