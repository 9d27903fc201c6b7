package loadbalancer

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
	"holdfast.dev/holdfast/controller/internal/usertext"
)

// choice is what has been found for a Service so far. Its two families always come from one pool.
type choice struct {
	addresses []netip.Addr
	// lenders are the pools that the rest may come from.
	lenders clusterconfig.Lenders
	missing []corev1.IPFamily
}

func (c *choice) add(addresses ...netip.Addr) {
	pool := c.lenders.Of(addresses[0])
	c.addresses = sorted(slices.Concat(c.addresses, addresses))
	c.lenders = c.lenders.Named(pool)
	c.missing = slices.DeleteFunc(slices.Clone(c.missing), func(f corev1.IPFamily) bool { return len(ofFamily(addresses, f)) > 0 })
}

// choose returns the addresses that a Service should have, or why it cannot have what it asks for.
// For each family it takes the first there is of what the Service names, what its group shares, what it has, and a free one.
func (a *allocator) choose(s *service, kept []netip.Addr) ([]netip.Addr, verdict) {
	named, field, fault := s.request()
	if fault.refuses() {
		return nil, fault
	}
	c := &choice{lenders: a.config.lenders, missing: s.families()}
	if s.pool() != "" {
		if c.lenders = c.lenders.Named(s.pool()); len(c.lenders) == 0 {
			return nil, refuse(noPool, "%s: the ClusterConfig main has no pool %s with serviceAddresses.", poolField, usertext.Quote(s.pool()))
		}
	}
	if len(c.lenders) == 0 {
		return nil, refuse(noPool, "There is no ClusterConfig main with a pool that has serviceAddresses.")
	}
	if named != nil {
		if fault := a.take(s, c, named, field); fault.refuses() {
			return nil, fault
		}
	}
	for _, family := range c.missing {
		if group := a.groups[groupKey{s.Namespace, s.shareKey(), family}]; group.service != nil && group.service != s {
			if fault := a.take(s, c, group.addresses, shareKeyField); fault.refuses() {
				return nil, fault
			}
		}
	}
	for _, address := range slices.Concat(kept, s.reserved) {
		if !slices.Contains(c.missing, kubeapi.FamilyOf(address)) {
			continue
		}
		fault := a.take(s, c, []netip.Addr{address}, "status.loadBalancer.ingress")
		if a.lender(address) == "" && slices.Contains(kept, address) {
			return nil, fault // it stays until the config's fault is fixed
		}
	}
	fault = a.complete(s, c)
	return c.addresses, fault
}

// take adds addresses to a choice, unless the Service cannot have them.
func (a *allocator) take(s *service, c *choice, addresses []netip.Addr, field string) verdict {
	all := slices.Concat(c.addresses, addresses)
	if len(all) > maxPerService {
		return refuse(invalidRequest, "%s: both families together would need more than %d addresses; name fewer.", field, maxPerService)
	}
	if fault := a.check(s, all, field); fault.refuses() {
		return fault
	}
	other := slices.IndexFunc(all, func(address netip.Addr) bool { return a.lender(address) != a.lender(all[0]) })
	if other >= 0 && dualStack(all) {
		return refuse(notLent, "%s: %s and %s are lent by different pools, but a dual-stack Service has its addresses from one.", field, all[0], all[other])
	}
	c.add(addresses...)
	return verdict{}
}

// complete picks free addresses for the missing families. Unless the Service insists, one family will do.
func (a *allocator) complete(s *service, c *choice) verdict {
	if len(c.missing) == 0 {
		return verdict{}
	}
	insists := s.requiresBoth() && a.config.lendsIPv6()
	picked, fault := a.pick(s, c.lenders, c.missing)
	if fault.refuses() && !insists && len(c.missing) > 1 {
		for _, family := range c.missing {
			if one, its := a.pick(s, c.lenders, []corev1.IPFamily{family}); !its.refuses() {
				picked, fault = one, its
				break
			} else if its.reason == exhausted {
				fault = its
			}
		}
	}
	if !fault.refuses() {
		fault = a.take(s, c, picked, familiesField)
	}
	if len(c.addresses) > 0 && !insists {
		return verdict{}
	}
	return fault
}

// pick returns the lowest free address of each family, from the first pool that has them all.
func (a *allocator) pick(s *service, lenders clusterconfig.Lenders, families []corev1.IPFamily) ([]netip.Addr, verdict) {
	var full []string
	for _, l := range lenders {
		if slices.ContainsFunc(families, func(f corev1.IPFamily) bool { return len(rangesOf(l, f)) == 0 }) {
			continue
		}
		var picked []netip.Addr
		for _, family := range families {
			picked = append(picked, a.lowestFree(l, family))
		}
		if !slices.Contains(picked, netip.Addr{}) {
			return picked, a.check(s, picked, familiesField)
		}
		full = append(full, l.Pool)
	}
	what := "an " + string(families[0]) + " range"
	if len(families) > 1 {
		what = "ranges of both families"
	}
	switch {
	case len(full) == 0 && len(lenders) == 1:
		return nil, refuse(noPool, "%s: pool %s lacks %s in its serviceAddresses; add to them, or set the %s to another.",
			familiesField, usertext.Quote(lenders[0].Pool), what, poolField)
	case len(full) == 0:
		return nil, refuse(noPool, "%s: no pool has %s in its serviceAddresses.", familiesField, what)
	case s.pool() != "":
		return nil, refuse(exhausted, "%s: pool %s has no free address; add to its serviceAddresses, or free one.", poolField, usertext.Quote(s.pool()))
	case len(full) == 1:
		return nil, refuse(exhausted, "Pool %s has no free address; add to its serviceAddresses, or free one.", usertext.Quote(full[0]))
	default:
		return nil, refuse(exhausted, "No pool has a free address; add to one's serviceAddresses, or free one.")
	}
}

// lowestFree is zero if there is none. A pass steps over each claim once at most.
func (a *allocator) lowestFree(l clusterconfig.Lender, family corev1.IPFamily) netip.Addr {
	ranges, key := rangesOf(l, family), searchKey{l.Pool, family}
	for {
		address := ranges.After(a.searched[key])
		if !address.IsValid() || len(a.claims[address]) == 0 && a.nodes[address] == "" {
			return address
		}
		a.searched[key] = address
	}
}
