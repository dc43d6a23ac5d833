package model

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// Artifact is something to download into a task's directories before it first starts.
// Source, Destination and the values of both maps may hold references, and credentials.
type Artifact struct {
	Source      string
	Destination string
	Mode        ArtifactMode
	Options     map[string]string `json:",omitempty"`
	Headers     map[string]string `json:",omitempty"`
	// Insecure accepts any certificate.
	Insecure bool `json:",omitempty"`
	// Chown gives the files to the task's user.
	Chown bool `json:",omitempty"`
}

// ArtifactMode says what an artifact's destination names.
type ArtifactMode string

// The modes. Only ArtifactFile names a file; ArtifactDir also needs a source that holds a tree.
const (
	ArtifactAny  ArtifactMode = "any"
	ArtifactFile ArtifactMode = "file"
	ArtifactDir  ArtifactMode = "dir"
)

// ArtifactLimits bound each download of a node. Zero is no limit.
type ArtifactLimits struct {
	HTTPTimeout, GitTimeout  time.Duration
	HTTPBytes, UnpackedBytes int64
	Files                    int
}

// DefaultArtifactLimits are Nomad's.
func DefaultArtifactLimits() ArtifactLimits {
	return ArtifactLimits{HTTPTimeout: 30 * time.Minute, GitTimeout: 30 * time.Minute, HTTPBytes: 100e9, UnpackedBytes: 100e9, Files: 4096}
}

// ArtifactSource is a source as go-getter spells it, taken apart.
type ArtifactSource struct {
	Git bool
	URL *url.URL
	// Subdir is the part of the tree that is wanted, or empty. It may be a pattern.
	Subdir string
}

// ParseArtifactSource refuses all but HTTP and Git over a network. Its errors do not repeat the text.
func ParseArtifactSource(text string) (source ArtifactSource, err error) {
	forced := ""
	if before, after, ok := strings.Cut(text, "::"); ok && !strings.ContainsAny(before, ":/@[") {
		forced, text = before, after
	}
	if scp := regexp.MustCompile(`^(git@[^:/]+):/?(.*)$`).FindStringSubmatch(text); scp != nil {
		text, source.Git = "ssh://"+scp[1]+"/"+scp[2], true
	} else if host, rest, _ := strings.Cut(text, "/"); host == "github.com" || host == "gitlab.com" || host == "bitbucket.org" {
		text, source.Git = "https://"+host+"/"+withGitSuffix(rest), true
	}
	if source.URL, err = url.Parse(text); err != nil {
		return source, errors.New("the source is not a valid URL")
	}
	u := source.URL
	source.Git = source.Git || forced == "git" || u.Scheme == "git"
	if top, subdir, ok := strings.Cut(u.Path, "//"); ok {
		u.Path, u.RawPath, source.Subdir = top, "", subdir
	}
	const instead = "use an http://, https:// or git:: URL"
	switch web := u.Scheme == "http" || u.Scheme == "https"; {
	case forced != "" && forced != "git" && forced != "http" && forced != "https":
		return source, fmt.Errorf("%s sources are not supported; %s", forced, instead)
	case u.Scheme == "" || u.Scheme == "file":
		return source, fmt.Errorf("a source must be a URL, and no path or file:// on the node; %s", instead)
	case !web && (!source.Git || u.Scheme != "ssh" && u.Scheme != "git"):
		return source, fmt.Errorf("%s sources are not supported; %s", u.Scheme, instead)
	case u.Hostname() == "" || strings.HasPrefix(u.Hostname(), "-"):
		return source, errors.New("the source names no host")
	}
	return source, nil
}

// withGitSuffix turns "owner/repository/dir?query" into "owner/repository.git//dir?query".
func withGitSuffix(short string) string {
	short, query, _ := strings.Cut(short, "?")
	repository, subdir, explicit := strings.Cut(short, "//")
	if parts := strings.SplitN(short, "/", 3); !explicit && len(parts) == 3 && !strings.HasSuffix(short, ".git") {
		repository, subdir = parts[0]+"/"+parts[1], parts[2]
	}
	return strings.TrimSuffix(repository, ".git") + ".git//" + subdir + "?" + query
}
