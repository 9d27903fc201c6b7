package daemon

import (
	"net/netip"
	"slices"
	"strings"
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

func TestChooseAnIPv6Binding(t *testing.T) {
	ip := netip.MustParseAddr
	own, leased, temporary, virtual, peer, four := ip("fd00::1"), ip("fd01::1"), ip("fd00::abcd"), ip("fd00::100"), ip("fd00::2"), ip("10.0.0.1")
	slaac := hostnet.Addresses{
		{Prefix: netip.PrefixFrom(virtual, 128), Link: 2, Deprecated: true},
		{Prefix: netip.PrefixFrom(temporary, 64), Link: 2, Temporary: true},
		{Prefix: netip.PrefixFrom(own, 64), Link: 2},
	}
	dual := append(slices.Clone(slaac), hostnet.Address{Prefix: netip.PrefixFrom(four, 24), Link: 2})
	for name, test := range map[string]struct {
		facts bindFacts
		want  netip.Addr
	}{
		"neither virtual nor temporary": {bindFacts{host: slaac}, own},
		"a lease from DHCPv6":           {bindFacts{host: hostnet.Addresses{slaac[0], {Prefix: netip.PrefixFrom(leased, 128), Link: 2}}}, leased},
		"IPv4 first, without peers":     {bindFacts{host: dual}, four},
		"the peers' family":             {bindFacts{host: dual, family: ipv6, peers: []netip.Addr{four, peer}}, own},
		"even if another is in use":     {bindFacts{host: dual, family: ipv6, running: true, previous: four}, own},
		"and no other":                  {bindFacts{host: slaac, family: ipv4, peers: []netip.Addr{peer}}, netip.Addr{}},
	} {
		route := hostnet.Route{Link: 2, Source: temporary}
		test.facts.routeTo = func(netip.Addr) (hostnet.Route, bool) { return route, true }
		test.facts.defaultRoutes = func() []hostnet.Route { return []hostnet.Route{route} }
		if got := test.facts.choose(); got.address != test.want || got.provisional == got.address.IsValid() {
			t.Errorf("%s: got %+v, want %s", name, got, test.want)
		}
	}
}

func TestCommonFamily(t *testing.T) {
	for text, want := range map[string]family{
		"":                                  anyFamily,
		"10.0.0.1,fd00::1 10.0.0.2,fd00::2": ipv4,
		"10.0.0.1,fd00::1 fd00::2":          ipv6,
		"127.0.1.1 fd00::2":                 ipv6,
		"10.0.0.1 fd00::2,fd00::3,fd00::4":  ipv4,
	} {
		var hosts []peerHost
		for list := range strings.FieldsSeq(text) {
			var host peerHost
			for address := range strings.SplitSeq(list, ",") {
				host.addresses = append(host.addresses, netip.MustParseAddr(address))
			}
			hosts = append(hosts, host)
		}
		if got := commonFamily(hosts); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
