package store

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/seal"
)

const (
	// Format is the newest version of the records that this build reads. It is that of sealed ones.
	Format = 2
	// plainFormat is written until every server can read sealed records.
	plainFormat = 1

	// A sealed record of more than inlineBytes follows its envelope as raw bytes, after a newline. In
	// base64, the largest that were stored in the plain format would no longer fit a request. The others
	// stay JSON, by which an earlier version can tell their format.
	inlineBytes = 8 << 10
)

// envelope is a record as it is stored.
type envelope struct {
	Format int
	// Record is set in the plain format, and Key and Sealed in the other.
	Record json.RawMessage `json:",omitempty"`
	Key    seal.ID         `json:",omitempty"`
	Sealed []byte          `json:",omitempty"`
	// Modified is the record's ModifyIndex, if it was only sealed anew since.
	Modified int64 `json:",omitempty"`
	// Certificate is the authority's, by which a server that has no key yet knows whom to ask.
	Certificate []byte `json:",omitempty"`
}

// wrap seals a record for its path, unless the key is nil.
func wrap(key *seal.Key, path string, body []byte) (envelope, error) {
	if key == nil {
		return envelope{Format: plainFormat, Record: body}, nil
	}
	var authority model.Authority
	if path == authority.Path() {
		if err := json.Unmarshal(body, &authority); err != nil {
			return envelope{}, damaged(path, err)
		}
	}
	return envelope{Format: Format, Key: key.ID(), Sealed: key.Seal(path, body), Certificate: authority.Certificate}, nil
}

func (e envelope) value() (string, error) {
	var tail []byte
	if len(e.Sealed) > inlineBytes {
		tail, e.Sealed = append([]byte{'\n'}, e.Sealed...), nil
	}
	head, err := json.Marshal(e)
	return string(append(head, tail...)), err
}

func encode(key *seal.Key, record model.Record) (value string, err error) {
	var e envelope
	body, err := json.Marshal(record)
	if err == nil {
		e, err = wrap(key, record.Path(), body)
	}
	if err == nil {
		value, err = e.value()
	}
	if err != nil {
		return "", fmt.Errorf("encode record %s: %w", record.Path(), err)
	}
	return value, nil
}

func damaged(path string, err error) error { return fmt.Errorf("record %s is damaged: %w", path, err) }

// unwrap reads a stored value, and needs no key for that.
func unwrap(path string, value []byte) (e envelope, _ error) {
	head, tail, long := bytes.Cut(value, []byte{'\n'})
	if err := json.Unmarshal(head, &e); err != nil {
		return e, damaged(path, err)
	}
	if long {
		e.Sealed = tail
	}
	return e, e.check(path)
}

func (e envelope) check(path string) error {
	if e.Format != plainFormat && e.Format != Format {
		return fmt.Errorf("record %s has format %d, and this version of Berth reads up to format %d; run the version that wrote it", path, e.Format, Format)
	}
	return nil
}

func (e envelope) body(ring *seal.Ring, path string) ([]byte, error) {
	if e.Format == plainFormat {
		return e.Record, nil
	}
	key, err := ring.Key(e.Key)
	if err != nil {
		return nil, err
	}
	body, err := key.Open(path, e.Sealed)
	if err != nil {
		return nil, damaged(path, err)
	}
	return body, nil
}

func (e envelope) decode(ring *seal.Ring, path string) (model.Record, error) {
	record, err := blank(path)
	if err != nil {
		return nil, err
	}
	body, err := e.body(ring, path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(body, record); err != nil {
		return nil, damaged(path, err)
	}
	return record, nil
}

func blank(path string) (model.Record, error) {
	record, err := model.NewRecord(path)
	if err != nil {
		return nil, fmt.Errorf("record %s: %w; run the version of Berth that wrote it", path, err)
	}
	return record, nil
}
