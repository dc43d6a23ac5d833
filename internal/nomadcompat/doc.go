// Package nomadcompat is the edge between Nomad's API structs and Berth's model.
//
// [ToJob] and [ToVolume] convert what clients send. Every field either takes effect
// or draws a finding that names it (G3); a test walks the structs to hold them to
// that. The views convert the other way, for replies.
package nomadcompat
