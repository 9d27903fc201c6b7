package sim

import (
	"net/netip"
	"slices"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

var gatewayMAC = election.MAC{2, 0, 0, 0, 1, 1}

// network is the switch. The gateway and the client are on side 0 of any split.
type network struct {
	gateway, separateControl, spareLink bool
	// loss hits frames and datagrams. The rest hit messages only.
	loss, duplication, replay float64
	delay                     time.Duration
	recorded                  []func()
	// blocks are firewall rules, which ARP passes.
	blocks []*block
}

type block struct {
	from, to *node
	udpOnly  bool
}

// port is a node's place on the switch. Counts let faults overlap.
type port struct {
	side       int
	deaf, mute int
	// frames counts all that it has sent.
	frames int
	// resumesAt is when datagrams from it pass again, as its neighbour entries take a while to recover.
	resumesAt time.Duration
}

func (n *node) sends() bool    { return !n.off && !n.noCarrier && n.mute == 0 }
func (n *node) receives() bool { return !n.off && !n.noCarrier && n.deaf == 0 }

func reaches(from, to *node) bool { return from.sends() && to.receives() && from.side == to.side }

func (w *world) latency() time.Duration { return w.between(30*time.Microsecond, 300*time.Microsecond) }

func (w *world) transmit(from *node, f election.Frame) {
	from.frames++
	if !from.sends() || !from.speaks(f.Addr) {
		return
	}
	solicited := f.To == election.Whoever(f.Addr)
	for _, to := range w.nodes {
		if to != from && (f.To == election.Broadcast || f.To == to.macOn(f.Link) || solicited && to.answersFor(f.Addr, f.Link)) && reaches(from, to) && !w.chance(w.net.loss) {
			w.after(w.latency(), func() {
				if to.receives() {
					to.hear(f)
				}
			})
		}
	}
	switch {
	case f.To != election.Broadcast && !solicited:
	case f.Kind != election.Probe:
		w.client.hear(w, from, f.Addr)
	case w.net.gateway && from.side == 0 && (f.Addr == gatewayAddr || f.Addr == gatewayAddr6) && from.receives() && !w.chance(w.net.loss):
		w.after(w.latency(), func() {
			from.hear(election.Frame{Kind: election.Answer, Link: linkIndex, From: gatewayMAC, To: from.mac, Addr: f.Addr})
		})
	}
}

func (w *world) passes(from, to *node, udp bool) bool {
	if slices.ContainsFunc(w.net.blocks, func(b *block) bool { return b.from == from && b.to == to && (udp || !b.udpOnly) }) {
		return false
	}
	if w.net.separateControl {
		return !from.off && !to.off
	}
	return reaches(from, to) && w.now >= from.resumesAt && w.now >= to.resumesAt
}

func (w *world) send(from *node, s election.Send) {
	to := w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.addr == s.To })]
	deliver := func(path election.Path) {
		to.post(func(m *election.Machine, now election.Time) { m.Receive(now, &s.Message, path) })
	}
	// This many claims no longer fit a datagram.
	large := s.Message.Report != nil && len(s.Message.Report.Claims) > 20
	if (large || s.Both) && w.passes(from, to, false) && w.passes(to, from, false) {
		path := election.Fallback
		if large {
			path = election.Stream
		}
		w.after(time.Millisecond+w.between(0, w.net.delay), func() { deliver(path) })
	}
	from.frames++
	if large || !w.passes(from, to, true) || w.chance(w.net.loss) {
		return
	}
	datagram := func() { deliver(election.Datagram) }
	w.after(w.latency()+w.between(0, w.net.delay), datagram)
	if w.chance(w.net.duplication) {
		w.after(w.between(0, 500*time.Millisecond), datagram)
	}
	if w.chance(0.05) || s.Message.Kind == election.KindReport {
		w.net.recorded = append(w.net.recorded, datagram)
	}
	if w.chance(w.net.replay) && len(w.net.recorded) > 0 {
		w.after(0, pick(w, w.net.recorded))
	}
}

// client sends to whichever MAC its ARP cache names. Like Linux, it follows
// announcements, and takes a long time to give up an entry on its own.
type client struct{ cache map[netip.Addr]*cacheEntry }

type cacheEntry struct {
	holder *node
	// missed means that an announcement was lost in a way that no node could know of.
	// The entry is then left to age, or to the slow refresh, both beyond a run's end.
	missed bool
	// heardAt is the time of the last announcement.
	heardAt time.Duration
}

func (c *client) hear(w *world, from *node, addr netip.Addr) {
	if c.cache[addr] == nil {
		c.cache[addr] = &cacheEntry{}
	}
	e := c.cache[addr]
	switch {
	case from.side != 0:
		e.missed = e.missed || !w.net.gateway && !w.splitNoticed(from, addr)
	case w.chance(w.net.loss):
		e.missed = e.holder != from
	default:
		*e = cacheEntry{holder: from, heardAt: w.now}
	}
}

// splitNoticed reports whether a node off the client's side has a way to know it, given no gateway:
// it misses a peer that is out of earshot, or none of those that could answer in addr's family does. One that left is not missed.
func (w *world) splitNoticed(n *node, addr netip.Addr) bool {
	known, present := n.machine.Peers()
	witnesses, answering := 0, 0
	for _, peer := range w.nodes {
		if !slices.Contains(known, peer.addr) || peer.leaving {
			continue
		}
		inEarshot := hearEachOther(n, peer)
		if !inEarshot && !slices.Contains(present, peer.addr) {
			return true
		}
		if peer.speaks(addr) {
			witnesses++
			if inEarshot {
				answering++
			}
		}
	}
	return witnesses > 0 && answering == 0
}

// served reports whether the client's packets reach a node that has the address.
func (c *client) served(addr netip.Addr) bool {
	e := c.cache[addr]
	return e != nil && e.holder != nil && e.holder.side == 0 && e.holder.receives() && e.holder.holds(addr)
}
