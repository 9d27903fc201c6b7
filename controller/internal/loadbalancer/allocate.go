package loadbalancer

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/usertext"
)

// step is what should become of one Service.
type step struct {
	*service
	outcome outcome
	// revokes says that an address is taken away because the config does not lend it.
	revokes bool
}

// allocator makes one pass over all Services. It has no socket, clock or goroutine.
type allocator struct {
	config *config
	nodes  map[netip.Addr]string

	tenants tenancy
	// claims has each Service that publishes or reserves an address, rightly or not, or is about to.
	// So an address is free only once the cache has shown its release.
	claims map[netip.Addr][]*service
	// onLoan counts the claimed addresses that we lend.
	onLoan int
	// served are the Services that have had their turn in this pass.
	served map[*service]bool
	groups map[groupKey]anchor
	// searched is the last address of each pool and family that is known not to be free.
	searched map[searchKey]netip.Addr
}

type groupKey struct {
	namespace, shareKey string
	family              corev1.IPFamily
}

type searchKey struct {
	pool   string
	family corev1.IPFamily
}

// anchor is the member of a sharing group whose addresses of one family the others get.
type anchor struct {
	*service
	addresses []netip.Addr
}

// allocate returns a step for each Service that is ours or has our condition. all is oldest first.
// underWay has the outcomes that are being written, which the cache does not show yet; they stand.
func allocate(c *config, nodes map[netip.Addr]string, all []*service, underWay map[*service]outcome) (steps []step) {
	a := &allocator{
		config: c, nodes: nodes, tenants: tenancyOf(all), claims: make(map[netip.Addr][]*service, len(all)),
		served: make(map[*service]bool, len(all)), groups: map[groupKey]anchor{}, searched: map[searchKey]netip.Addr{},
	}
	for _, s := range all {
		a.claim(s, s.has, s.reserved, underWay[s].reserves())
		if s.ours && s.shareKey() != "" {
			a.offerAnchor(s, a.kept(s))
		}
	}
	// Those that name their addresses go first, or another might be given one by chance.
	for _, named := range []bool{true, false} {
		for _, s := range all {
			if s.namesAddresses() != named || !s.ours && s.said == (verdict{}) {
				continue
			}
			next := a.decide(s, underWay)
			a.served[s] = true
			a.claim(s, next.outcome.reserves())
			if s.ours && s.shareKey() != "" && !next.outcome.refuses() {
				a.offerAnchor(s, next.outcome.reserves())
				a.offerAnchor(s, next.outcome.addresses)
			}
			steps = append(steps, next)
		}
	}
	return steps
}

func (a *allocator) lender(address netip.Addr) string { return a.config.lenders.Of(address) }

func (a *allocator) claim(s *service, lists ...[]netip.Addr) {
	for _, address := range slices.Concat(lists...) {
		if len(a.claims[address]) == 0 && a.lender(address) != "" {
			a.onLoan++
		}
		if !slices.Contains(a.claims[address], s) {
			a.claims[address] = append(a.claims[address], s)
		}
	}
}

func (a *allocator) offerAnchor(s *service, addresses []netip.Addr) {
	for _, family := range s.families() {
		key := groupKey{s.Namespace, s.shareKey(), family}
		if offered := ofFamily(addresses, family); len(offered) > 0 && a.groups[key].service == nil {
			a.groups[key] = anchor{s, offered}
		}
	}
}

// kept returns the addresses that a Service may go on having, whatever it now asks for.
func (a *allocator) kept(s *service) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(s.has), func(address netip.Addr) bool {
		inDoubt := !a.config.complete && s.established
		return !slices.Contains(a.tenants[address], s) || a.lender(address) == "" && !inDoubt
	})
}

func (a *allocator) decide(s *service, underWay map[*service]outcome) step {
	if promised, ok := underWay[s]; ok {
		return step{service: s, outcome: promised}
	}
	if !s.ours { // but it was
		if s.established {
			return step{service: s}
		}
		return step{service: s, outcome: outcome{addresses: s.has}}
	}
	kept := a.kept(s)
	next := step{service: s, revokes: slices.ContainsFunc(s.has, func(address netip.Addr) bool {
		return a.lender(address) == "" && !slices.Contains(kept, address)
	})}
	wanted, fault := a.choose(s, kept)
	unsafe := func(address netip.Addr) bool {
		return !slices.Contains(kept, address) && (!slices.Contains(s.reserved, address) || a.contested(s, address))
	}
	switch {
	case fault.refuses():
		next.outcome = refusal(kept, fault)
	case slices.ContainsFunc(wanted, unsafe):
		next.outcome = reservation(kept, wanted)
	default:
		next.outcome = published(wanted)
	}
	return next
}

func (a *allocator) contested(s *service, address netip.Addr) bool {
	return slices.ContainsFunc(a.claims[address], func(other *service) bool { return other != s && !s.sharesWith(other) })
}

// check finds why a Service cannot have certain addresses.
func (a *allocator) check(s *service, addresses []netip.Addr, field string) verdict {
	fresh := 0
	for _, address := range addresses {
		switch pool := a.lender(address); {
		case pool == "":
			return refuse(notLent, "%s: %s is in no pool's serviceAddresses.", field, address)
		case s.pool() != "" && pool != s.pool():
			return refuse(notLent, "%s: %s is lent by pool %s, but %s is %s.", field, address, usertext.Quote(pool), poolField, usertext.Quote(s.pool()))
		case slices.Contains(a.tenants[address], s):
			continue
		case a.nodes[address] != "":
			return refuse(taken, "%s: %s is the address of node %s.", field, address, a.nodes[address])
		case len(a.claims[address]) == 0:
			fresh++
		}
		if other := a.obstacle(s, address); other != nil {
			return whyNotShared(s, other, address, field)
		}
	}
	if fresh > 0 && a.onLoan+fresh > a.config.room {
		return refuse(exhausted, "The cluster has reached its limit of %d virtual IPs.", clusterconfig.MaxAddresses)
	}
	return verdict{}
}

// obstacle returns a Service that keeps s from an address. Of two that have only reserved it, the later gives way.
func (a *allocator) obstacle(s *service, address netip.Addr) *service {
	for _, other := range a.claims[address] {
		givesWay := slices.Contains(s.reserved, address) && !a.served[other] && !slices.Contains(other.has, address)
		if other != s && !s.sharesWith(other) && !givesWay {
			return other
		}
	}
	return nil
}

func whyNotShared(s, other *service, address netip.Addr, field string) verdict {
	switch port, _ := s.clash(other); {
	case s.sameGroup(other):
		return refuse(portClash, "spec.ports: %d/%s is also a port of Service %s, so they cannot share %s as %s asks.",
			port.Port, port.Protocol, other.Name, address, shareKeyField)
	case s.Namespace == other.Namespace:
		return refuse(taken, "%s: %s belongs to Service %s; to share it, give both the same %s.", field, address, other.Name, shareKeyField)
	default:
		return refuse(taken, "%s: %s belongs to a Service in another namespace.", field, address)
	}
}
