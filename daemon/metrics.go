package daemon

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/healthcheck"
	"holdfast.dev/holdfast/vip"
)

const scrapeTimeout = 5 * time.Second

// metrics counts events as they happen. Everything else is read from the status when it is scraped.
type metrics struct {
	process  *process
	moves    *prometheus.CounterVec
	takeover prometheus.Histogram
	probes   *prometheus.CounterVec
	latency  *prometheus.HistogramVec

	held, addresses, members, warnings, checkHealthy, drained *prometheus.Desc
	configAge, configConfirmed, build, peers                  *prometheus.Desc
	conflicts, restored, arpFrames, dropped                   *prometheus.Desc
}

func newMetrics(p *process) *metrics {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, nil)
	}
	m := &metrics{
		process: p,
		moves: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "holdfast_moves_total", Help: "Addresses that this node took.",
		}, []string{"reason"}),
		takeover: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "holdfast_takeover_seconds", Help: "Time from a failed holder's last sign of life to this node's claim.",
			Buckets: []float64{.01, .025, .05, .1, .15, .2, .25, .35, .5, 1, 2.5, 5, 15},
		}),
		probes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "holdfast_check_probes_total", Help: "Health probes that ended.",
		}, []string{"target", "result"}),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "holdfast_check_duration_seconds", Help: "How long health probes took.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2},
		}, []string{"target"}),

		held:            describe("holdfast_address_held", "1 for each address that this node holds.", "address", "pool"),
		addresses:       describe("holdfast_addresses", "The cluster's addresses, as this node sees them.", "pool", "state"),
		members:         describe("holdfast_members", "This node and its peers.", "state"),
		warnings:        describe("holdfast_warnings", "Current warnings.", "code"),
		checkHealthy:    describe("holdfast_check_healthy", "1 while a check passes on this node, 0 while it fails.", "target"),
		drained:         describe("holdfast_drained", "1 while this node is drained."),
		configAge:       describe("holdfast_config_age_seconds", "Time since this node first applied the config in force."),
		configConfirmed: describe("holdfast_config_confirmed", "1 while the file or the API server is readable and agrees with the config in force."),
		peers:           describe("holdfast_peers", "1 for the state that each other cluster is in, and 0 for the rest.", "peer", "secret", "state"),
		build:           describe("holdfast_build_info", "Always 1.", "version"),
		conflicts:       describe("holdfast_conflicts_total", "Rivals met for an address that this node held."),
		restored:        describe("holdfast_restored_total", "Addresses put back after another program deleted them."),
		arpFrames:       describe("holdfast_arp_frames_total", "Frames of ARP and neighbour discovery sent."),
		dropped:         describe("holdfast_messages_dropped_total", "Messages refused.", "cause"),
	}
	// increase() cannot see the first move of a series that begins with it.
	for _, reason := range []string{"placed", "adopted", "failover", "released", "freed", "rebalance", "preferred", "moved", "together", "shutdown", "unhealthy", "ineligible", "drained", "link-failed"} {
		m.moves.WithLabelValues(reason)
	}
	return m
}

func (m *metrics) handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, m.moves, m.takeover, m.probes, m.latency,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4, DisableCompression: true}))
	return mux
}

func (m *metrics) observeMove(move vip.Move) {
	m.moves.WithLabelValues(string(move.Reason)).Inc()
	if move.Takeover > 0 {
		m.takeover.Observe(move.Takeover.Seconds())
	}
}

func (m *metrics) observeProbe(target healthcheck.Target, latency time.Duration, err error) {
	success, failure := m.probes.WithLabelValues(target.String(), "success"), m.probes.WithLabelValues(target.String(), "failure")
	if err == nil {
		success.Inc()
	} else {
		failure.Inc()
	}
	m.latency.WithLabelValues(target.String()).Observe(latency.Seconds())
}

func (m *metrics) forgetTargets(targets []healthcheck.Target) {
	for _, target := range targets {
		m.probes.DeletePartialMatch(prometheus.Labels{"target": target.String()})
		m.latency.DeleteLabelValues(target.String())
	}
}

// Describe is empty, since the series depend on the status.
func (*metrics) Describe(chan<- *prometheus.Desc) {}

// Collect fails the scrape if there is no status, so that a stuck daemon does not look idle.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	status, err := Status{}, errStopping
	if s := m.process.session.Load(); s != nil {
		status, err = s.status(ctx)
	}
	if err != nil {
		out <- prometheus.NewInvalidMetric(m.build, err)
		return
	}
	m.collectStatus(status, func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		out <- metric
	})
}

func (m *metrics) collectStatus(status Status, emit func(*prometheus.Desc, prometheus.ValueType, float64, ...string)) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	truth := map[bool]float64{true: 1}

	pools := map[string]map[vip.State]float64{}
	for _, a := range status.Addresses {
		if pools[a.Pool] == nil {
			pools[a.Pool] = map[vip.State]float64{vip.StateHeld: 0, vip.StatePending: 0, vip.StateInUse: 0, vip.StateNoNode: 0, vip.StateRefused: 0}
		}
		pools[a.Pool][a.State]++
		if a.Holder == status.Node {
			emit(m.held, gauge, 1, a.Address.String(), a.Pool)
		}
	}
	for pool, states := range pools {
		for state, count := range states {
			emit(m.addresses, gauge, count, pool, string(state))
		}
	}
	members := map[vip.MemberState]float64{vip.MemberSelf: 0, vip.MemberAlive: 0, vip.MemberUnreachable: 0, vip.MemberLeft: 0}
	for _, member := range status.Members {
		members[member.State]++
	}
	for state, count := range members {
		emit(m.members, gauge, count, string(state))
	}
	warnings := map[vip.WarningCode]float64{}
	for _, w := range status.Warnings {
		warnings[w.Code]++
	}
	for code, count := range warnings {
		emit(m.warnings, gauge, count, string(code))
	}
	verdicts := map[string]healthcheck.Verdict{} // two spellings of a path are one URL
	for _, check := range status.Checks {
		verdicts[check.Target] = check.Verdict
	}
	for target, verdict := range verdicts {
		if verdict != healthcheck.Checking {
			emit(m.checkHealthy, gauge, truth[verdict == healthcheck.Healthy], target)
		}
	}
	if !status.Config.Applied.IsZero() {
		emit(m.configAge, gauge, time.Since(status.Config.Applied).Seconds())
	}
	emit(m.configConfirmed, gauge, truth[status.Config.Confirmed])
	emit(m.drained, gauge, truth[status.Drain.Drained()])
	for _, peer := range status.Peers {
		for _, state := range controller.PeerStates() {
			emit(m.peers, gauge, truth[state == peer.State], peer.ID, peer.Secret, string(state))
		}
	}
	emit(m.build, gauge, 1, status.Version)
	emit(m.conflicts, counter, float64(status.Counters.Conflicts))
	emit(m.restored, counter, float64(status.Counters.Restored))
	emit(m.arpFrames, counter, float64(status.Counters.ARPFrames))
	for cause, count := range status.Counters.Dropped {
		emit(m.dropped, counter, float64(count), string(cause))
	}
}
