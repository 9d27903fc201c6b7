package vip

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"holdfast.dev/holdfast/vip/internal/election"
	"holdfast.dev/holdfast/vip/internal/gossip"
)

// The warnings in Status.
const (
	WarnAddressInUse     WarningCode = "address-in-use"
	WarnAddressRefused   WarningCode = "address-refused"
	WarnAddressRejected  WarningCode = "address-rejected"
	WarnAddressConflict  WarningCode = "address-conflict"
	WarnNoEligibleNode   WarningCode = "no-eligible-node"
	WarnPublishedAsNode  WarningCode = "vip-published-as-node-address"
	WarnSideCopy         WarningCode = "side-copy"
	WarnSecondInterface  WarningCode = "second-interface"
	WarnLinkUnreachable  WarningCode = "link-unreachable"
	WarnPeerUnreachable  WarningCode = "peer-unreachable"
	WarnUDPBlocked       WarningCode = "udp-blocked"
	WarnTCPBlocked       WarningCode = "tcp-blocked"
	WarnKeyMismatch      WarningCode = "key-mismatch"
	WarnOtherCluster     WarningCode = "other-cluster"
	WarnNewerWireVersion WarningCode = "newer-wire-version"
	WarnConfigDiffers    WarningCode = "config-differs"
	WarnDuplicateName    WarningCode = "duplicate-node-name"
)

// maxAlike is how many addresses get a warning each before the rest are only counted.
const maxAlike = 3

type warnings struct {
	list  []Warning
	alike map[WarningCode]int
}

