package node

import (
	"fmt"
	"path"

	"github.com/berth-project/berth/internal/driver"
)

// writePayload comes before the templates, one of which may have the payload as its source.
func (t *taskRunner) writePayload() error {
	if t.spec.PayloadFile == "" || len(t.spec.Payload) == 0 {
		return nil
	}
	if err := t.templates().Dirs.Write(path.Join("local", t.spec.PayloadFile), t.spec.Payload, driver.User{}); err != nil {
		return fmt.Errorf("write the payload: %w", err)
	}
	return nil
}
