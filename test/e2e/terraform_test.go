package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

// terraform makes the calls of terraform-provider-nomad, which itself is not run.
type terraform struct {
	*rig.Agent
	plugin *rig.Plugin
}

// Every call of the provider names its namespace.
const terraformNamespace = "infra"

func tfRead() *api.QueryOptions  { return &api.QueryOptions{Namespace: terraformNamespace} }
func tfWrite() *api.WriteOptions { return &api.WriteOptions{Namespace: terraformNamespace} }

// forgets reports whether the provider takes a read's error to mean that the thing is gone.
func forgets(err error) bool { return err != nil && strings.Contains(err.Error(), "404") }

func TestTerraformsCalls(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Berth("namespace", "apply", terraformNamespace)
	tf := terraform{Agent: a, plugin: a.NewPlugin(strict.Settings{Topology: true, Expand: strict.ExpandOnline})}
	tf.waitForPlugin()
	for name, script := range map[string]func(terraform){
		"nomad_job":                     terraform.job,
		"nomad_csi_volume":              func(tf terraform) { tf.createdVolume("csi[0]") },
		"nomad_external_volume":         func(tf terraform) { tf.createdVolume("external") },
		"nomad_csi_volume_registration": func(tf terraform) { tf.registeredVolume("registration", false) },
		"nomad_volume":                  func(tf terraform) { tf.registeredVolume("legacy", true) },
		"errors that end the retries":   terraform.finalErrors,
	} {
		t.Run(name, func(t *testing.T) {
			own := *a
			own.T = t
			script(terraform{Agent: &own, plugin: tf.plugin})
		})
	}
	tf.topologiesSurviveARestart()
	tf.plugin.Clean()
}

// waitForPlugin is nomad_plugin with wait_for_healthy, and then nomad_plugins.
func (tf terraform) waitForPlugin() {
	t := tf.T
	_, _, err := tf.API.CSIPlugins().Info("strict", nil)
	require.True(t, forgets(err), "%v", err)
	tf.Submit(tf.plugin.Job("exec", strict.Monolith))
	plugin := rig.Until(tf.Agent, "/v1/plugin/csi/strict", func(p api.CSIPlugin) bool {
		return p.ControllersHealthy == p.ControllersExpected && p.NodesHealthy == p.NodesExpected
	})
	require.Equal(t, []int{1, 1}, []int{plugin.ControllersHealthy, plugin.NodesHealthy}, "the wait must not end at 0 = 0")
	require.True(t, plugin.ControllerRequired)
	require.Len(t, plugin.Nodes, 1)
	for _, node := range plugin.Nodes {
		require.True(t, node.Healthy)
	}
	listed, _, err := tf.API.CSIPlugins().List(nil)
	require.NoError(t, err)
	require.Len(t, listed, 1)
	require.Equal(t, []string{"strict", plugin.Provider}, []string{listed[0].ID, listed[0].Provider})
	require.Equal(t, []int{1, 1, 1, 1}, []int{listed[0].ControllersHealthy, listed[0].ControllersExpected, listed[0].NodesHealthy, listed[0].NodesExpected})
}

// tfVolume is a volume as the provider sends it: a map that is not set is empty, and never nil.
func tfVolume(id string) *api.CSIVolume {
	return &api.CSIVolume{
		ID: id, Name: "name-of-" + strings.Trim(id, "[0]"), PluginID: "strict", RequestedCapacityMin: 1 << 20, RequestedCapacityMax: 8 << 20,
		RequestedCapabilities: []*api.CSIVolumeCapability{
			{AccessMode: api.CSIVolumeAccessModeSingleNodeWriter, AttachmentMode: api.CSIVolumeAttachmentModeFilesystem},
			{AccessMode: api.CSIVolumeAccessModeSingleNodeReader, AttachmentMode: api.CSIVolumeAttachmentModeFilesystem},
		},
		MountOptions: &api.CSIMountOptions{FSType: "ext4", MountFlags: []string{"noatime"}},
		Secrets:      api.CSISecrets{"password": "hunter2"}, Parameters: map[string]string{},
	}
}

func (tf terraform) create(v *api.CSIVolume) error {
	_, _, err := tf.API.CSIVolumes().Create(v, tfWrite())
	return err
}

func (tf terraform) register(v *api.CSIVolume) error {
	_, err := tf.API.CSIVolumes().Register(v, tfWrite())
	return err
}

func (tf terraform) destroy(id string) error {
	return tf.API.CSIVolumes().DeleteOpts(&api.CSIVolumeDeleteRequest{ExternalVolumeID: id, Secrets: api.CSISecrets{}}, tfWrite())
}

