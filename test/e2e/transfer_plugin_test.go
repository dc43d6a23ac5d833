package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

// The plugin's death takes the FUSE mount with it.
func TestTransferEndsWithItsMount(t *testing.T) {
	if !enter(t, "tar", "bash") {
		return
	}
	a, p := asJuiceFS.start(t)
	a.Create(asJuiceFS.volume("v"))
	archive := sample(a)
	killPlugin := func() {
		publishes := p.Made(strict.Publish)
		require.NoError(t, p.Kill(rig.Context(t), publishes[len(publishes)-1].Process))
	}

	importing := stallImport(a, "v", archive)
	killPlugin()
	require.Contains(t, importing.fails(t), `volume "v"`)
	letGo(a, "v")
	a.Berth("volume", "import", "v", archive)

	exporting := stallExport(a, "v")
	killPlugin()
	require.Contains(t, exporting.fails(t), `volume "v"`)
	letGo(a, "v")
	require.Equal(t, "hello\n", bash(a, "berth volume export -quiet v | tar -x; cat link"))
	a.NothingMounted()
}
