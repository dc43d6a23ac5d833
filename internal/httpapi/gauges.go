package httpapi

import (
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/explain"
)

// gauge is a metric that is read off the state at each request, so none outlives what it is about.
// Its labels are separated by spaces. Being plain data, it costs a starting process nothing.
type gauge struct{ name, labels, help string }

const volumeLabels = "namespace volume plugin"

var (
	agentInfo    = gauge{"berth_agent_info", "name version", "Always 1."}
	nodeLinked   = gauge{"berth_node_linked", "", "Whether this agent's node has a link to the leader."}
	storeHealthy = gauge{"berth_store_healthy", "", "Whether this server has a quorum, a leader and room for a write."}
	serverLeader = gauge{"berth_server_leader", "", "Whether this server leads."}

	nodeUp         = gauge{"berth_node_up", "node node_id", "Whether the servers hear from the node."}
	allocations    = gauge{"berth_allocations", "namespace status", "Allocations that have not ended."}
	waits          = gauge{"berth_waits", "namespace kind code", "Things that wait or are broken, by the code of their problem."}
	pluginHealthy  = gauge{"berth_plugin_healthy", "plugin role", "Healthy instances of the plugin."}
	pluginExpected = gauge{"berth_plugin_expected", "plugin role", "Instances that the plugin should have."}
	pluginDegraded = gauge{"berth_plugin_degraded", "plugin", "Instances that answer probes while their calls keep failing."}

	volumeAttachments = gauge{"berth_volume_attachments", volumeLabels, "Nodes that the volume is attached to, or on its way to or from."}
	volumeSize        = gauge{"berth_volume_size_bytes", volumeLabels, "The volume's size when it was last measured."}
	volumeUsed        = gauge{"berth_volume_used_bytes", volumeLabels, "Bytes in use."}
	volumeAvailable   = gauge{"berth_volume_available_bytes", volumeLabels, "Bytes that a task can still write."}
	volumeInodes      = gauge{"berth_volume_inodes", volumeLabels, "Inodes in all."}
	volumeInodesUsed  = gauge{"berth_volume_inodes_used", volumeLabels, "Inodes in use."}
	volumeMeasured    = gauge{"berth_volume_measured_timestamp_seconds", volumeLabels, "When the volume's usage was measured."}
)

// gauges holds the values of each gauge, by those of its labels.
type gauges map[gauge]map[[3]string]float64

// add counts towards the value that has the labels.
func (g gauges) add(to gauge, value float64, labels ...string) {
	if g[to] == nil {
		g[to] = map[[3]string]float64{}
	}
	var key [3]string
	copy(key[:], labels)
	g[to][key] += value
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (g gauges) addState(s model.State) {
	for n := range s.Nodes() {
		g.add(nodeUp, truth(s.Absence(n.ID) == nil), n.Name, string(n.ID))
	}
	for a := range s.Allocs() {
		if phase := s.Status(a.ID).Phase; !a.Lost && !phase.Final() {
			g.add(allocations, 1, a.Job.Namespace, string(phase))
		}
	}
	for _, p := range nomadcompat.NewPluginsView(s) {
		g.add(pluginHealthy, float64(p.ControllersHealthy), p.ID, "controller")
		g.add(pluginExpected, float64(p.ControllersExpected), p.ID, "controller")
		g.add(pluginHealthy, float64(p.NodesHealthy), p.ID, "node")
		g.add(pluginExpected, float64(p.NodesExpected), p.ID, "node")
		for _, instance := range p.Instances {
			g.add(pluginDegraded, truth(instance.Degraded != nil), p.ID)
		}
	}
	for v := range s.Volumes() {
		if v.Storage != nil {
			g.addVolume(s, v)
		}
	}
	g.addWaits(s)
}

// addWaits counts a thing once for each code, though it may have that problem on several nodes.
func (g gauges) addWaits(s model.State) {
	counted := map[[4]string]bool{}
	for t := range explain.Troubles(s) {
		if key := [4]string{t.Namespace, string(t.Kind), string(t.Problem.Code), t.ID}; !counted[key] {
			counted[key] = true
			g.add(waits, 1, key[:3]...)
		}
	}
}

// addVolume leaves out a figure that is not known, where a zero would read as full or as empty.
func (g gauges) addVolume(s model.State, v *model.Volume) {
	add := func(to gauge, value int64) {
		g.add(to, float64(value), v.Key.Namespace, v.Key.ID, string(v.Spec.Plugin))
	}
	add(volumeAttachments, int64(len(slices.Collect(s.HandleAttachments(v.Handle())))))
	sample := s.Fill(v.Handle()).Sample
	if sample == nil {
		return
	}
	add(volumeMeasured, sample.At.Unix())
	if sample.Bytes.Total > 0 {
		add(volumeSize, sample.Bytes.Total)
	}
	if sample.Bytes.Used+sample.Bytes.Available > 0 {
		add(volumeUsed, sample.Bytes.Used)
		add(volumeAvailable, sample.Bytes.Available)
	}
	if sample.Inodes.Total > 0 {
		add(volumeInodes, sample.Inodes.Total)
		add(volumeInodesUsed, sample.Inodes.Used)
	}
}

func (g gauges) families() (all []*dto.MetricFamily) {
	for about, values := range g {
		family := &dto.MetricFamily{Name: &about.name, Help: &about.help, Type: dto.MetricType_GAUGE.Enum()}
		names := strings.Fields(about.labels)
		for _, key := range slices.SortedFunc(maps.Keys(values), func(a, b [3]string) int { return slices.Compare(a[:], b[:]) }) {
			m := &dto.Metric{Gauge: &dto.Gauge{Value: new(values[key])}}
			for i := range names {
				m.Label = append(m.Label, &dto.LabelPair{Name: &names[i], Value: &key[i]})
			}
			family.Metric = append(family.Metric, m)
		}
		all = append(all, family)
	}
	return all
}
