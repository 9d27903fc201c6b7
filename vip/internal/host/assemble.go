package host

import (
	"cmp"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/vip/internal/election"
)

// side is a device's part in one address family.
type side struct {
	index int
	ipv6  bool
}

func sideOf(index int, addr netip.Addr) side { return side{index, addr.Is6()} }

func (k *Kernel) assemble(addresses []address) election.Host {
	host := election.Host{Routes: k.routes}
	own := map[side][]address{}
	// This leaves out the hundreds of pods' veths, which have only a host route and a link-local address.
	relevant := map[side]bool{}
	for _, r := range k.routes {
		if !r.Destination.IsSingleIP() {
			relevant[sideOf(r.Link, r.Destination.Addr())] = true
		}
	}
	// Going backwards shows which of ours are listed before the node's own.
	ownFollows := map[side]bool{}
	for _, a := range slices.Backward(addresses) {
		addr, ours := a.prefix.Addr(), k.marker.ours(a)
		at := sideOf(a.link, addr)
		if !ours {
			own[at] = append(own[at], a)
			// No order of adding puts an IPv6 address last.
			ownFollows[at] = ownFollows[at] || addr.Is4() && !a.prefix.IsSingleIP() && !a.has(unix.IFA_F_SECONDARY)
		}
		if addr.Is4() || !addr.IsLinkLocalUnicast() {
			relevant[at] = true
			host.Copies = append(host.Copies, election.Copy{
				Addr: addr, Link: a.link, Device: k.names[a.link], Ours: ours, Remaining: a.remaining, Leads: ours && ownFollows[at],
			})
		}
	}
	slices.Reverse(host.Copies)

	k.senders = map[int]sender{}
	allIgnore := sysctl("ipv4", "all", "arp_ignore")
	for _, l := range k.links {
		a := l.Attrs()
		const up = unix.IFF_UP | unix.IFF_LOWER_UP
		link := election.Link{Index: a.Index, Name: a.Name, MAC: election.MAC(a.HardwareAddr), Up: a.RawFlags&up == up}
		wanted := slices.ContainsFunc(k.wanted, func(pattern string) bool { return election.MatchesInterface(pattern, a.Name) })
		if at := (side{a.Index, false}); wanted || relevant[at] {
			ignore := max(allIgnore, sysctl("ipv4", a.Name, "arp_ignore"))
			link.Prefixes, link.AnswersForAll = ipv4Prefixes(own[at]), ignore != 1 && ignore != 2 && ignore != 8
			host.Links = append(host.Links, link)
		}
		if at := (side{a.Index, true}); wanted || relevant[at] {
			// Without an address of its own to probe from, a device has no IPv6 link.
			if prefixes, source := ipv6Prefixes(own[at]); source.IsValid() {
				link.IPv6, link.Prefixes, link.AnswersForAll = true, prefixes, false
				host.Links = append(host.Links, link)
				k.senders[a.Index] = sender{source: source, router: sysctl("ipv6", a.Name, "forwarding") != 0}
			}
		}
	}
	return host
}

// ipv4Prefixes returns the primary addresses in the kernel's order, given them backwards.
func ipv4Prefixes(own []address) (prefixes []netip.Prefix) {
	for _, a := range slices.Backward(own) {
		if !a.has(unix.IFA_F_SECONDARY) {
			prefixes = append(prefixes, a.prefix)
		}
	}
	return prefixes
}

// ipv6Prefixes returns the oldest lasting address in each network, which is what IPv4 calls primary,
// and then the link-local one as a /128. That one, if there is any, is the source for probes.
func ipv6Prefixes(own []address) (prefixes []netip.Prefix, source netip.Addr) {
	slices.SortStableFunc(own, func(a, b address) int { return cmp.Compare(a.created, b.created) })
	for _, a := range own {
		switch addr := a.prefix.Addr(); {
		case a.flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED|unix.IFA_F_TEMPORARY) != 0:
		case addr.IsLinkLocalUnicast():
			source = cmp.Or(source, addr)
		case !slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Masked() == a.prefix.Masked() }):
			prefixes = append(prefixes, a.prefix)
		}
	}
	if source.IsValid() {
		return append(prefixes, netip.PrefixFrom(source, source.BitLen())), source
	}
	if len(prefixes) > 0 {
		source = prefixes[0].Addr()
	}
	return prefixes, source
}

// sysctl returns zero, the kernel's default for those that we read, if it cannot be read.
func sysctl(family, device, name string) int {
	text, _ := os.ReadFile("/proc/sys/net/" + family + "/conf/" + device + "/" + name)
	value, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return value
}
