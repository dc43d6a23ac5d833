package model

// Transfer is the direction in which a volume's files are streamed.
type Transfer string

// The transfers.
const (
	Export Transfer = "export"
	Import Transfer = "import"
	// PluginCheck writes to a temporary volume and reads it back. Its stream is of [CheckEvent].
	PluginCheck Transfer = "check"
)

// ImportDir is the directory, at the top of a volume, in which an import unpacks. It is
// no part of the volume's contents.
const ImportDir = ".berth-import"

// TransferSummary is what a transfer has done.
type TransferSummary struct {
	// Entries counts files, directories and links, apart from the top directory.
	Entries int64
	// Bytes counts the files' data, without their holes.
	Bytes int64
	// Notices say what was left out, or could not be kept.
	Notices []string `json:",omitempty"`
}

// Transfer is the direction of a job that Berth has made for a transfer, and otherwise empty.
func (s *JobSpec) Transfer() Transfer {
	if len(s.Groups) != 1 {
		return ""
	}
	return s.Groups[0].Transfer
}
