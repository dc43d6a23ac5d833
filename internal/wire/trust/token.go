package trust

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/berth-project/berth/internal/problem"
)

// CopyToken is the way out of a token that does not work.
const CopyToken = "Copy server/join-token from a server's data directory to this agent, and name the copy in join_token_file."

const (
	secretBytes = 32
	// tokenLimit keeps a wrong path from filling the memory.
	tokenLimit = 4096
)

var tokenPattern = regexp.MustCompile(`^berth1\.([0-9a-f]{64})\.([0-9a-f]{64})$`)

// Token lets an agent join. By Cluster the agent knows a server before it sends the Secret.
type Token struct {
	Cluster Fingerprint
	Secret  string
}

// String leaves the secret out.
func (t Token) String() string { return "the join token of cluster " + t.Cluster.Short() }

// Text is the content of a token's file.
func (t Token) Text() string { return fmt.Sprintf("berth1.%s.%s\n", t.Cluster, t.Secret) }

// ReadToken reads a token's file, whatever editor it has passed through. No error quotes it.
func ReadToken(path string) (Token, error) {
	if path == "" {
		return Token{}, problem.New(problem.Untrusted, "this agent needs the join token, and join_token_file is not set").Fix(CopyToken)
	}
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, tokenLimit))
	}
	if err != nil {
		return Token{}, problem.New(problem.Untrusted, "cannot read the join token: %v", err).Fix(CopyToken)
	}
	parts := tokenPattern.FindStringSubmatch(strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")))
	if parts == nil {
		return Token{}, problem.New(problem.Untrusted, "%s holds no join token, which is one line of 136 characters that begins with \"berth1.\"", path).Fix(CopyToken)
	}
	return Token{Cluster: Fingerprint(parts[1]), Secret: parts[2]}, nil
}

func newSecret() string {
	secret := make([]byte, secretBytes)
	_, _ = rand.Read(secret) // It never fails.
	return hex.EncodeToString(secret)
}
