package rpc

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/mem"

	"github.com/berth-project/berth/internal/wire"
)

// loopback passes each message through the codec.
type loopback struct{ data []byte }

func (l *loopback) SendMsg(v any) error {
	message, err := codec{}.Marshal(v)
	l.data = message.Materialize()
	return err
}

func (l *loopback) RecvMsg(v any) error {
	return codec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(l.data)}, v)
}

func TestBytesTravelAsTheyAre(t *testing.T) {
	for _, sent := range []string{"", "\x00", `{"Value":{"Last":true}}`, string(make([]byte, 1<<20))} {
		var p loopback
		require.NoError(t, sendFrame(&p, frame{}, wire.Bytes(sent)))
		if sent != "" {
			require.Len(t, p.data, len(sent)+1)
		}
		f, err := receive[frame](&p)
		require.NoError(t, err)
		require.False(t, f.Last)
		got, err := bodyOf[wire.Bytes](f)
		require.NoError(t, err)
		require.Equal(t, sent, string(got))
	}
}
