package sim

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

const (
	sampleEvery = 50 * time.Millisecond
	// repairBound is how long two working daemons that hear each other's ARP may hold one address.
	repairBound = 1500 * time.Millisecond
	// strangerRepairBound applies to two that have never exchanged a message, and so do not look for each other as hard.
	strangerRepairBound = 6 * time.Second
	// sameInstant is how long an announcement can take to be sent, arrive and be read.
	sameInstant = 500 * time.Microsecond
	// heldBound is how soon after the last fault every address must be served.
	heldBound = 3 * time.Second
)

type checks struct {
	configs []config
	// doubles has the time since which two nodes that hear each other have held an address.
	doubles map[double]time.Duration
	// settled means that nothing may move now.
	settled bool
	moves   int
	// ties counts claims that were made at the same instant as another.
	ties    int
	delayed bool
	// rewiredAt is when a fault last kept some ARP from passing.
	rewiredAt time.Duration
}

type double struct {
	addr netip.Addr
	a, b *node
}

func hearEachOther(a, b *node) bool { return reaches(a, b) && reaches(b, a) }

func (w *world) decided(n *node, d election.Decision) {
	if d.Verb != election.Moved {
		w.logf("%s: %s", n.name, described(d))
	}
	switch d.Verb {
	case election.Offered:
		n.offers[offer{d.Addr, d.To}] = w.now
	case election.Took:
		n.tookAt[d.Addr] = w.now
	default:
	}
	moved := d.Verb == election.Took && d.Reason != election.ReasonAdopted || d.Verb == election.Released
	if moved && w.checks.settled {
		w.failf("%s moved without a cause", d.Addr)
	}
	if moved && d.Verb == election.Took {
		w.checks.moves++
	}
}

// addressAdded checks the promise at its root: nobody adds what a kernel in earshot has, except by that node's offer.
func (w *world) addressAdded(n *node, addr netip.Addr) {
	// Probes can be lost, or have been sent just before the wire was mended. Then a repair must follow.
	if w.now < w.checks.rewiredAt+time.Second || w.net.loss > 0 {
		return
	}
	// Putting back what another program has just deleted adds no holder.
	if at, ok := n.robbedAt[addr]; ok && w.now < at+5*time.Millisecond {
		return
	}
	// A delayed offer may be taken up after its maker has given the address to a third node.
	if slices.ContainsFunc(w.nodes, func(other *node) bool { return other.offered(addr, n) && (other.holds(addr) || w.checks.delayed) }) {
		return
	}
	for _, other := range w.nodes {
		if other == n || !other.holds(addr) || !hearEachOther(n, other) || w.doubled(addr, n) {
			continue
		}
		// No wire can arbitrate within its own latency. Such claims must be rare, and are repaired like any rivals'.
		if w.now < other.find(addr).addedAt+sameInstant {
			w.checks.ties++
			continue
		}
		w.failf("%s added %s while %s has it", n.name, addr, other.name)
	}
}

// offered reports whether n has made an offer that was not yet taken up.
func (n *node) offered(addr netip.Addr, to *node) bool {
	at, ok := n.offers[offer{addr, to.name}]
	return ok && at >= to.tookAt[addr]
}

type offer struct {
	addr netip.Addr
	to   string
}

// doubled reports whether n was already party to a handover or repair of addr.
func (w *world) doubled(addr netip.Addr, n *node) bool {
	for d := range w.checks.doubles {
		if d.addr == addr && (d.a == n || d.b == n) {
			return true
		}
	}
	return false
}

// watch samples the kernels for double holds that last.
func (w *world) watch() {
	w.after(sampleEvery, w.watch)
	if w.net.loss > 0 || slices.ContainsFunc(w.nodes, func(n *node) bool { return n.side != 0 || n.deaf+n.mute > 0 || n.noCarrier }) {
		w.checks.rewiredAt = w.now
	}
	var doubles map[double]time.Duration
	for i, a := range w.nodes {
		for _, b := range w.nodes[i+1:] {
			for _, held := range a.copies {
				if !b.holds(held.addr) || !hearEachOther(a, b) {
					continue
				}
				if doubles == nil {
					doubles = map[double]time.Duration{}
				}
				d := double{held.addr, a, b}
				doubles[d] = w.checkDouble(d)
			}
		}
	}
	w.checks.doubles = doubles
}

