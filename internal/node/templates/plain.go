package templates

import "github.com/berth-project/berth/internal/driver"

// Write puts content that is no template's at a destination, with the same care, for anyone to read.
func (d Dirs) Write(destination string, content []byte, owner driver.User) error {
	dir, name, err := d.locate(destination)
	if err != nil {
		return err
	}
	return file{content: content, mode: 0o644, owner: owner}.write(dir, name, owner)
}
