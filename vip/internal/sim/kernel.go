package sim

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

// A node's devices. The spare one is on a segment and a network of its own.
const (
	linkIndex = 2 + iota
	sideIndex
	spareIndex
)

var (
	gatewayAddr  = hostAddr(1)
	gatewayAddr6 = inIPv6(gatewayAddr)
	errRefused   = errors.New("refused by the simulated kernel")
)

// kernel holds a node's addresses, whatever its daemon does.
type kernel struct {
	copies []*address
	// off and noCarrier are faults that the kernel itself knows of.
	off, noCarrier          bool
	refusesAdds, slowKernel bool
	// noIPv6 has switched it off, and renamed gives the link a name that no pool asks for.
	noIPv6, renamed bool
	// sideCopies has all virtual IPs on a side device too, with arp_ignore at 0.
	sideCopies bool
}

type address struct {
	addr             netip.Addr
	link             int
	addedAt, expires time.Duration
	// foreign copies are another program's, and permanent.
	foreign bool
	// removed means that the daemon deleted it.
	removed bool
}

func (k *kernel) find(addr netip.Addr) *address {
	for _, a := range k.copies {
		if a.addr == addr {
			return a
		}
	}
	return nil
}

func (n *node) holds(addr netip.Addr) bool { return n.find(addr) != nil }

func (n *node) speaks(addr netip.Addr) bool { return addr.Is4() || !n.noIPv6 }

func (n *node) add(b election.Binding) error {
	if n.refusesAdds || n.holds(b.Addr) || !n.speaks(b.Addr) {
		return errRefused
	}
	n.renew(b)
	return nil
}

// renew re-creates a missing address, as the real one does.
func (n *node) renew(b election.Binding) {
	w, a := n.world, n.find(b.Addr)
	if !n.speaks(b.Addr) {
		return
	}
	if a == nil {
		a = &address{addr: b.Addr, link: b.Link, addedAt: w.now}
		n.copies = append(n.copies, a)
		w.addressAdded(n, b.Addr)
	}
	if a.foreign {
		w.failf("%s put a lifetime on another program's %s", n.name, a.addr)
	}
	if w.sabotage.NoLifetime {
		a.expires = w.now + 24*time.Hour
		return
	}
	expires := w.now + b.Lifetime
	a.expires = expires
	// Linux is up to 20 ms early or a second late, alike for a family's addresses that were renewed together.
	lateness := n.lateness
	if b.Addr.Is6() {
		lateness = n.lateness6
	}
	w.after(b.Lifetime+lateness, func() {
		if a.expires == expires && n.find(b.Addr) == a && !a.foreign {
			w.logf("%s: the kernel expires %s", n.name, b.Addr)
			n.delete(b.Addr)
			n.hostChanged()
		}
	})
}

func (n *node) remove(addr netip.Addr) {
	if a := n.find(addr); a != nil && a.foreign {
		n.world.failf("%s deleted another program's %s", n.name, addr)
	} else if a != nil {
		a.removed = true
	}
	n.delete(addr)
}

func (n *node) delete(addr netip.Addr) {
	n.copies = slices.DeleteFunc(n.copies, func(a *address) bool { return a.addr == addr })
}

func (n *node) readHost() election.Host {
	var host election.Host
	for _, gateway := range n.world.families.gateways() {
		if !n.speaks(gateway) {
			continue
		}
		link := election.Link{Index: linkIndex, IPv6: gateway.Is6(), Name: "eth0", MAC: n.mac, Up: !n.noCarrier, AnswersForAll: gateway.Is4()}
		own := n.addr.Addr()
		if link.IPv6 {
			own = inIPv6(own)
		}
		if link.Prefixes = []netip.Prefix{netip.PrefixFrom(own, own.BitLen()-16)}; n.renamed {
			link.Name = "other0"
		}
		host.Links = append(host.Links, link)
		if n.world.net.gateway {
			host.Routes = append(host.Routes, election.Route{Destination: netip.PrefixFrom(gateway, 0).Masked(), Link: linkIndex, Gateway: gateway})
		}
	}
	if n.world.net.spareLink {
		own := netip.PrefixFrom(n.spareAddr(), 16)
		host.Links = append(host.Links, election.Link{Index: spareIndex, Name: "spare0", MAC: n.macOn(spareIndex), Up: true, Prefixes: []netip.Prefix{own}})
	}
	for _, a := range n.copies {
		remaining := (a.expires - n.world.now + time.Second - 1).Truncate(time.Second)
		host.Copies = append(host.Copies, election.Copy{Addr: a.addr, Link: a.link, Ours: !a.foreign, Remaining: max(remaining, 0)})
	}
	if n.sideCopies {
		for _, addr := range n.world.config.addrs() {
			host.Copies = append(host.Copies, election.Copy{Addr: addr, Link: sideIndex, Device: "kube-ipvs0"})
		}
	}
	return host
}

func (n *node) spareAddr() netip.Addr { return netip.AddrFrom4([4]byte{10, 1, 0, byte(11 + n.index)}) }

func (n *node) macOn(link int) election.MAC {
	mac := n.mac
	if link == spareIndex {
		mac[1]++
	}
	return mac
}

// answersFor leaves out the other link's addresses, as IPv6 does, and IPv4 with arp_ignore.
func (n *node) answersFor(addr netip.Addr, link int) bool {
	if a := n.find(addr); a != nil && a.link == link {
		return true
	}
	if link == spareIndex {
		return addr == n.spareAddr()
	}
	own := addr == n.addr.Addr() || addr == inIPv6(n.addr.Addr()) && !n.noIPv6
	return own || n.sideCopies && addr.Is4() && n.world.config.poolOf(addr) >= 0
}

// hear is a frame's arrival: the kernel answers, and the daemon gets a copy.
func (n *node) hear(f election.Frame) {
	if f.Kind == election.Probe && n.answersFor(f.Addr, f.Link) {
		n.world.transmit(n, election.Frame{Kind: election.Answer, Link: f.Link, From: n.macOn(f.Link), To: f.From, Addr: f.Addr})
	}
	if f.Kind == election.Probe && f.Addr.Is6() && f.To != election.Broadcast {
		// It cannot be told from a client's question.
		f.Kind, f.Addr = election.Use, netip.IPv6Loopback()
	}
	n.post(func(m *election.Machine, now election.Time) { m.Hear(now, f) })
}
