package httpapi

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/berth-project/berth/internal/problem"
)

func (h *handler) getMetrics(w http.ResponseWriter, r *http.Request) error {
	format := r.URL.Query().Get("format")
	if format != "" && format != "json" && format != "prometheus" {
		return problem.New(problem.Invalid, `the parameter "format" must be prometheus or json`)
	}
	families := sight{grantOf(r)}.metrics(h.gather(r))
	if format != "prometheus" {
		return reply(w, http.StatusOK, summarize(families, time.Now()))
	}
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			panic(http.ErrAbortHandler) // A scraper must not take a part for the whole.
		}
	}
	return nil
}

// gather returns all that the agent serves. What belongs to a namespace has that as a label.
func (h *handler) gather(r *http.Request) []*dto.MetricFamily {
	g := gauges{}
	g.add(agentInfo, 1, h.agent.Name, h.agent.Version)
	if h.agent.NodeID != "" {
		g.add(nodeLinked, truth(h.nodeHealth() == nil))
	}
	if h.server != nil {
		g.add(storeHealthy, truth(h.server.Health(r.Context()) == nil))
		g.add(serverLeader, truth(h.server.Leading()))
		g.addState(h.server.State())
	}
	families := g.families()
	// Libraries register more than is of use, and etcd's would read zero in an agent that has no member.
	prefixes := []string{"go_", "process_"}
	if h.server != nil && h.server.EmbedsEtcd() {
		prefixes = append(prefixes, "etcd_server_", "etcd_disk_", "etcd_mvcc_", "etcd_network_peer_")
	}
	families = append(families, h.gathered(prometheus.DefaultGatherer, prefixes...)...)
	if h.agent.Metrics != nil {
		families = append(families, h.gathered(h.agent.Metrics, "berth_")...)
	}
	slices.SortFunc(families, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
	return families
}

func (h *handler) gathered(from prometheus.Gatherer, prefixes ...string) []*dto.MetricFamily {
	families, err := from.Gather()
	if err != nil {
		h.log.Warn("some metrics are missing", "error", err)
	}
	return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(family.GetName(), prefix) })
	})
}

func labelsOf(m *dto.Metric) map[string]string {
	labels := map[string]string{}
	for _, pair := range m.GetLabel() {
		labels[pair.GetName()] = pair.GetValue()
	}
	return labels
}

// summarize gives the metrics the shape of Nomad's. Counts and sums run from the agent's start.
func summarize(families []*dto.MetricFamily, now time.Time) api.MetricsSummary {
	summary := api.MetricsSummary{
		Timestamp: now.UTC().Round(time.Second).String(),
		Gauges:    []api.GaugeValue{}, Points: []api.PointValue{}, Counters: []api.SampledValue{}, Samples: []api.SampledValue{},
	}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			labels := labelsOf(m)
			sampled := func(count, sum float64) api.SampledValue {
				return api.SampledValue{
					Name: family.GetName(), DisplayLabels: labels, Mean: sum / max(count, 1), AggregateSample: &api.AggregateSample{Count: int(count), Sum: sum},
				}
			}
			switch {
			case m.GetGauge() != nil:
				summary.Gauges = append(summary.Gauges, api.GaugeValue{Name: family.GetName(), DisplayLabels: labels, Value: float32(m.GetGauge().GetValue())})
			case m.GetCounter() != nil:
				summary.Counters = append(summary.Counters, sampled(m.GetCounter().GetValue(), m.GetCounter().GetValue()))
			case m.GetHistogram() != nil:
				summary.Samples = append(summary.Samples, sampled(float64(m.GetHistogram().GetSampleCount()), m.GetHistogram().GetSampleSum()))
			case m.GetSummary() != nil:
				summary.Samples = append(summary.Samples, sampled(float64(m.GetSummary().GetSampleCount()), m.GetSummary().GetSampleSum()))
			}
		}
	}
	return summary
}
