package sim

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

// faultsLast is the window in which faults begin and end.
const faultsLast = 6 * time.Second

// fault starts something bad and returns how to end it, or nil if it ends by itself.
type fault func(w *world, n *node) (undo func())

// harmless faults are no cause for a move, in any combination.
var harmless = []fault{delayMessages, duplicateMessages, replayMessages, firewall, firewallOneWay, firewallUDP, hiccup, quickRestart}

var harmful = []fault{
	loseFrames, isolate, split, deafen, mute, cutCarrier, pause, crash, powerCut, terminate,
	failCheck, unsuit, editConfig, deleteAddress, refuseAdds,
}

// Run plays the schedule that the seed stands for. A broken promise comes back as a *PromiseError.
func Run(seed uint64, sabotage Sabotage) error { return play(seed, sabotage).result() }

func play(seed uint64, sabotage Sabotage) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	s := shape{nodes: 2 + random.IntN(4), gateway: random.IntN(2) == 0, separateControl: random.IntN(4) == 0, settings: quick}
	if random.IntN(20) == 0 {
		s.nodes = 7
	}
	for range 1 + random.IntN(2) {
		s.pools = append(s.pools, 1+random.IntN(6))
	}
	w := newWorld(random, s, sabotage)
	w.boot()
	w.awaitRest(5 * time.Second)

	// One run in five has harmless faults only, and must see no move at all.
	faults := harmless
	if w.checks.settled = w.chance(0.2); !w.checks.settled {
		faults = slices.Concat(harmless, harmful, harmful)
	}
	for range 1 + w.rand.IntN(6) {
		start := w.between(0, faultsLast-time.Second)
		length := min(pick(w, []time.Duration{w.between(time.Millisecond, 400*time.Millisecond), w.between(0, 2*time.Second), faultsLast}), faultsLast-start)
		f, n := pick(w, faults), pick(w, w.nodes)
		w.after(start, func() {
			if undo := f(w, n); undo != nil {
				w.after(length, undo)
			}
		})
	}
	w.run(faultsLast + 10*time.Millisecond)
	w.logf("faults are over")

	// Some nodes never come back.
	for _, n := range w.nodes {
		if n.machine == nil || n.leaving {
			w.revive(n, w.checks.settled || w.chance(0.7))
		}
	}
	// One node that stays hears from the API server. The rest must learn from it.
	if i := slices.IndexFunc(w.nodes, func(n *node) bool { return n.machine != nil && !n.leaving }); i >= 0 {
		w.nodes[i].learn(w.config)
	} else {
		for _, n := range w.nodes {
			n.learn(w.config)
		}
	}
	w.await(heldBound+w.orphanedFor(), w.served)
	// A node that kept failing waits up to 16 times the delay for its share.
	w.awaitRest(w.orphanedFor() + 16*w.settings.RebalanceDelay + 8*time.Second)
	w.run(2 * time.Second)
	return w
}

func (w *world) revive(n *node, really bool) {
	if !really {
		return
	}
	if n.machine != nil {
		w.after(sampleEvery, func() { w.revive(n, n.leaving || n.machine == nil) })
		return
	}
	n.start()
}

// orphanedFor is how long copies without a daemon may still last.
func (w *world) orphanedFor() (longest time.Duration) {
	for _, n := range w.nodes {
		for _, a := range n.copies {
			if n.machine == nil || n.leaving {
				longest = max(longest, min(a.expires-w.now, election.LoneLifetime)+time.Second)
			}
		}
		if n.leaving && n.machine != nil {
			longest = election.LoneLifetime + 10*time.Second
		}
	}
	return longest
}

// set changes a knob for a while.
func set[T any](w *world, what string, knob *T, value T) func() {
	w.logf("FAULT: %s: %v", what, value)
	*knob = value
	return func() {
		var off T
		w.logf("MENDED: %s", what)
		*knob = off
	}
}

// count raises a fault that others of its kind may overlap.
func count(n *node, what string, counter *int, mended func()) func() {
	n.world.logf("FAULT: %s is %s", n.name, what)
	n.world.checks.rewiredAt = n.world.now
	*counter++
	return func() {
		n.world.logf("MENDED: %s was %s", n.name, what)
		*counter--
		mended()
	}
}

func loseFrames(w *world, _ *node) func() {
	w.checks.rewiredAt = w.now
	return set(w, "loss", &w.net.loss, pick(w, []float64{0.01, 0.05, 0.2}))
}

// delayMessages also reorders them, since each gets a delay of its own.
func delayMessages(w *world, _ *node) func() {
	w.checks.delayed = true
	return set(w, "messages delayed by up to", &w.net.delay, w.between(5*time.Millisecond, 600*time.Millisecond))
}

func duplicateMessages(w *world, _ *node) func() {
	return set(w, "duplication", &w.net.duplication, 0.3)
}

func replayMessages(w *world, _ *node) func() { return set(w, "replay", &w.net.replay, 0.5) }

func (w *world) block(n *node, what string, rules func(peer *node) []*block) func() {
	var added []*block
	var names []string
	everyone := w.chance(0.6)
	for _, peer := range w.nodes {
		if peer != n && (everyone || w.chance(0.5)) {
			added, names = append(added, rules(peer)...), append(names, peer.name)
		}
	}
	w.logf("FAULT: firewall on %s, %s %v", n.name, what, names)
	w.net.blocks = append(w.net.blocks, added...)
	return func() {
		w.logf("MENDED: firewall on %s, %s %v", n.name, what, names)
		w.net.blocks = slices.DeleteFunc(w.net.blocks, func(b *block) bool { return slices.Contains(added, b) })
	}
}