// refresh reads the volume, and requires that it shows no drift from what was sent.
func (tf terraform) refresh(sent *api.CSIVolume) *api.CSIVolume {
	tf.T.Helper()
	read, _, err := tf.API.CSIVolumes().Info(sent.ID, tfRead())
	require.NoError(tf.T, err)
	compared := func(v *api.CSIVolume) api.CSIVolume {
		return api.CSIVolume{
			ID: v.ID, Name: v.Name, PluginID: v.PluginID, RequestedCapabilities: v.RequestedCapabilities, RequestedTopologies: v.RequestedTopologies,
			RequestedCapacityMin: v.RequestedCapacityMin, RequestedCapacityMax: v.RequestedCapacityMax, SnapshotID: v.SnapshotID, CloneID: v.CloneID,
		}
	}
	require.Equal(tf.T, compared(sent), compared(read))
	if sent.ExternalID != "" {
		require.Equal(tf.T, sent.ExternalID, read.ExternalID)
		require.Equal(tf.T, sent.Context, read.Context)
	}
	require.Equal(tf.T, terraformNamespace, read.Namespace)
	require.Empty(tf.T, read.Secrets)
	require.Equal(tf.T, []string{"[REDACTED]"}, read.MountOptions.MountFlags)
	return read
}

func (tf terraform) requireGone(id string) {
	tf.T.Helper()
	_, _, err := tf.API.CSIVolumes().Info(id, tfRead())
	require.True(tf.T, forgets(err), "%v", err)
}

// listed is nomad_volumes.
func (tf terraform) listed(filter, value string) (ids []string) {
	query := tfRead()
	query.Params = map[string]string{"type": "csi", filter: value}
	volumes, _, err := tf.API.CSIVolumes().List(query)
	require.NoError(tf.T, err)
	for _, v := range volumes {
		ids = append(ids, v.ID)
	}
	return ids
}

func (tf terraform) createdVolume(id string) {
	t, v := tf.T, tfVolume(id)
	v.Parameters["tier"] = "fast"
	tf.requireGone(id)
	require.NoError(t, tf.create(v))
	made := tf.refresh(v)
	require.True(t, made.Schedulable && made.ControllerRequired)
	require.Equal(t, []string{id}, tf.listed("plugin_id", "strict"))
	require.Empty(t, tf.listed("plugin_id", "other"))

	v.RequestedCapacityMin, v.RequestedCapacityMax, v.Secrets["password"] = 4<<20, 16<<20, "rotated"
	v.RequestedCapabilities, v.MountOptions.MountFlags = v.RequestedCapabilities[:1], []string{"nodev"}
	require.NoError(t, tf.create(v))
	grown := tf.refresh(v)
	require.EqualValues(t, 4<<20, grown.Capacity)
	require.Equal(t, made.ExternalID, grown.ExternalID)
	require.Equal(t, made.Context, grown.Context)

	require.DirExists(t, tf.plugin.Files(made.ExternalID))
	require.NoError(t, tf.destroy(id))
	require.NoDirExists(t, tf.plugin.Files(made.ExternalID))
	tf.requireGone(id)
}

// registeredVolume has a job use the volume. The older resource knows no capacity.
func (tf terraform) registeredVolume(id string, legacy bool) {
	t, storage := tf.T, tfVolume(id+"-storage")
	require.NoError(t, tf.create(storage))
	made := tf.refresh(storage)
	v := tfVolume(id)
	v.ExternalID, v.Context = made.ExternalID, made.Context
	v.AccessMode, v.AttachmentMode = v.RequestedCapabilities[0].AccessMode, v.RequestedCapabilities[0].AttachmentMode
	if legacy {
		v.RequestedCapacityMin, v.RequestedCapacityMax, v.RequestedCapabilities = 0, 0, v.RequestedCapabilities[:1]
	}
	require.NotEmpty(t, v.Context)
	require.NoError(t, tf.register(v))
	tf.refresh(v)

	node := rig.Get[[]api.NodeListStub](tf.Agent, "/v1/nodes")[0].ID
	require.Empty(t, tf.listed("node_id", node))
	tf.Pipe(rig.Job{ID: id, Volume: id}.String(), "job", "run", "-namespace", terraformNamespace, "-timeout", rig.Patience.String(), "-")
	require.Contains(t, tf.listed("node_id", node), id)
	if v.Secrets["password"] = "rotated"; !legacy {
		v.RequestedCapacityMin = 2 << 20
	}
	require.NoError(t, tf.register(v))
	require.Len(t, tf.refresh(v).WriteAllocs, 1)
	require.ErrorContains(t, tf.API.CSIVolumes().Deregister(id, true, tfWrite()), "in use")

	// The provider does not wait for a job to end: it tries the volume's destruction again and again.
	_, _, err := tf.API.Jobs().Deregister(id, true, tfWrite())
	require.NoError(t, err)
	rig.Eventually(t, "the volume is deregistered", func() bool { return tf.API.CSIVolumes().Deregister(id, true, tfWrite()) == nil })
	tf.requireGone(id)
	require.DirExists(t, tf.plugin.Files(made.ExternalID))
	require.NoError(t, tf.destroy(storage.ID))
}

