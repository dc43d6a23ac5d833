package local

// Formatter is the mkfs of a filesystem that the plugin can make.
type Formatter struct {
	FSType, Package string
	// Path is empty if it is not installed.
	Path string
}

// Formatters looks for each, as a create would.
func Formatters() (all []Formatter) {
	for _, f := range filesystems {
		path, _ := f.mkfs() // Its one error is that there is none.
		all = append(all, Formatter{FSType: f.name, Package: f.pkg, Path: path})
	}
	return all
}
