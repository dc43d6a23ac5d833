// Image builds the container image of the built-in CSI plugins, as an archive for
// `docker load`. It takes the programs and their libraries from this machine, and needs
// no daemon and no network. The same files give the same archive.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const repository = "berth-csi"

func main() {
	berth := flag.String("berth", "bin/berth", "the `PATH` of the berth binary")
	archive := flag.String("o", "bin/berth-csi.tar", "the `PATH` of the archive to write")
	flag.Parse()
	tag, err := build(*berth, *archive)
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
	fmt.Println(*archive, "holds", tag)
}

// build writes the archive, and returns the name of the image in it.
func build(berth, archive string) (string, error) {
	version, err := versionOf(berth)
	if err != nil {
		return "", err
	}
	tag, err := name.NewTag(repository + ":" + version)
	if err != nil {
		return "", fmt.Errorf("name the image: %w", err)
	}
	files, err := gather(berth)
	if err != nil {
		return "", err
	}
	image, err := assemble(files, version)
	if err != nil {
		return "", fmt.Errorf("assemble the image: %w", err)
	}
	if err := tarball.WriteToFile(archive, tag, image); err != nil {
		return "", errors.Join(fmt.Errorf("write %s: %w", archive, err), os.Remove(archive))
	}
	return tag.String(), nil
}

// versionOf asks the binary, so that the tag cannot disagree with it.
func versionOf(berth string) (string, error) {
	out, err := exec.Command(berth, "version").Output()
	if err != nil {
		return "", fmt.Errorf("ask %s for its version: %w", berth, err)
	}
	words := strings.Fields(string(out))
	if len(words) < 2 {
		return "", fmt.Errorf("%s gives its version as %q", berth, out)
	}
	return strings.TrimPrefix(words[1], "v"), nil
}

func assemble(files tree, version string) (v1.Image, error) {
	layer, err := files.tar()
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{berthPath},
			Cmd:        []string{"csi", "-help"},
			Env:        []string{"PATH=/usr/sbin:/usr/bin"},
			Labels:     map[string]string{"org.opencontainers.image.title": repository, "org.opencontainers.image.version": version},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, static.NewLayer(layer, types.DockerUncompressedLayer))
}
