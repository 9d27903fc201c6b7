package election

import (
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"
)

// Host is the kernel's network state at one moment.
type Host struct {
	// Links are on Ethernet devices, by ascending index.
	Links []Link
	// Routes are the main table's, by ascending metric.
	Routes []Route
	// Copies are the addresses on every device, of any type.
	Copies []Copy
}

// Link is a network interface, for one address family. Either family can fail without the other.
type Link struct {
	Index int
	IPv6  bool
	Name  string
	MAC   MAC
	// Up means that it has carrier.
	Up bool
	// Prefixes are the node's own addresses here, with their masks.
	Prefixes []netip.Prefix
	// AnswersForAll means that arp_ignore lets it answer for the addresses of other devices.
	AnswersForAll bool
}

// Route leads to Destination through a link.
type Route struct {
	Destination netip.Prefix
	Link        int
	Gateway     netip.Addr
}

// Copy is an address on a device.
type Copy struct {
	Addr   netip.Addr
	Link   int
	Device string
	// Ours means that Holdfast added it. No other copy is ever altered.
	Ours bool
	// Remaining is the lifetime left, rounded up to a second.
	Remaining time.Duration
	// Leads means that it is listed before the node's own address, which misleads programs that take the first.
	Leads bool
}

// covering returns the longest of the prefixes that has addr as a neighbour.
func covering(prefixes []netip.Prefix, addr netip.Addr) (best netip.Prefix) {
	for _, p := range prefixes {
		if !p.IsSingleIP() && p.Bits() > best.Bits() && p.Contains(addr) {
			best = p
		}
	}
	return best
}

// isReserved reports whether addr is one that no host of network may use: its first, or an IPv4 network's last.
func isReserved(network netip.Prefix, addr netip.Addr) bool {
	return network.IsValid() && network.Bits() < addr.BitLen()-1 &&
		(!network.Contains(addr.Prev()) || addr.Is4() && !network.Contains(addr.Next()))
}

// MatchesInterface reports whether a Pool.Interface allows the named device.
func MatchesInterface(pattern, name string) bool {
	if pattern == "" {
		return true
	}
	matches, _ := path.Match(pattern, name) // A malformed pattern matches nothing.
	return matches
}

// namesOneInterface reports whether a Pool.Interface leaves no doubt, and so holds even off the address's network.
func namesOneInterface(pattern string) bool {
	return pattern != "" && !strings.ContainsAny(pattern, "*?[")
}

// nearness ranks the links on addr's network: those with carrier first, then the longer prefix. Others get zero.
func nearness(prefixes []netip.Prefix, up bool, addr netip.Addr) int {
	bits := covering(prefixes, addr).Bits() + 1
	if bits > 0 && up {
		return bits + addr.BitLen()
	}
	return bits
}

// SetHost takes in the kernel's state, which must have been read after the last Actions were carried out.
func (m *Machine) SetHost(now Time, host Host) {
	m.now, m.host, m.hostAt = now, host, now
	m.setLinks(host)
	m.hostChanged, m.profileStale, m.groupsStale = true, true, true
}

// linkFor finds, among the links that the pool allows, the one on the address's network.
// Failing that, it is the one that a route names, or any that the pool asks for.
func (m *Machine) linkFor(s *slot) (found *link, routed bool) {
	pattern, best := s.pool.Interface, 0
	for _, l := range m.links {
		if near := nearness(l.Prefixes, l.Up, s.addr); near > best && MatchesInterface(pattern, l.Name) {
			found, best = l, near
		}
	}
	if found != nil {
		return found, false
	}
	bits := -1
	for _, r := range m.host.Routes {
		if r.Destination.Bits() <= bits || !r.Destination.Contains(s.addr) {
			continue
		}
		if l := m.linkOf(r.Link, s.addr); pattern == "" || l != nil && MatchesInterface(pattern, l.Name) {
			found, bits = l, r.Destination.Bits()
		}
	}
	if found == nil && pattern != "" {
		for _, l := range m.links {
			if l.IPv6 == s.addr.Is6() && MatchesInterface(pattern, l.Name) && (found == nil || l.Up && !found.Up) {
				found = l
			}
		}
	}
	return found, found != nil
}

// linkTo is Machine.linkFor as seen from outside.
func (p *member) linkTo(s *slot) (found *LinkReport, routed bool) {
	pattern, best := p.standing(s.pool).Interface, 0
	for i := range p.profile.Links {
		l := &p.profile.Links[i]
		if near := nearness(l.Prefixes, l.Up, s.addr); near > best && MatchesInterface(pattern, l.Name) {
			found, best = l, near
		}
	}
	if found != nil {
		return found, false
	}
	for i := range p.profile.Links {
		if l := &p.profile.Links[i]; slices.Contains(l.Routed, s.addr) {
			return l, true
		}
	}
	return nil, false
}

// onRealLink tells a copy of s that serves clients, such as keepalived's, from one on a side device.
func (m *Machine) onRealLink(s *slot, c Copy) bool {
	l := m.linkOf(c.Link, c.Addr)
	if l == nil {
		return false
	}
	chosen, _ := m.linkFor(s)
	return l == chosen || covering(l.Prefixes, c.Addr).IsValid()
}
