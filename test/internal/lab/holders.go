package lab

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
)

// Addrs returns the addresses that the kernel has on the host's legs, other than the legs' own.
func (h *Host) Addrs() []netip.Addr {
	h.lab.t.Helper()
	var addrs []netip.Addr
	for _, c := range h.copies() {
		addrs = append(addrs, c.prefix.Addr())
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return slices.Compact(addrs)
}

// Holds says whether the host's kernel has the address on a leg.
func (h *Host) Holds(addr netip.Addr) bool { return slices.Contains(h.Addrs(), addr) }

// addrCopy is one entry in a kernel's address list.
type addrCopy struct {
	leg    *Leg
	prefix netip.Prefix
}

func (h *Host) copies() []addrCopy {
	h.lab.t.Helper()
	addrs, err := dump(func() ([]netlink.Addr, error) { return h.ns.netlink.AddrList(nil, netlink.FAMILY_ALL) })
	h.lab.must("list addresses", err)
	var copies []addrCopy
	for _, a := range addrs {
		if c, ok := h.copyOn(a.LinkIndex, prefixOf(a)); ok {
			copies = append(copies, c)
		}
	}
	return copies
}

func prefixOf(a netlink.Addr) netip.Prefix {
	addr, _ := netip.AddrFromSlice(a.IP)
	bits, _ := a.Mask.Size()
	return netip.PrefixFrom(addr.Unmap(), bits)
}

func (h *Host) copyOn(linkIndex int, prefix netip.Prefix) (addrCopy, bool) {
	if prefix.Addr().Is6() && prefix.Addr().IsLinkLocalUnicast() {
		return addrCopy{}, false
	}
	for _, leg := range h.Legs {
		if leg.link.Attrs().Index == linkIndex && !slices.Contains(leg.Prefixes(), prefix) {
			return addrCopy{leg, prefix}, true
		}
	}
	return addrCopy{}, false
}

// dump repeats a netlink listing that a concurrent change has spoilt.
func dump[T any](list func() ([]T, error)) (items []T, err error) {
	for range 200 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

// connected says whether the leg is on a switch. The caller holds the lab's lock.
func (leg *Leg) connected() bool { return !leg.unplugged && !leg.severed }

// Placement asks every kernel who holds what. It leaves out legs that are unplugged or have no
// carrier; [Host.Holds] sees those too.
func (l *Lab) Placement() map[netip.Addr][]*Host {
	l.t.Helper()
	placement := map[netip.Addr][]*Host{}
	for _, h := range l.Hosts() {
		copies := h.copies()
		l.mu.Lock()
		for _, c := range copies {
			if addr := c.prefix.Addr(); c.leg.connected() && !slices.Contains(placement[addr], h) {
				placement[addr] = append(placement[addr], h)
			}
		}
		l.mu.Unlock()
	}
	return placement
}

// Holders returns the connected hosts whose kernels have the address.
func (l *Lab) Holders(addr netip.Addr) []*Host { return l.Placement()[addr] }

// HeldBy is a check for [Eventually] and [Consistently]: the address's holders are exactly these hosts, or nobody.
func (l *Lab) HeldBy(addr netip.Addr, want ...*Host) func() error {
	return func() error {
		got := l.Holders(addr)
		if len(got) != len(want) || slices.ContainsFunc(want, func(h *Host) bool { return !slices.Contains(got, h) }) {
			return fmt.Errorf("%s is held by %v, want %v", addr, got, want)
		}
		return nil
	}
}

// WaitHolder waits until the address has exactly one holder, which is none of except, and returns it.
func (l *Lab) WaitHolder(addr netip.Addr, except ...*Host) *Host {
	l.t.Helper()
	var holders []*Host
	Eventually(l.t, func() error {
		if holders = l.Holders(addr); len(holders) != 1 || slices.Contains(except, holders[0]) {
			return fmt.Errorf("%s is held by %v, want one holder outside %v", addr, holders, except)
		}
		return nil
	})
	return holders[0]
}

// Spread is a check: each address has one holder among the hosts, whose counts differ by at most one.
func (l *Lab) Spread(addrs []netip.Addr, hosts ...*Host) func() error {
	return func() error {
		placement := l.Placement()
		counts := make([]int, len(hosts))
		for _, addr := range addrs {
			holders := placement[addr]
			if len(holders) != 1 || !slices.Contains(hosts, holders[0]) {
				return fmt.Errorf("%s is held by %v, want one of %v", addr, holders, hosts)
			}
			counts[slices.Index(hosts, holders[0])]++
		}
		if len(hosts) > 0 && slices.Max(counts)-slices.Min(counts) > 1 {
			return fmt.Errorf("%v hold %v addresses, want an even spread", hosts, counts)
		}
		return nil
	}
}
