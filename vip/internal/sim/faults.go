package sim

import (
	"net/netip"
	"slices"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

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
func change[T any](n *node, what string, knob *T, bad, good T, changed func()) func() {
	n.world.logf("FAULT: %s's %s becomes %v", n.name, what, bad)
	*knob = bad
	changed()
	if n.world.chance(0.3) {
		return nil
	}
	return func() {
		n.world.logf("MENDED: %s's %s", n.name, what)
		*knob = good
		changed()
	}
}

func failCheck(_ *world, n *node) func() {
	return change(n, "health", &n.health, election.Unhealthy, election.Healthy, n.standingChanged)
}

func unsuit(w *world, n *node) func() {
	return change(n, "fit", &n.fit, pick(w, []election.Fit{election.Excluded, election.Drained, election.Tainted}), election.Eligible, n.standingChanged)
}

// editConfig adds, removes or regroups addresses, and may change the rules. Nodes learn of it at different times, and some only from their peers.
func editConfig(w *world, first *node) func() {
	next := config{generation: w.config.generation + 1}
	for _, p := range w.config.pools {
		kept := slices.DeleteFunc(slices.Clone(p.addrs), func(netip.Addr) bool { return w.chance(0.25) })
		next.pools = append(next.pools, pool{p.name, kept, p.rules})
	}
	if w.chance(0.3) {
		next.pools[0].rules = randomRules(w.rand, len(w.nodes))
	}
	for range w.rand.IntN(4) {
		if addr := w.families.virtualIP(w.rand.IntN(16)); next.poolOf(addr) < 0 {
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

func switchOffIPv6(w *world, n *node) func() {
	return change(n, "IPv6 switched off", &n.noIPv6, true, false, func() {
		n.copies = slices.DeleteFunc(n.copies, func(a *address) bool { return !n.speaks(a.addr) })
		w.checks.rewiredAt = w.now
		n.hostChanged()
	})
}

func renameLink(_ *world, n *node) func() {
	return change(n, "link renamed", &n.renamed, true, false, n.hostChanged)
}

// moveAddress is an operator at n, who may later take the choice back.
func moveAddress(w *world, n *node) func() {
	addrs := w.config.addrs()
	if len(addrs) == 0 {
		return nil
	}
	addr := pick(w, addrs)
	n.move(addr, pick(w, w.nodes).name)
	if w.chance(0.6) {
		return nil
	}
	return func() { pick(w, w.nodes).move(addr, "") }
}

func slowDownKernel(w *world, n *node) func() {
	return set(w, n.name+"'s kernel is slow to finish IPv6 addresses", &n.slowKernel, true)
}
