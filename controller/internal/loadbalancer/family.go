package loadbalancer

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

func ofFamily(addresses []netip.Addr, family corev1.IPFamily) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(addresses), func(address netip.Addr) bool { return kubeapi.FamilyOf(address) != family })
}

func dualStack(addresses []netip.Addr) bool {
	return slices.ContainsFunc(addresses, netip.Addr.Is4) && slices.ContainsFunc(addresses, netip.Addr.Is6)
}

func rangesOf(l clusterconfig.Lender, family corev1.IPFamily) clusterconfig.Ranges {
	return l.Ranges.OfFamily(family == corev1.IPv6Protocol)
}

func (c *config) lendsIPv6() bool {
	return slices.ContainsFunc(c.lenders, func(l clusterconfig.Lender) bool { return len(rangesOf(l, corev1.IPv6Protocol)) > 0 })
}

// families are those that kube-proxy serves for the Service, the primary one first.
func (s *service) families() []corev1.IPFamily {
	if len(s.Spec.IPFamilies) == 0 {
		return []corev1.IPFamily{corev1.IPv4Protocol}
	}
	return s.Spec.IPFamilies
}

func (s *service) requiresBoth() bool {
	return ptr.Deref(s.Spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyRequireDualStack
}

// bundles returns the sets of addresses that must share a node: those of a dual-stack Service, together
// with those of any other that shares one of them. Any other address is a set by itself.
func (t tenancy) bundles() (bundles [][]netip.Addr) {
	seen := make(map[netip.Addr]bool, len(t))
	for _, first := range t.addresses() {
		if seen[first] {
			continue
		}
		seen[first] = true
		bundle := []netip.Addr{first}
		for i := 0; i < len(bundle); i++ {
			for _, s := range t[bundle[i]] {
				for _, address := range s.has {
					if !seen[address] && dualStack(s.has) && slices.Contains(t[address], s) {
						seen[address], bundle = true, append(bundle, address)
					}
				}
			}
		}
		bundles = append(bundles, bundle)
	}
	return bundles
}

// of returns the Services that have any of the addresses.
func (t tenancy) of(addresses []netip.Addr) (group []*service) {
	for _, address := range addresses {
		for _, s := range t[address] {
			if !slices.Contains(group, s) {
				group = append(group, s)
			}
		}
	}
	return group
}
