package daemon

import (
	"net/netip"
	"testing"

	"holdfast.dev/holdfast/daemon/internal/hostnet"
	"holdfast.dev/holdfast/vip"
)

func TestChooseBinding(t *testing.T) {
	ip := netip.MustParseAddr
	public, private, virtual, peer := ip("192.0.2.1"), ip("10.0.0.1"), ip("192.0.2.100"), ip("10.0.0.2")
	host := hostnet.Addresses{
		{Prefix: netip.MustParsePrefix("127.0.0.1/8"), Link: 1, Permanent: true},
		{Prefix: netip.PrefixFrom(virtual, 32), Link: 2},
		{Prefix: netip.PrefixFrom(public, 24), Link: 2, Permanent: true},
		{Prefix: netip.PrefixFrom(private, 24), Link: 3},
	}
	for _, test := range []struct {
		name    string
		facts   bindFacts
		want    netip.Addr
		warning vip.WarningCode
	}{
		{"the flag first", bindFacts{flag: private, nodeIP: public}, private, ""},
		{"a flag that is not there yet", bindFacts{flag: peer}, netip.Addr{}, WarningBindMissing},
		{"a virtual IP as the flag", bindFacts{flag: virtual}, public, WarningBindVirtual},
		{"the InternalIP", bindFacts{nodeIP: private}, private, ""},
		{"a virtual InternalIP", bindFacts{nodeIP: virtual, peers: []netip.Addr{virtual, peer}}, private, WarningBindVirtual},
		{"a virtual InternalIP held elsewhere", bindFacts{nodeIP: peer, pooled: []netip.Addr{peer}}, public, WarningBindVirtual},
		{"the node's own address in a pool", bindFacts{nodeIP: private, pooled: []netip.Addr{private}}, private, ""},
		{"an InternalIP that is not there", bindFacts{nodeIP: peer}, public, WarningBindMissing},
		{"this node in --join", bindFacts{peers: []netip.Addr{peer, public}}, public, ""},
		{"towards --join, not to its own name", bindFacts{peers: []netip.Addr{ip("127.0.1.1"), peer}}, private, ""},
		{"the default route, past a virtual source", bindFacts{}, public, ""},
		{"a first start waits for names", bindFacts{resolving: true}, netip.Addr{}, ""},
		{"a restart does not", bindFacts{resolving: true, previous: private}, private, ""},
		{"what is in use stays", bindFacts{running: true, previous: public, peers: []netip.Addr{peer}}, public, ""},
	} {
		facts := test.facts
		facts.host, facts.pooled = host, append(facts.pooled, virtual)
		facts.routeTo = func(netip.Addr) (hostnet.Route, bool) { return hostnet.Route{Link: 3, Source: private}, true }
		facts.defaultRoutes = func() []hostnet.Route { return []hostnet.Route{{Link: 2, Source: virtual}} }
		if got := facts.choose(); got.address != test.want || got.warning.Code != test.warning {
			t.Errorf("%s: got %s and %q, want %s and %q", test.name, got.address, got.warning.Code, test.want, test.warning)
		}
	}
}
