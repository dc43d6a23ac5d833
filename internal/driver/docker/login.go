package docker

import (
	"cmp"
	"fmt"
	"os"

	"github.com/distribution/reference"
	"github.com/docker/cli/cli/config/configfile"
	"github.com/moby/moby/api/types/registry"

	"github.com/berth-project/berth/internal/model"
)

// hubKey is the name under which a config.json knows Docker Hub.
const hubKey = "https://index.docker.io/v1/"

// login returns the task's own login, or else the node's for the image's registry.
func (d *Driver) login(options *model.ContainerConfig, image reference.Named) (registry.AuthConfig, error) {
	server := reference.Domain(image)
	if server == "docker.io" {
		server = hubKey
	}
	switch own := options.Auth; {
	case own != nil:
		return registry.AuthConfig{Username: own.Username, Password: own.Password, ServerAddress: cmp.Or(own.Server, server)}, nil
	case d.config.AuthConfig == "":
		return registry.AuthConfig{}, nil
	}
	login, err := storedLogin(d.config.AuthConfig, server)
	if err != nil && !options.AuthSoftFail {
		return login, fmt.Errorf("read the logins that the agent's `auth { config }` names: %w; `auth_soft_fail = true` pulls without them", err)
	}
	return login, nil
}

// storedLogin also asks the credential helpers that the file names.
func storedLogin(path, server string) (registry.AuthConfig, error) {
	file, err := os.Open(path)
	if err != nil {
		return registry.AuthConfig{}, err
	}
	defer file.Close()
	config := configfile.New(path)
	if err := config.LoadFromReader(file); err != nil {
		return registry.AuthConfig{}, fmt.Errorf("%s: %w", path, err)
	}
	stored, err := config.GetAuthConfig(server)
	if err != nil {
		return registry.AuthConfig{}, fmt.Errorf("%s: %w", path, err)
	}
	return registry.AuthConfig{
		Username: stored.Username, Password: stored.Password, ServerAddress: server,
		IdentityToken: stored.IdentityToken, RegistryToken: stored.RegistryToken,
	}, nil
}