func (w *warnings) add(code WarningCode, format string, args ...any) {
	w.list = append(w.list, Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

func (w *warnings) addForAddress(code WarningCode, format string, args ...any) {
	if w.alike[code]++; w.alike[code] <= maxAlike {
		w.add(code, format, args...)
	}
}

// warnings puts causes before their symptoms.
func (s snapshot) warnings() []Warning {
	w := &warnings{list: []Warning{}, alike: map[WarningCode]int{}}
	s.warnOfRefusals(w)
	for _, m := range s.Members {
		if !m.Self && m.Phase != election.Left {
			s.warnOfPeer(w, m)
		}
	}
	s.warnOfHost(w)
	for _, a := range s.Addresses {
		s.warnOfAddress(w, a)
	}
	for _, code := range slices.Sorted(maps.Keys(w.alike)) {
		if more := w.alike[code] - maxAlike; more > 0 {
			w.add(code, "the same goes for %d more addresses", more)
		}
	}
	return w.list
}

func (s snapshot) warnOfRefusals(w *warnings) {
	for _, source := range slices.SortedFunc(maps.Keys(s.troubles.Refused), netip.Addr.Compare) {
		switch who := s.nameAt(source); s.troubles.Refused[source] { //nolint:exhaustive // Other drops are noise, and only counted.
		case gossip.Forged:
			w.add(WarnKeyMismatch, "messages from %s are sealed with a key that this node lacks; give all nodes the same keys", who)
		case gossip.OtherCluster:
			w.add(WarnOtherCluster, "%s belongs to another cluster and is ignored; check --cluster-name and --join on both", who)
		case gossip.FutureVersion:
			w.add(WarnNewerWireVersion, "%s runs a release too new for this one to understand; upgrade this node", who)
		}
	}
	if s.Twin.IsValid() {
		w.add(WarnDuplicateName, "%s runs under this node's name; give each node its own --node-name", s.Twin)
	}
	for _, seed := range s.Strangers {
		if _, explained := s.troubles.Refused[seed.Addr()]; !explained {
			w.add(WarnPeerUnreachable, "no daemon has answered at %s; check that it runs there, with the same key, and that UDP and TCP port %d are open", seed, seed.Port())
		}
	}
}

func (s snapshot) nameAt(addr netip.Addr) string {
	for _, m := range s.Members {
		if m.Addr.Addr() == addr {
			return fmt.Sprintf("%s (%s)", m.Name, addr)
		}
	}
	return addr.String()
}

func (s snapshot) warnOfPeer(w *warnings, m election.MemberView) {
	who, port := s.nameAt(m.Addr.Addr()), m.Addr.Port()
	if _, explained := s.troubles.Refused[m.Addr.Addr()]; explained && !m.Present {
		return
	}
	switch {
	case !m.Present && m.Heard:
		w.add(WarnPeerUnreachable, "%s is heard, but does not hear this node; open UDP and TCP port %d in the firewall towards it", who, port)
	case !m.Present && m.Answers:
		w.add(WarnPeerUnreachable, "%s answers on the link but no messages arrive: its daemon is stopped, or a firewall blocks UDP and TCP port %d; its addresses stay while it answers", who, port)
	case !m.Present:
		w.add(WarnPeerUnreachable, "%s does not answer; check the node, its daemon, and that the firewall passes UDP and TCP port %d", who, port)
	case m.DatagramsLost:
		w.add(WarnUDPBlocked, "messages from %s arrive over TCP only; open UDP port %d in the firewall", who, port)
	case m.LargeDatagramsLost:
		w.add(WarnUDPBlocked, "large messages from %s arrive over TCP only; let datagrams of %d bytes pass on UDP port %d", who, gossip.MaxDatagram, port)
	case s.troubles.NoStream[m.Addr]:
		w.add(WarnTCPBlocked, "%s is reached over UDP only; open TCP port %d in the firewall", who, port)
	}
	if m.Present && m.Version.Digest != s.Version.Digest && m.Version != (Version{}) && s.Version != (Version{}) {
		w.add(WarnConfigDiffers, "%s has another config than this node; give all nodes the same file", who)
	}
}

func (s snapshot) warnOfHost(w *warnings) {
	for _, l := range s.Links {
		switch {
		case l.CutOff:
			w.add(WarnLinkUnreachable, "no peer or gateway answers %s on %s; unless they are all down, check its cable, switch port and VLAN", protocol(l.IPv6), l.Name)
		case l.Accused && l.IPv6:
			w.add(WarnLinkUnreachable, "peers get no neighbour advertisements from %s; check its switch port, and that the firewall passes ICMPv6", l.Name)
		case l.Accused:
			w.add(WarnLinkUnreachable, "peers get no ARP answers from %s; check its switch port, ARP filters and arp_ignore", l.Name)
		}
		if l.SecondLeg != "" {
			w.add(WarnSecondInterface, "%s is on the same network as %s and answers ARP for its addresses; set net.ipv4.conf.all.arp_ignore=1", l.SecondLeg, l.Name)
		}
	}
	for _, c := range s.SideCopies {
		switch {
		case c.Addr.Is6(): // Neighbour discovery answers only for a device's own addresses.
		case c.Answered:
			w.addForAddress(WarnSideCopy, "%s is also on %s, and this node answers ARP for it; set strictARP in kube-proxy, or net.ipv4.conf.all.arp_ignore=1", c.Addr, c.Device)
		default:
			w.addForAddress(WarnSideCopy, "%s is also on %s; that copy is left alone, and is harmless while arp_ignore stays set", c.Addr, c.Device)
		}
	}
}

func (s snapshot) warnOfAddress(w *warnings, a election.AddressView) {
	switch state, detail := stateOf(a); state {
	case StateInUse:
		w.addForAddress(WarnAddressInUse, "%s is %s; it is taken once that host lets go", a.Addr, detail)
	case StateRefused:
		w.addForAddress(WarnAddressRefused, "%s is refused: %s; remove it from pool %q", a.Addr, detail, a.Pool.Name)
	case StateNoNode:
		w.addForAddress(WarnNoEligibleNode, "no reachable node can hold %s of pool %q (here: %s); check the pool's settings, the nodes' taints and their networks", a.Addr, a.Pool.Name, s.eligibility(a))
	case StateHeld:
		if a.MAC != (election.MAC{}) {
			w.addForAddress(WarnAddressConflict, "%s is also answered by %s; remove it from that host", a.Addr, a.MAC)
		}
		if a.PublishedBy != "" {
			w.addForAddress(WarnPublishedAsNode, "node %s gives the virtual IP %s as its own address; start its kubelet with --node-ip", a.PublishedBy, a.Addr)
		}
	case StatePending:
	}
	if a.Bar == election.BarRejected {
		w.addForAddress(WarnAddressRejected, "the kernel would not add %s to %s: %v; other nodes take it, and this one tries again", a.Addr, a.Link, a.Rejection)
	}
}
