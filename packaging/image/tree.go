package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
)

const berthPath = "/usr/bin/berth"

// tools are the programs that the local plugin runs, with the packages that have them.
var tools = map[string]string{
	"mkfs.ext4": "e2fsprogs", "e2fsck": "e2fsprogs", "resize2fs": "e2fsprogs",
	"mkfs.xfs": "xfsprogs", "mkfs.btrfs": "btrfs-progs", "btrfstune": "btrfs-progs",
}

type file struct {
	content []byte
	mode    int64
}

// tree is the image's regular files, by absolute path.
type tree map[string]file

func gather(berth string) (tree, error) {
	t := tree{
		"/etc/passwd":        {[]byte("root:x:0:0::/:\n"), 0o644},
		"/etc/group":         {[]byte("root:x:0:\n"), 0o644},
		"/etc/nsswitch.conf": {[]byte("hosts: files dns\n"), 0o644},
	}
	if err := t.addProgram(berthPath, berth); err != nil {
		return nil, err
	}
	for program, pkg := range tools {
		source, found := find(program)
		if !found {
			return nil, fmt.Errorf("%s is not installed: install the package %s", program, pkg)
		}
		if err := t.addProgram("/usr/sbin/"+program, source); err != nil {
			return nil, err
		}
	}
	// With this, the image formats ext4 as the machine does.
	if err := t.add("/etc/mke2fs.conf", "/etc/mke2fs.conf", 0o644); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return t, nil
}

// find also looks in sbin, which an ordinary user's PATH lacks.
func find(program string) (source string, found bool) {
	for _, dir := range []string{"", "/usr/sbin", "/sbin"} {
		if source, err := exec.LookPath(path.Join(dir, program)); err == nil {
			return source, true
		}
	}
	return "", false
}

func (t tree) add(target, source string, mode int64) error {
	content, err := os.ReadFile(source)
	if err == nil {
		t[target] = file{content, mode}
	}
	return err
}

// addProgram also adds the loader and the libraries, each where the loader found it.
func (t tree) addProgram(target, source string) error {
	libraries, err := librariesOf(source)
	if err != nil {
		return fmt.Errorf("list the libraries of %s: %w", source, err)
	}
	for _, library := range libraries {
		if err := t.add(library, library, 0o755); err != nil {
			return err
		}
	}
	return t.add(target, source, 0o755)
}

func librariesOf(program string) ([]string, error) {
	binary, err := elf.Open(program)
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	if binary.Section(".interp") == nil {
		return nil, nil
	}
	out, err := exec.Command("ldd", program).Output()
	if err != nil {
		return nil, err
	}
	if bytes.Contains(out, []byte("not found")) {
		return nil, fmt.Errorf("one is missing:\n%s", out)
	}
	return slices.DeleteFunc(strings.Fields(string(out)), func(word string) bool { return !path.IsAbs(word) }), nil
}

// tar returns the tree as a layer, in which root owns everything and nothing has a date.
func (t tree) tar() ([]byte, error) {
	headers := map[string]tar.Header{"/tmp": {Typeflag: tar.TypeDir, Mode: 0o1777}}
	for name, f := range t {
		headers[name] = tar.Header{Typeflag: tar.TypeReg, Mode: f.mode, Size: int64(len(f.content))}
		for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
			headers[dir] = tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}
		}
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		header := headers[name]
		header.Name = name[1:]
		if err := archive.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(t[name].content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return layer.Bytes(), err
}
