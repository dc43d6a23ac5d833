package store

import (
	"encoding/json"
	"fmt"

	"github.com/berth-project/berth/internal/model"
)

// format is the version of the records that this build writes, and the newest it reads.
const format = 1

type envelope struct {
	Format int
	Record json.RawMessage
}

func encode(record model.Record) (string, error) {
	body, err := json.Marshal(record)
	if err == nil {
		body, err = json.Marshal(envelope{Format: format, Record: body})
	}
	if err != nil {
		return "", fmt.Errorf("encode record %s: %w", record.Path(), err)
	}
	return string(body), nil
}

func decode(path string, value []byte) (model.Record, error) {
	var stored envelope
	if err := json.Unmarshal(value, &stored); err != nil {
		return nil, fmt.Errorf("record %s is damaged: %w", path, err)
	}
	if stored.Format != format {
		return nil, fmt.Errorf("record %s has format %d, and this version of Berth reads format %d; run the version that wrote it",
			path, stored.Format, format)
	}
	record, err := model.NewRecord(path)
	if err != nil {
		return nil, fmt.Errorf("record %s: %w; run the version of Berth that wrote it", path, err)
	}
	if err := json.Unmarshal(stored.Record, record); err != nil {
		return nil, fmt.Errorf("record %s is damaged: %w", path, err)
	}
	return record, nil
}
