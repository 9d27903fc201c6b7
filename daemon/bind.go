package daemon

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"holdfast.dev/holdfast/daemon/internal/hostnet"
	"holdfast.dev/holdfast/vip"
)

// bindRetry is how often the host is looked at again while it lacks the address that gossip should use.
const bindRetry = time.Second

// binding is the address that gossip uses, which is also the default host of checks.
type binding struct {
	address netip.Addr // invalid while there is none
	warning vip.Warning
	// provisional means that a better address may yet appear on the host.
	provisional bool
}

// bindFacts is all that the choice of a binding depends on.
type bindFacts struct {
	flag     netip.Addr
	nodeIP   netip.Addr
	previous netip.Addr // in use now, or before the restart
	running  bool       // previous is in use now
	// family is the one that the peers have in common, if any are known.
	family family
	// peers are from --join or the Nodes, and may include this node. resolving means that more may come.
	peers     []netip.Addr
	resolving bool
	pooled    []netip.Addr

	host          hostnet.Addresses
	routeTo       func(netip.Addr) (hostnet.Route, bool)
	defaultRoutes func() []hostnet.Route
}

// virtual tells a virtual IP from the node's own address, put in a pool by mistake.
func (f bindFacts) virtual(ip netip.Addr) bool {
	return slices.Contains(f.pooled, ip) && !f.host.Owns(ip)
}

func (f bindFacts) usable(ip netip.Addr) bool {
	return f.family.has(ip) && !ip.IsLoopback() && f.host.Has(ip) && !f.host.IsTemporary(ip) && !f.virtual(ip)
}

func (f bindFacts) choose() binding {
	wanted, name, remedy := f.nodeIP, "the Node's InternalIP", "set kubelet's --node-ip to the node's own address"
	if f.flag.IsValid() {
		wanted, name, remedy = f.flag, "--bind-address", "set it to the node's own address"
	}
	var b binding
	switch {
	case f.virtual(wanted):
		b.warning = warning(WarningBindVirtual, "%s %s is a virtual IP, so gossip does not use it; %s", name, wanted, remedy)
	case f.host.Has(wanted):
		return binding{address: wanted}
	case wanted.IsValid():
		b.provisional = true
		b.warning = warning(WarningBindMissing, "%s %s is on no interface of this node; bring its interface up, or %s", name, wanted, remedy)
		if f.flag.IsValid() {
			return b
		}
	}
	if b.address = f.guess(); !b.address.IsValid() {
		b.provisional = true
		if b.warning.Code == "" && !f.resolving {
			b.warning = warning(WarningBindMissing, "this node has no %s address to gossip on; bring its network up, or set --bind-address", cmp.Or(f.family, "IP"))
		}
	}
	return b
}

func (f bindFacts) guess() netip.Addr {
	if f.running && f.usable(f.previous) {
		return f.previous
	}
	if i := slices.IndexFunc(f.peers, f.usable); i >= 0 {
		return f.peers[i]
	}
	for _, peer := range f.peers {
		if route, ok := f.routeTo(peer); ok && f.family.has(peer) && !peer.IsLoopback() && !f.host.Has(peer) {
			if source := f.sourceOf(route); source.IsValid() {
				return source
			}
		}
	}
	if f.resolving {
		if f.usable(f.previous) {
			return f.previous
		}
		return netip.Addr{} // only a first start waits for DNS, and it has nothing to adopt
	}
	for _, candidate := range []family{ipv4, ipv6} {
		if f.family != anyFamily && f.family != candidate {
			continue
		}
		narrowed := f
		narrowed.family = candidate
		if address := narrowed.towardsAnywhere(); address.IsValid() {
			return address
		}
	}
	return netip.Addr{}
}

func (f bindFacts) towardsAnywhere() netip.Addr {
	for _, route := range f.defaultRoutes() {
		if f.family.has(route.Source) {
			return f.sourceOf(route)
		}
	}
	return f.firstOwn(func(hostnet.Address) bool { return true })
}

func (f bindFacts) sourceOf(route hostnet.Route) netip.Addr {
	if f.usable(route.Source) {
		return route.Source
	}
	return f.firstOwn(func(a hostnet.Address) bool { return a.Link == route.Link })
}

func (f bindFacts) firstOwn(suits func(hostnet.Address) bool) netip.Addr {
	for _, a := range f.host {
		if ip := a.Prefix.Addr(); suits(a) && ip.IsGlobalUnicast() && f.host.Owns(ip) && f.usable(ip) {
			return ip
		}
	}
	return netip.Addr{}
}

func (s *session) chooseBinding() (binding, error) {
	host, err := hostnet.List()
	if err != nil {
		return binding{}, fmt.Errorf("choosing the gossip address: %w", err)
	}
	facts := bindFacts{
		flag: s.options.BindAddress, nodeIP: s.node.IP, previous: s.state.Bind, running: s.keeper != nil,
		family: s.gossipFamily(), pooled: s.virtualIPs(),
		host: host, routeTo: hostnet.RouteTo, defaultRoutes: hostnet.DefaultRoutes,
	}
	if facts.family == ipv6 {
		facts.nodeIP = cmp.Or(s.node.SecondIP, s.node.IP)
	}
	for _, host := range s.join {
		facts.peers = append(facts.peers, host.addresses...)
		facts.resolving = facts.resolving || !host.tried
	}
	if !s.options.fileMode() {
		for _, seed := range s.seedsOf(facts.family) {
			facts.peers = append(facts.peers, seed.Addr())
		}
	}
	b := facts.choose()
	if s.options.alone() && !s.options.BindAddress.IsValid() {
		b.warning = vip.Warning{} // there is no gossip to warn about
	}
	return b, nil
}
