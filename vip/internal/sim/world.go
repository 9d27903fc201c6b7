// Package sim drives the real election through seeded schedules of faults.
//
// It models what the election relies on (kernels that answer probes and expire addresses, a switch,
// a client's neighbour cache) and checks the promises of docs/ownership.md. A seed always gives the same run.
package sim

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

// Sabotage switches off a safeguard, to show that the checks notice.
type Sabotage struct {
	NoArbiter  bool
	NoLifetime bool
}

type world struct {
	rand     *rand.Rand
	sabotage Sabotage
	settings election.Settings
	families families
	now      time.Duration
	queue    queue
	sequence uint64

	nodes  []*node
	client client
	net    network
	// config is the latest, which nodes learn of at different times.
	config config
	checks checks

	timeline []entry
	failure  string
}

type entry struct {
	at     time.Duration
	format string
	args   []any
}

func (w *world) logf(format string, args ...any) {
	w.timeline = append(w.timeline, entry{w.now, format, args})
}

func (w *world) failf(format string, args ...any) {
	if w.failure == "" {
		w.failure = fmt.Sprintf(format, args...)
		w.logf("FAILED: %s", w.failure)
	}
}

// PromiseError is a broken promise, with what led to it.
type PromiseError struct {
	Cause    string
	Timeline string
}

func (f *PromiseError) Error() string { return f.Cause + "\n" + f.Timeline }

func (w *world) result() error {
	if w.failure == "" {
		return nil
	}
	return &PromiseError{Cause: w.failure, Timeline: w.story()}
}

func (w *world) story() string {
	var text strings.Builder
	for _, e := range w.timeline {
		fmt.Fprintf(&text, "%9.4fs  %s\n", e.at.Seconds(), fmt.Sprintf(e.format, e.args...))
	}
	return text.String()
}

type event struct {
	at       time.Duration
	sequence uint64
	run      func()
}

type queue []*event

func (q queue) Len() int { return len(q) }
func (q queue) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].sequence < q[j].sequence
}
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(e any)   { *q = append(*q, e.(*event)) }
func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func (w *world) after(d time.Duration, run func()) {
	w.sequence++
	heap.Push(&w.queue, &event{w.now + d, w.sequence, run})
}

// run lets time pass, unless a check has failed.
func (w *world) run(d time.Duration) {
	const maxEvents = 5_000_000
	end := w.now + d
	for events := 0; w.failure == "" && len(w.queue) > 0 && w.queue[0].at <= end; events++ {
		if events > maxEvents {
			w.failf("the nodes never come to rest")
		}
		e := heap.Pop(&w.queue).(*event)
		w.now = e.at
		e.run()
	}
	if w.failure == "" {
		w.now = end
	}
}

func (w *world) between(low, high time.Duration) time.Duration {
	return low + time.Duration(w.rand.Int64N(int64(high-low)+1))
}

func (w *world) chance(p float64) bool { return p > 0 && w.rand.Float64() < p }

func pick[T any](w *world, from []T) T { return from[w.rand.IntN(len(from))] }

// shape is the cluster that a run starts with.
type shape struct {
	nodes int
	// pools has the number of addresses in each.
	pools    []int
	families families
	// rules are those of the first pool.
	rules   rules
	gateway bool
	// separateControl puts messages on a network of their own, which link faults spare.
	separateControl bool
	// spareLink gives every node a second link, which a pool must ask for by name.
	spareLink bool
	settings  election.Settings
}

// quick scales the slow defaults down, so that a run covers more in less time.
var quick = election.Settings{Heartbeat: 100 * time.Millisecond, Lifetime: 3 * time.Second, RebalanceDelay: 500 * time.Millisecond, Arbiter: true, ARPRate: 5000}

func newWorld(random *rand.Rand, s shape, sabotage Sabotage) *world {
	w := &world{rand: random, sabotage: sabotage, settings: s.settings, families: s.families}
	w.settings.Arbiter = w.settings.Arbiter && !sabotage.NoArbiter
	w.net = network{gateway: s.gateway, separateControl: s.separateControl, spareLink: s.spareLink}
	w.config.generation = 1
	next := 0
	for i, size := range s.pools {
		p := pool{name: fmt.Sprint("pool-", i)}
		for range size {
			p.addrs, next = append(p.addrs, s.families.virtualIP(next)), next+1
		}
		if i == 0 {
			p.rules = s.rules
		}
		w.config.pools = append(w.config.pools, p)
	}
	w.checks.configs = []config{w.config}
	// MACs and names are in unrelated orders.
	for i, low := range w.rand.Perm(s.nodes) {
		w.nodes = append(w.nodes, newNode(w, i, election.MAC{2, 0, 0, 0, 0, byte(low + 1)}))
	}
	w.client.cache = map[netip.Addr]*cacheEntry{}
	w.logf("%d nodes, %v, gateway %t, separate control network %t, %+v", s.nodes, w.config, s.gateway, s.separateControl, w.settings)
	w.watch()
	return w
}

// boot starts the daemons a moment apart.
func (w *world) boot() {
	for _, n := range w.nodes {
		w.after(w.between(0, 200*time.Millisecond), n.start)
	}
}
