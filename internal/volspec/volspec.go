// Package volspec reads volume files, in HCL1 or JSON, into the API's volume.
// It checks the form of a file; whether the volume makes sense is the server's call.
//
// A volume file holds secrets and mount flags, so no message here quotes a value.
package volspec

import (
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/problem/userfile"
	"github.com/berth-project/berth/internal/syntax"
)

// File is a parsed volume file.
type File struct {
	Volume    *api.CSIVolume
	Positions userfile.Positions
}

// Parse reads a volume file. The error has one "file:line:col: message" line per mistake.
func Parse(name string, source []byte) (*File, error) {
	root, err := syntax.Parse(name, source)
	if err != nil {
		return nil, err
	}
	d := &decoder{positions: userfile.Positions{"": root.Place}}
	if len(root.Children) == 0 {
		d.mistakes.Add(root.Place, "the file describes no volume; it needs at least id, plugin_id and a capability block")
	}
	volume := d.volume(root)
	if err := d.mistakes.Err(); err != nil {
		return nil, err
	}
	return &File{Volume: volume, Positions: d.positions}, nil
}
