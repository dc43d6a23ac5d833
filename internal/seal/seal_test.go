package seal

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/problem"
)

func TestAValueOpensOnlyUnchangedInItsPlaceWithItsKey(t *testing.T) {
	key, other := keyOf(random(secretBytes)), keyOf(random(secretBytes))
	sealed := key.Seal("here", []byte("precious"))
	require.NotContains(t, string(sealed), "precious")
	require.NotEqual(t, sealed, key.Seal("here", []byte("precious")))
	value, err := key.Open("here", sealed)
	require.NoError(t, err)
	require.Equal(t, "precious", string(value))

	_, err = key.Open("there", sealed)
	require.Error(t, err)
	_, err = other.Open("here", sealed)
	require.Error(t, err)
	for i := range sealed {
		flipped := slices.Clone(sealed)
		flipped[i] ^= 1
		for _, bad := range [][]byte{flipped, sealed[:i]} {
			_, err = key.Open("here", bad)
			require.Error(t, err)
		}
	}
	require.Equal(t, "key "+key.ID().Short(), fmt.Sprint(key))
}

func TestARingKeepsItsKeysAndSaysWhatIsWrongWithAFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "keyring")
	ring, err := OpenRing(dir)
	require.NoError(t, err)
	require.NoDirExists(t, dir)
	key, err := ring.Make()
	require.NoError(t, err)
	path := filepath.Join(dir, string(key.ID())+fileSuffix)
	for name, mode := range map[string]os.FileMode{dir: 0o700, path: 0o600} {
		info, err := os.Stat(name)
		require.NoError(t, err)
		require.Equal(t, mode, info.Mode().Perm())
	}
	reopened := func() error {
		again, err := OpenRing(dir)
		require.NoError(t, err)
		_, err = again.Key(key.ID())
		return err
	}

	secret := fmt.Sprintf("%x", key.secret)
	for text, says := range map[string]string{
		"":              "not one line",
		key.Text()[:60]: "not one line",
		strings.Replace(key.Text(), secret, strings.Repeat("0", 64), 1): "does not match its ID",
		keyOf(random(secretBytes)).Text():                               "is not in " + dir,
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		err := reopened()
		require.True(t, problem.Is(err, problem.KeyMissing), err)
		require.ErrorContains(t, err, says)
		require.NotContains(t, err.Error(), secret[:12])
	}
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+strings.TrimSpace(key.Text())+"\r\n"), 0o600))
	require.NoError(t, reopened())

	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, ring.Mend())
	require.NoError(t, reopened())
}
