package trust

import (
	"bytes"
	"crypto/ecdsa"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/berth-project/berth/internal/durable"
	"github.com/berth-project/berth/internal/problem"
)

func writeChain(path string, chain Chain) error {
	var text []byte
	for _, der := range chain {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return durable.WriteFile(path, text)
}

func readPEM(path string) (blocks [][]byte, err error) {
	text, err := os.ReadFile(path)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block.Bytes)
	}
	return blocks, err
}

// openKey reads a key, or makes it. A key outlasts its certificates, so that their two
// files always match.
func openKey(path, wayOut string) (*ecdsa.PrivateKey, error) {
	blocks, err := readPEM(path)
	if errors.Is(err, fs.ErrNotExist) {
		key, der, err := newKey()
		if err != nil {
			return nil, err
		}
		return key, durable.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	} else if err != nil {
		return nil, fmt.Errorf("read a key: %w", err)
	}
	key, err := parseKey(bytes.Join(blocks, nil))
	if err != nil {
		return nil, problem.New(problem.Untrusted, "the key in %s is damaged", path).Fix("%s", wayOut)
	}
	return key, nil
}