func (w *world) checkDouble(d double) (since time.Duration) {
	since, known := w.checks.doubles[d]
	// A daemon that does not run cannot remove its copy. Its lifetime bounds that, which the final checks see to.
	if !known || !d.a.working() || !d.b.working() {
		return w.now
	}
	bound := repairBound
	if w.net.loss > 0 || !d.a.knows(d.b) || !d.b.knows(d.a) {
		bound = strangerRepairBound
	}
	if w.now > since+bound {
		w.failf("%s and %s have both held %s for %s", d.a.name, d.b.name, d.addr, w.now-since)
	}
	return since
}

func (n *node) knows(other *node) bool {
	known, _ := n.machine.Peers()
	return slices.Contains(known, other.addr)
}

// candidates are the nodes that should share a pool.
func (w *world) candidates(pool int) (best []*node) {
	for _, want := range []election.Health{election.Healthy, election.Unhealthy} {
		for _, n := range w.nodes {
			if fit, health := n.standing(pool); n.working() && !n.leaving && fit == election.Eligible && health == want {
				best = append(best, n)
			}
		}
		if len(best) > 0 {
			break
		}
	}
	return best
}

func (w *world) holders(addr netip.Addr) (holders []*node) {
	for _, n := range w.nodes {
		if n.holds(addr) && n.side == 0 && n.sends() && n.receives() {
			holders = append(holders, n)
		}
	}
	return holders
}

// served checks that the client reaches every address that some node could hold.
func (w *world) served() error {
	for i, p := range w.config.pools {
		for _, addr := range p.addrs {
			switch e := w.client.cache[addr]; {
			case len(w.candidates(i)) == 0:
			case len(w.holders(addr)) == 0:
				return fmt.Errorf("nobody holds %s", addr)
			case !w.client.served(addr) && (e == nil || !e.missed):
				return fmt.Errorf("the client does not point at the holder of %s", addr)
			}
		}
	}
	return nil
}

// ideal checks for one suitable holder per address, an even spread, and no trace of removed addresses.
func (w *world) ideal() error {
	if err := w.served(); err != nil {
		return err
	}
	for _, n := range w.nodes {
		for _, a := range n.copies {
			if w.config.poolOf(a.addr) < 0 {
				return fmt.Errorf("%s still has %s, which was removed", n.name, a.addr)
			}
		}
	}
	for i, p := range w.config.pools {
		candidates := w.candidates(i)
		counts := make([]int, len(candidates))
		for _, addr := range p.addrs {
			holders := w.holders(addr)
			if len(holders) > 1 {
				return fmt.Errorf("%s has %d holders", addr, len(holders))
			}
			if len(candidates) == 0 {
				continue
			}
			at := slices.Index(candidates, holders[0])
			// A taint moves no address from a passing check to a failing one.
			if h := holders[0]; at < 0 && h.working() && h.fit == election.Tainted && h.health > candidates[0].health {
				continue
			}
			if at < 0 {
				return fmt.Errorf("%s is on %s, although better nodes exist", addr, holders[0].name)
			}
			counts[at]++
		}
		if len(counts) > 0 && slices.Max(counts)-slices.Min(counts) > 1 {
			return fmt.Errorf("%s is spread as %v", p.name, counts)
		}
	}
	return nil
}

// await runs until check passes, and fails the run if that takes longer than limit.
func (w *world) await(limit time.Duration, check func() error) {
	deadline := w.now + limit
	for err := check(); err != nil && w.failure == ""; err = check() {
		if w.now >= deadline {
			w.failf("after %s: %v", limit, err)
		}
		w.run(sampleEvery)
	}
}

// awaitRest waits for the ideal state to last, and then forbids moves.
func (w *world) awaitRest(limit time.Duration) {
	restingSince := w.now
	w.await(limit, func() error {
		err := w.ideal()
		if err != nil {
			restingSince = w.now
		} else if w.now < restingSince+time.Second {
			err = errors.New("still moving")
		}
		return err
	})
	w.logf("at rest")
	w.checks.settled = true
}
