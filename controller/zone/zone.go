// Package zone describes the DNS names that controllers hand out.
package zone

import "net/netip"

// Zone is the names under one domain. Its JSON form is stored, and may only gain fields.
type Zone struct {
	// Domain is in lower case, without a final dot.
	Domain string `json:"domain"`
	// Hosts has full names, written like Domain. It is nil while they are unknown, and is never changed.
	Hosts map[string][]netip.Addr `json:"hosts"`
}
