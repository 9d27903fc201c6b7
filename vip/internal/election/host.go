package election

import (
	"net/netip"
	"time"
)

// Host is the kernel's network state at one moment.
type Host struct {
	// Links are those that speak ARP, by ascending index.
	Links []Link
	// Routes are the main table's, by ascending metric.
	Routes []Route
	// Copies are the addresses on every device, whether or not it speaks ARP.
	Copies []Copy
}

// Link is a network interface.
type Link struct {
	Index int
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

// isBroadcast reports whether addr is the first or last address of network, which no host may use.
func isBroadcast(network netip.Prefix, addr netip.Addr) bool {
	return network.IsValid() && network.Bits() < 31 &&
		(!network.Contains(addr.Next()) || !network.Contains(addr.Prev()))
}

// SetHost takes in the kernel's state, which must have been read after the last Actions were carried out.
func (m *Machine) SetHost(now Time, host Host) {
	m.now, m.host, m.hostAt = now, host, now
	m.setLinks(host)
	m.hostChanged, m.profileStale, m.groupsStale = true, true, true
}

// linkFor finds the link on addr's network, or else the one that its route names.
func (m *Machine) linkFor(addr netip.Addr) (found *link, routed bool) {
	bits := -1
	for _, l := range m.links {
		b := covering(l.Prefixes, addr).Bits()
		if b >= 0 && (found == nil || prefer(l.Up, b, found.Up, bits)) {
			found, bits = l, b
		}
	}
	if found != nil {
		return found, false
	}
	for _, r := range m.host.Routes {
		if r.Destination.Bits() > bits && r.Destination.Contains(addr) {
			found, bits = m.linkByIndex[r.Link], r.Destination.Bits()
		}
	}
	return found, found != nil
}

// onRealLink tells a copy that serves clients, such as keepalived's, from one on a side device.
func (m *Machine) onRealLink(c Copy) bool {
	l := m.linkByIndex[c.Link]
	if l == nil {
		return false
	}
	chosen, _ := m.linkFor(c.Addr)
	return l == chosen || covering(l.Prefixes, c.Addr).IsValid()
}
