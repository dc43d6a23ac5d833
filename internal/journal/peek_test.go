package journal

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestPeekReadsAJournalThatIsBeingWritten(t *testing.T) {
	const records = 200
	path := filepath.Join(t.TempDir(), "journal.db")
	j, err := Open(path)
	require.NoError(t, err)
	defer j.Close()
	written := make(chan struct{})
	go func() {
		defer close(written)
		for i := range records {
			assert.NoError(t, j.PutMount(Mount{Attachment: model.AttachmentID(fmt.Sprint(i)), Staging: "/stage"}))
		}
	}()
	defer func() { <-written }()
	for seen := 0; seen < records && !t.Failed(); {
		contents, err := Peek(path)
		require.NoError(t, err)
		require.GreaterOrEqual(t, len(contents.Mounts), seen)
		seen = len(contents.Mounts)
	}
}
