package sim

import (
	"errors"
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
	// moved and undone mean that an operator has asked for that.
	moved, undone bool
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
		w.checkOffer(n, d)
		delete(n.chosenFor, d.Addr)
	case election.Took:
		n.tookAt[d.Addr], n.chosenFor[d.Addr] = w.now, d.Reason == election.ReasonMoved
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

// checkOffer forbids the moves for tidiness that a pool's rules or an operator have ruled out.
func (w *world) checkOffer(n *node, d election.Decision) {
	if d.Reason != election.ReasonRebalance && d.Reason != election.ReasonPreferred {
		return
	}
	if i := n.config.poolOf(d.Addr); i >= 0 && n.config.pools[i].sticky && !n.confStale {
		w.failf("%s offered %s, whose pool does not rebalance", n.name, d.Addr)
	}
	if n.chosenFor[d.Addr] && !w.checks.undone {
		w.failf("%s offered %s, which an operator had moved there", n.name, d.Addr)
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
