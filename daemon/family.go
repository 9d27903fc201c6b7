package daemon

import (
	"net/netip"
	"slices"

	"holdfast.dev/holdfast/daemon/internal/prose"
	"holdfast.dev/holdfast/vip"
)

// family is an IP version. Gossip has one socket, so a cluster uses one family for it, whatever its virtual IPs are.
type family string

const (
	anyFamily family = ""
	ipv4      family = "IPv4"
	ipv6      family = "IPv6"
)

func familyOf(address netip.Addr) family {
	switch {
	case address.Is4():
		return ipv4
	case address.Is6():
		return ipv6
	}
	return anyFamily
}

func (f family) has(address netip.Addr) bool {
	return address.IsValid() && (f == anyFamily || f == familyOf(address))
}

// endpoints returns where the hosts listen in this family.
func (f family) endpoints(hosts []peerHost) (endpoints []netip.AddrPort) {
	for _, host := range hosts {
		for _, address := range host.addresses {
			if f.has(address) {
				endpoints = append(endpoints, netip.AddrPortFrom(address, host.port))
			}
		}
	}
	return endpoints
}

// commonFamily is the one in which most hosts have an address, and IPv4 in a tie. Nodes that know the same hosts agree.
func commonFamily(hosts []peerHost) family {
	count := map[family]int{}
	for _, host := range hosts {
		for _, f := range []family{ipv4, ipv6} {
			// A host's own name often stands for a loopback address, which says nothing of its network.
			if slices.ContainsFunc(host.addresses, func(a netip.Addr) bool { return f.has(a) && !a.IsLoopback() }) {
				count[f]++
			}
		}
	}
	switch {
	case count[ipv6] > count[ipv4]:
		return ipv6
	case count[ipv4] > 0:
		return ipv4
	}
	return anyFamily
}

// gossipFamily stays what it was with the stored peers, until others are known.
func (s *session) gossipFamily() family {
	if common := commonFamily(s.peerHosts()); common != anyFamily || len(s.storedPeers) == 0 || s.options.alone() {
		return common
	}
	return familyOf(s.state.Bind)
}

func familyWarnings(own family, hosts []peerHost) []vip.Warning {
	var apart []string
	for _, host := range hosts {
		if !slices.ContainsFunc(host.addresses, func(a netip.Addr) bool { return own.has(a) || a.IsLoopback() }) && len(host.addresses) > 0 {
			apart = append(apart, host.String())
		}
	}
	if len(apart) == 0 {
		return nil
	}
	return []vip.Warning{warning(WarningGossipFamily,
		"this node gossips over %s, so it cannot reach %s; give every node an address of one family", own, prose.Some(apart))}
}