func firewall(w *world, n *node) func() {
	return w.block(n, "both ways with", func(peer *node) []*block { return []*block{{from: n, to: peer}, {from: peer, to: n}} })
}

func firewallOneWay(w *world, n *node) func() {
	if w.chance(0.5) {
		return w.block(n, "outbound to", func(peer *node) []*block { return []*block{{from: n, to: peer}} })
	}
	return w.block(n, "inbound from", func(peer *node) []*block { return []*block{{from: peer, to: n}} })
}

func firewallUDP(w *world, n *node) func() {
	return w.block(n, "UDP with", func(peer *node) []*block {
		return []*block{{from: n, to: peer, udpOnly: true}, {from: peer, to: n, udpOnly: true}}
	})
}

func isolate(w *world, n *node) func() { return w.splitOff(n) }

func split(w *world, n *node) func() { return w.splitOff(n, pick(w, w.nodes)) }

func (w *world) splitOff(nodes ...*node) func() {
	side := 1 + w.rand.IntN(1<<20)
	w.checks.rewiredAt = w.now
	for _, n := range nodes {
		w.logf("FAULT: %s is split off, to side %d", n.name, side)
		n.side = side
	}
	return func() {
		for _, n := range nodes {
			w.logf("MENDED: %s was split off", n.name)
			n.side, n.resumesAt = 0, w.now+w.between(0, time.Second)
		}
	}
}

func deafen(_ *world, n *node) func() { return count(n, "deaf", &n.deaf, func() {}) }

func mute(_ *world, n *node) func() { return count(n, "mute", &n.mute, func() {}) }

func cutCarrier(w *world, n *node) func() {
	w.checks.rewiredAt = w.now
	undo := set(w, n.name+" without carrier", &n.noCarrier, true)
	n.hostChanged()
	return func() {
		undo()
		n.hostChanged()
	}
}

func pause(w *world, n *node) func() {
	w.logf("FAULT: %s is paused", n.name)
	n.paused++
	return func() {
		w.logf("MENDED: %s was paused", n.name)
		n.paused, n.wakeAt = n.paused-1, -1
		n.wake(0)
	}
}

// hiccup is a pause so short that six of them fit in an address's lifetime.
func hiccup(w *world, n *node) func() {
	w.after(w.between(0, w.settings.Lifetime/12), pause(w, n))
	return nil
}

func quickRestart(w *world, n *node) func() {
	if n.machine == nil {
		return nil
	}
	w.logf("FAULT: %s is killed, and restarted at once", n.name)
	n.kill()
	w.after(w.between(0, w.settings.Lifetime/12), n.start)
	return nil
}

// restart brings a daemon back, perhaps without its store, or perhaps not for now.
func (w *world) restart(n *node) func() {
	return func() {
		if n.machine == nil && w.chance(0.3) {
			w.logf("%s has lost its store", n.name)
			n.memory, n.config = election.Memory{}, w.config
		}
		w.revive(n, w.chance(0.8) && (n.machine == nil || n.leaving))
	}
}

func crash(w *world, n *node) func() {
	w.logf("FAULT: %s is killed", n.name)
	n.kill()
	return w.restart(n)
}

func powerCut(w *world, n *node) func() {
	w.logf("FAULT: %s loses power", n.name)
	n.powerOff()
	return func() {
		n.off = false
		w.restart(n)()
	}
}

func terminate(w *world, n *node) func() {
	w.logf("FAULT: %s gets SIGTERM", n.name)
	n.terminate()
	return w.restart(n)
}

// change alters a node's standing, and sometimes leaves it so.
func change[T any](n *node, what string, knob *T, bad, good T) func() {
	n.world.logf("FAULT: %s's %s becomes %v", n.name, what, bad)
	*knob = bad
	n.standingChanged()
	if n.world.chance(0.3) {
		return nil
	}
	return func() {
		n.world.logf("MENDED: %s's %s", n.name, what)
		*knob = good
		n.standingChanged()
	}
}

func failCheck(_ *world, n *node) func() {
	return change(n, "health", &n.health, election.Unhealthy, election.Healthy)
}

func unsuit(w *world, n *node) func() {
	return change(n, "fit", &n.fit, pick(w, []election.Fit{election.Excluded, election.Drained, election.Tainted}), election.Eligible)
}

// editConfig adds, removes or regroups addresses. Nodes learn of it at different times, and some only from their peers.
func editConfig(w *world, first *node) func() {
	next := config{generation: w.config.generation + 1}
	for _, p := range w.config.pools {
		kept := slices.DeleteFunc(slices.Clone(p.addrs), func(netip.Addr) bool { return w.chance(0.25) })
		next.pools = append(next.pools, pool{p.name, kept})
	}
	for range w.rand.IntN(4) {
		if addr := virtualIP(w.rand.IntN(16)); next.poolOf(addr) < 0 {
			p := &next.pools[w.rand.IntN(len(next.pools))]
			p.addrs = append(p.addrs, addr)
		}
	}
	w.logf("EDIT: config %d is %v", next.generation, next)
	w.config, w.checks.configs = next, append(w.checks.configs, next)
	first.learn(next)
	for _, n := range w.nodes {
		if w.chance(0.6) {
			w.after(w.between(0, time.Second), func() { n.learn(next) })
		}
	}
	return nil
}

func deleteAddress(w *world, n *node) func() {
	if len(n.copies) > 0 {
		addr := pick(w, n.copies).addr
		w.logf("FAULT: another program deletes %s on %s", addr, n.name)
		n.delete(addr)
		n.robbedAt[addr] = w.now
		n.hostChanged()
	}
	return nil
}

func refuseAdds(w *world, n *node) func() {
	return set(w, n.name+"'s kernel refuses new addresses", &n.refusesAdds, true)
}
