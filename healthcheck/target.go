// Package healthcheck probes HTTP, HTTPS and TCP endpoints and turns the results into verdicts.
package healthcheck

import (
	"cmp"
	"iter"
	"net/netip"
	"strings"
	"time"
)

// Scheme is the protocol of a check.
type Scheme string

// The schemes. HTTP and HTTPS are spelt as in a ClusterConfig.
const (
	HTTP  Scheme = "HTTP"
	HTTPS Scheme = "HTTPS"
	// TCP passes once a connection is accepted.
	TCP Scheme = "TCP"
)

// What a Target's zero values stand for.
const (
	defaultInterval = 500 * time.Millisecond
	defaultTimeout  = 2 * time.Second
	defaultRise     = 3
	defaultFall     = 2
)

// Target is what a check requests. Equal targets share one prober.
type Target struct {
	Scheme Scheme
	Addr   netip.AddrPort
	// Path may carry a query. A missing leading slash is added.
	Path string
	// Headers replace the default ones of the same name. Host is also the TLS server name.
	Headers Headers
	// CABundle is what ParseCABundle reads. Without it the server's certificate is not verified.
	CABundle string

	// Interval is the time between the starts of two probes. If neither it nor Fall is set, a failure is checked again sooner.
	Interval, Timeout time.Duration
	// Rise successes in a row make a target healthy again, and Fall failures unhealthy.
	Rise, Fall int

	// Label tells targets of one URL apart. String shows it instead of their settings, which may be secret.
	Label string
}

// String returns the target's URL, with any Label as the fragment.
func (t Target) String() string {
	if t.Label == "" {
		return t.url()
	}
	return t.url() + "#" + t.Label
}

func (t Target) url() string {
	origin := strings.ToLower(string(t.Scheme)) + "://" + t.Addr.String()
	if t.Scheme == TCP {
		return origin
	}
	return origin + "/" + strings.TrimPrefix(t.Path, "/")
}

func (t Target) interval() time.Duration { return cmp.Or(t.Interval, defaultInterval) }
func (t Target) timeout() time.Duration  { return cmp.Or(t.Timeout, defaultTimeout) }

// Headers is a list of HTTP headers that can be compared, and that does not print its values.
type Headers struct {
	lines string
}

// With returns the list and one more header. Neither its name nor its value may have a line break.
func (h Headers) With(name, value string) Headers {
	return Headers{h.lines + name + ":" + value + "\n"}
}

// String lists the names alone.
func (h Headers) String() string {
	var names []string
	for name := range h.all() {
		names = append(names, name)
	}
	return strings.Join(names, ",")
}

func (h Headers) all() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for line := range strings.Lines(h.lines) {
			if name, value, _ := strings.Cut(line, ":"); !yield(name, strings.TrimSpace(value)) {
				return
			}
		}
	}
}
