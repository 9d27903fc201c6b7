package kubeapi

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
)

// FamilyOf returns an address's family, as the API names it.
func FamilyOf(address netip.Addr) corev1.IPFamily {
	if address.Is6() {
		return corev1.IPv6Protocol
	}
	return corev1.IPv4Protocol
}