// finalErrors tries the mistakes that only one of three phrases keeps the provider from repeating for nine minutes.
func (tf terraform) finalErrors() {
	const exists, capacity, limit = "already exist", "requested capacity", "LimitBytes cannot be less than"
	t, base := tf.T, tfVolume("base")
	base.RequestedCapacityMin = 2 << 20
	require.NoError(t, tf.create(base))
	for name, mistake := range map[string]struct {
		phrase string
		change func(*api.CSIVolume)
		// The plugin answers the call with the code.
		call strict.RPC
		code codes.Code
	}{
		"another name":     {phrase: exists, change: func(v *api.CSIVolume) { v.Name = "other" }},
		"other parameters": {phrase: exists, change: func(v *api.CSIVolume) { v.Parameters["tier"] = "slow" }},
		"a name in use":    {phrase: exists, change: func(v *api.CSIVolume) { v.ID = "twin" }},
		"shrinking":        {phrase: capacity, change: func(v *api.CSIVolume) { v.RequestedCapacityMin = 1 << 20 }},
		"a lower limit":    {phrase: capacity, change: func(v *api.CSIVolume) { v.RequestedCapacityMin, v.RequestedCapacityMax = 0, 1<<20 }},
		"crossed bounds":   {phrase: limit, change: func(v *api.CSIVolume) { v.RequestedCapacityMin = 9 << 20 }},
		"the plugin's own": {exists, func(v *api.CSIVolume) { v.ID, v.Name = "taken", "taken" }, strict.Create, codes.AlreadyExists},
		"too large":        {capacity, func(v *api.CSIVolume) { v.ID, v.Name = "large", "large" }, strict.Create, codes.OutOfRange},
		"grown too large":  {capacity, func(v *api.CSIVolume) { v.RequestedCapacityMin = 8 << 20 }, strict.Expand, codes.OutOfRange},
		"a passing fault":  {"", func(v *api.CSIVolume) { v.ID, v.Name = "later", "later" }, strict.Create, codes.PermissionDenied},
	} {
		v := tfVolume("base")
		v.RequestedCapacityMin = base.RequestedCapacityMin
		mistake.change(v)
		if mistake.call != "" {
			tf.plugin.Fault(strict.Fault{RPC: mistake.call, Times: 1, Code: mistake.code, Message: "no"})
		}
		err := tf.create(v)
		require.Error(t, err, name)
		final := slices.ContainsFunc([]string{exists, capacity, limit}, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
		assert.Equal(t, mistake.phrase != "", final, "%s: %v", name, err)
		assert.ErrorContains(t, err, mistake.phrase, name)
		require.NoError(t, tf.create(base), name)
		tf.refresh(base)
	}
	require.Equal(t, []string{"base"}, tf.listed("plugin_id", "strict"))
	require.NoError(t, tf.destroy("base"))
}

// topologiesSurviveARestart keeps null apart from [], over which the provider would replace a volume.
func (tf terraform) topologiesSurviveARestart() {
	here := []*api.CSITopology{{Segments: map[string]string{strict.TopologyKey: "csi-alpha"}}}
	var sent []*api.CSIVolume
	for i, request := range []*api.CSITopologyRequest{
		nil, {}, {Required: here}, {Preferred: here}, {Required: here, Preferred: here},
		{Required: here, Preferred: []*api.CSITopology{}}, {Required: []*api.CSITopology{}, Preferred: here},
	} {
		v := tfVolume(fmt.Sprint("placed", i+1))
		v.RequestedTopologies, sent = request, append(sent, v)
		require.NoError(tf.T, tf.create(v))
		tf.refresh(v)
	}
	tf.Stop()
	tf.Start()
	for _, v := range sent {
		tf.refresh(v)
		require.NoError(tf.T, tf.create(v))
		tf.refresh(v)
		require.NoError(tf.T, tf.destroy(v.ID))
	}
}
