package artifacts

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/berth-project/berth/internal/model"
)

// clone returns the path of a checkout. It runs git itself, as go-getter would hand it the
// agent's environment and keys, and follow submodules anywhere.
func (s Site) clone(ctx context.Context, a model.Artifact, u *url.URL) (string, error) {
	if _, err := exec.LookPath("git"); err != nil {
		return "", errors.New("the node has no git; install it, or fetch an archive over HTTP")
	}
	addresses, _ := net.DefaultResolver.LookupHost(ctx, u.Hostname()) // A proxy may know the name, and otherwise git says so.
	for _, address := range addresses {
		if err := checkHost(address); err != nil {
			return "", err
		}
	}
	query, tree := u.Query(), filepath.Join(string(s.Scratch), "tree")
	if query.Has("checksum") {
		return "", errors.New("a Git repository has no checksum; give a commit as the option ref")
	}
	ref := cmp.Or(query.Get("ref"), "HEAD")
	if strings.HasPrefix(ref, "-") {
		return "", fmt.Errorf("%q is not a ref", ref)
	}
	env, err := s.gitEnvironment(a, u, query.Get("sshkey"))
	if err != nil {
		return "", err
	}
	clone := []string{"clone", "--quiet", "--no-checkout"}
	if depth, _ := strconv.Atoi(query.Get("depth")); depth > 0 {
		if clone = append(clone, "--depth", strconv.Itoa(depth)); ref != "HEAD" {
			clone = append(clone, "--branch", ref)
		}
	}
	u.RawQuery, u.ForceQuery = "", false
	for _, args := range [][]string{append(clone, "--", u.String(), tree), {"-C", tree, "checkout", "--quiet", "--force", ref, "--"}} {
		cmd := exec.CommandContext(ctx, "git", args...) //nolint:gosec // No argument can pass for an option.
		cmd.Env, cmd.Dir, cmd.SysProcAttr = env, string(s.Scratch), &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("git: %w: %.500s", err, Redact(strings.Join(strings.Fields(string(output)), " ")))
		}
	}
	if modules, err := os.Lstat(filepath.Join(tree, ".gitmodules")); err == nil && modules.Size() > 0 {
		return "", errors.New("the repository has submodules, which are not supported; fetch an archive that holds them")
	}
	return tree, s.measure(tree, 0)
}

// gitEnvironment moves the URL's password into the environment, out of the process list and the checkout.
func (s Site) gitEnvironment(a model.Artifact, u *url.URL, sshKey string) ([]string, error) {
	ssh := "ssh -F none -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityAgent=none -o IdentityFile=none"
	if sshKey != "" {
		key, err := base64.StdEncoding.DecodeString(sshKey)
		if err != nil {
			return nil, errors.New("the option sshkey is not in base64")
		}
		if err := os.WriteFile(filepath.Join(string(s.Scratch), "key"), key, 0o600); err != nil {
			return nil, err
		}
		ssh = strings.TrimSuffix(ssh, "-o IdentityFile=none") + `-i "$HOME/key"`
	}
	env := []string{"HOME=" + string(s.Scratch), "GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=http:https:ssh:git", "GIT_SSH_COMMAND=" + ssh}
	for _, name := range []string{"PATH", "http_proxy", "https_proxy", "no_proxy", "HTTPS_PROXY", "NO_PROXY"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	settings := [][2]string{{"http.followRedirects", "false"}, {"credential.helper", ""}, {"http.sslVerify", strconv.FormatBool(!a.Insecure)}}
	if u.User != nil && strings.HasPrefix(u.Scheme, "http") {
		password, _ := u.User.Password()
		login := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		settings, u.User = append(settings, [2]string{"http.extraHeader", "Authorization: Basic " + login}), nil
	}
	for name, value := range a.Headers {
		settings = append(settings, [2]string{"http.extraHeader", name + ": " + value})
	}
	for i, setting := range settings {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, setting[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, setting[1]))
	}
	return append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(len(settings))), nil
}
