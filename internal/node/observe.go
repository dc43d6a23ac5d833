package node

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/trace"
)

// observer keeps what a node can tell of its own work.
type observer struct {
	node      string
	trace     *trace.Log
	calls     *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

func newObserver(config Config) *observer {
	return &observer{
		node: config.Name, trace: trace.Open(config.Dir.Trace(), config.Log),
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_csi_calls_total", Help: "CSI calls that this node has finished, by their gRPC code.",
		}, []string{"plugin", "method", "code"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "berth_csi_call_duration_seconds", Help: "How long this node's CSI calls took.",
			Buckets: []float64{.005, .025, .1, .25, 1, 2.5, 10, 30, 60, 120},
		}, []string{"plugin", "method"}),
	}
}

func (o *observer) witness(call model.Exchange, about []model.Traced) {
	call.Node = o.node
	o.trace.Add(call, about)
	if call.Code != model.InFlight {
		o.calls.WithLabelValues(string(call.Plugin), call.Method, call.Code).Inc()
		o.durations.WithLabelValues(string(call.Plugin), call.Method).Observe(call.Duration.Seconds())
	}
}

// Trace implements [wire.Node].
func (n *Node) Trace(_ context.Context, about model.Traced) ([]model.Exchange, error) {
	return n.observer.trace.Calls(about), nil
}

// Metrics returns what only the node knows, so it can be read while the servers are away.
func (n *Node) Metrics() prometheus.Gatherer {
	ailing := prometheus.NewDesc("berth_mount_unhealthy", "1 for each volume whose mount on this node is dead, failing, hung or gone.",
		[]string{"namespace", "volume", "plugin", "state"}, nil)
	registry := prometheus.NewRegistry()
	registry.MustRegister(n.observer.calls, n.observer.durations, mountCollector{n, ailing},
		prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "berth_mount_repairs_total", Help: "Dead mounts that this node has begun to make again.",
		}, func() float64 { return float64(n.volumes.Repairs()) }))
	return registry
}

type mountCollector struct {
	node   *Node
	ailing *prometheus.Desc
}

func (c mountCollector) Describe(to chan<- *prometheus.Desc) { to <- c.ailing }

func (c mountCollector) Collect(to chan<- prometheus.Metric) {
	names := map[model.MountState]string{model.MountGone: "gone", model.MountHung: "hung", model.MountFailing: "failing", model.MountDead: "dead"}
	for v, state := range c.node.volumes.Ailing() {
		if m, err := prometheus.NewConstMetric(c.ailing, prometheus.GaugeValue, 1, v.Volume.Namespace, v.Volume.ID, string(v.Handle.Plugin), names[state]); err == nil {
			to <- m
		}
	}
}
