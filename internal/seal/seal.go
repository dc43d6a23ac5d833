// Package seal encrypts what Berth stores, and keeps the keys for that in files.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/uuid"
)

const (
	secretBytes = 32
	saltBytes   = 24
)

// ID names a key. It is a hash of the key in the form of a UUID, so no other key can pass for it.
type ID string

// Short is enough of it for a message.
func (id ID) Short() string { return string(id[:min(len(id), 8)]) }

// Key is a secret to seal with. Printing it shows only its ID.
type Key struct {
	id     ID
	secret []byte
}

func keyOf(secret []byte) *Key {
	return &Key{id: ID(uuid.NewHash(sha256.New(), uuid.Nil, secret, 8).String()), secret: secret}
}

func random(length int) []byte {
	data := make([]byte, length)
	_, _ = rand.Read(data) // It never fails.
	return data
}

// ID names the key.
func (k *Key) ID() ID { return k.id }

func (k *Key) String() string { return "key " + k.id.Short() }

var keyPattern = regexp.MustCompile(`^berth-key1\.([0-9a-f-]{36})\.([0-9a-f]{64})$`)

// Text is the content of the key's file, secret included.
func (k *Key) Text() string { return fmt.Sprintf("berth-key1.%s.%x\n", k.id, k.secret) }

// Parse reads what [Key.Text] returned, whatever editor it has passed through. No error quotes it.
func Parse(text string) (*Key, error) {
	parts := keyPattern.FindStringSubmatch(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")))
	if parts == nil {
		return nil, errors.New(`it is not one line that begins with "berth-key1."`)
	}
	secret, _ := hex.DecodeString(parts[2]) // The pattern has checked it.
	key := keyOf(secret)
	if key.id != ID(parts[1]) {
		return nil, errors.New("its secret does not match its ID")
	}
	return key, nil
}

// Seal encrypts a value with AES-256-GCM. The result opens only for the same place.
func (k *Key) Seal(place string, value []byte) []byte {
	salt := random(saltBytes)
	aead := k.once(salt)
	return aead.Seal(salt, make([]byte, aead.NonceSize()), value, []byte(place))
}

var errForged = errors.New("it was changed or moved after it was encrypted")

// Open is the reverse of Seal.
func (k *Key) Open(place string, sealed []byte) ([]byte, error) {
	if len(sealed) < saltBytes {
		return nil, errForged
	}
	aead := k.once(sealed[:saltBytes])
	value, err := aead.Open(nil, make([]byte, aead.NonceSize()), sealed[saltBytes:], []byte(place))
	if err != nil {
		return nil, errForged
	}
	return value, nil
}

// once derives a cipher for one value. With random nonces, GCM would limit a key to 2³²
// writes, which a busy cluster reaches.
func (k *Key) once(salt []byte) cipher.AEAD {
	// None of these fails for a key of this size.
	derived, _ := hkdf.Expand(sha256.New, k.secret, string(salt), secretBytes)
	block, _ := aes.NewCipher(derived)
	aead, _ := cipher.NewGCM(block)
	return aead
}
