package nomadcompat_test

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestNetworksHostVolumesAndTemplates(t *testing.T) {
	spec, findings := convertChanged(func(p jobParts) {
		p.group.Count, p.group.Volumes = new(3), map[string]*api.VolumeRequest{"data": {Source: "certs", ReadOnly: true, PerAlloc: true}}
		p.group.Networks = []*api.NetworkResource{{
			Mode:          "bridge",
			ReservedPorts: []api.Port{{Label: "web", Value: 80, To: 8080, HostNetwork: "default"}},
			DynamicPorts:  []api.Port{{Label: "admin", To: -1}},
		}}
		p.task.Resources = &api.Resources{Networks: []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "old", Value: 81}}}}}
		p.task.Templates = []*api.Template{
			{EmbeddedTmpl: new("a"), DestPath: new("${NOMAD_SECRETS_DIR}/a"), Uid: new(-1)},
			{EmbeddedTmpl: new("{{ b"), DestPath: new("../alloc/b"), Perms: new("600"), Uid: new(0), Envvars: new(true), LeftDelim: new("[[")},
		}
	})
	require.Empty(t, findings)
	group := spec.Groups[0]
	assert.Equal(t, model.Network{Bridge: true, Ports: []model.Port{{Label: "admin"}, {Label: "old", Host: 81}, {Label: "web", Host: 80, To: 8080}}}, group.Network)
	assert.Empty(t, group.Volumes)
	assert.Equal(t, []model.HostVolumeRequest{{Name: "data", Source: "certs", PerAlloc: true, ReadOnly: true}}, group.HostVolumes)
	assert.True(t, group.Tasks[0].Mounts[0].ReadOnly)
	usual := model.TemplateChange{Mode: model.ChangeRestart, Splay: 5 * time.Second}
	assert.Equal(t, []model.Template{
		{Text: "a", Destination: "${NOMAD_SECRETS_DIR}/a", Mode: 0o644, Change: usual},
		{Text: "{{ b", Destination: "../alloc/b", Mode: 0o600, UID: new(0), Env: true, LeftDelimiter: "[[", Change: usual},
	}, group.Tasks[0].Templates)
}

func TestNetworkFindings(t *testing.T) {
	network := func(blocks ...*api.NetworkResource) func(jobParts) {
		return func(p jobParts) { p.group.Networks = blocks }
	}
	ports := func(ports ...api.Port) func(jobParts) { return network(&api.NetworkResource{ReservedPorts: ports}) }
	assertJobFindings(t, true, map[string]func(jobParts){
		`unknown mode "brige"; did you mean "bridge"?`: network(&api.NetworkResource{Mode: "brige"}),
		`mode "cni/lan" is not supported yet`:          network(&api.NetworkResource{Mode: "cni/lan"}),
		`G.network[1]: there is already a network`:     network(&api.NetworkResource{}, &api.NetworkResource{}),
		`there is already a port "a"`:                  ports(api.Port{Label: "a"}, api.Port{Label: "a"}),
		`static port 80 is already taken by port "a"`:  ports(api.Port{Label: "a", Value: 80}, api.Port{Label: "b", Value: 80}),
		`static must be from 0 to 65535`:               ports(api.Port{Label: "a", Value: 65536}),
		`to must be from 0 to 65535`:                   ports(api.Port{Label: "a", To: -2}),
		`a port's label must be`:                       ports(api.Port{Label: "a b"}),
	})
	assertJobFindings(t, false, map[string]func(jobParts){`nothing forwards port "a" to 80`: ports(api.Port{Label: "a", To: 80})})
	_, findings := convertChanged(func(p jobParts) {
		running(t, model.Docker, `"ports": ["http"]`)(p)
		p.group.Networks[0].DynamicPorts[0].To = 80
	})
	assert.Empty(t, findings, "Docker forwards the ports that a task lists")
}

func TestHostVolumeFindings(t *testing.T) {
	assertJobFindings(t, false, map[string]func(jobParts){
		`no effect on a host volume; if this is a CSI volume, set type = "csi"`: func(p jobParts) { p.volume.Type = "" },
	})
	assertJobFindings(t, true, map[string]func(jobParts){
		`V.mount_options: a host volume is already mounted`: func(p jobParts) { p.volume.Type, p.volume.MountOptions = "host", &api.CSIMountOptions{} },
		`V.source: source is required`:                      func(p jobParts) { *p.volume = api.VolumeRequest{} },
	})
}

func TestTemplateRefusals(t *testing.T) {
	template := func(change func(*api.Template)) func(jobParts) {
		return func(p jobParts) {
			p.task.Templates = []*api.Template{{EmbeddedTmpl: new("a"), DestPath: new("local/a")}, {EmbeddedTmpl: new("b"), DestPath: new("b")}}
			change(p.task.Templates[1])
		}
	}
	to := func(destination string) func(jobParts) {
		return template(func(t *api.Template) { t.DestPath = &destination })
	}
	holding := func(data string) func(jobParts) { return template(func(t *api.Template) { t.EmbeddedTmpl = &data }) }
	assertJobFindings(t, true, map[string]func(jobParts){
		`T.template[1].destination: destination is required`: to(""),
		`"../other/x" must name a file in the task's`:        to("../other/x"),
		`"/etc/x" must name a file in the task's`:            to("/etc/x"),
		`"${NOMAD_ALLOC_DIR}/../x" must name a file`:         to("${NOMAD_ALLOC_DIR}/../x"),
		`another template already has the destination`:       to("${NOMAD_TASK_DIR}/a"),
		`T.template[1].data: data is required`:               holding(""),
		`data, line 2: unclosed action`:                      holding("\n{{ env"),
		`line 1: function "secret" needs Vault`:              holding(`{{ secret "a" }}`),
		`either source or data`:                              template(func(t *api.Template) { t.SourcePath = new("x") }),
		`needs a change_script block`:                        template(func(t *api.Template) { t.ChangeMode = new("script") }),
		`source "/etc/x" must name a file`:                   template(func(t *api.Template) { t.SourcePath, t.EmbeddedTmpl = new("/etc/x"), nil }),
		`perms "4755" must be an octal mode`:                 template(func(t *api.Template) { t.Perms = new("4755") }),
		`unknown change_mode "nop"`:                          template(func(t *api.Template) { t.ChangeMode = new("nop") }),
	})
}
