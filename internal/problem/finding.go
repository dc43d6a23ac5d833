package problem

// Finding is a remark on one field of a submitted job or volume.
type Finding struct {
	// Path names the field as a file spells it, such as
	// group["db"].task["main"].volume_mount[0].destination. Labelled blocks go by
	// label, repeated ones by position, and the empty path is the whole document.
	Path    string
	Message string
	// Refusal is false for a warning, which does not stop the submission.
	Refusal bool
}

func (f Finding) String() string {
	if f.Path == "" {
		return f.Message
	}
	return f.Path + ": " + f.Message
}
