// Package healthcheck probes HTTP and HTTPS endpoints and turns the results into verdicts.
package healthcheck

import (
	"net/netip"
	"strings"
)

// Scheme is the protocol of a check.
type Scheme string

// The schemes, spelt as in a ClusterConfig.
const (
	HTTP  Scheme = "HTTP"
	HTTPS Scheme = "HTTPS"
)

// Target is what a check requests. Equal targets share one prober.
type Target struct {
	Scheme Scheme
	Addr   netip.AddrPort
	// Path may carry a query. A missing leading slash is added.
	Path string
}

// String returns the target's URL.
func (t Target) String() string {
	return strings.ToLower(string(t.Scheme)) + "://" + t.Addr.String() + "/" + strings.TrimPrefix(t.Path, "/")
}
