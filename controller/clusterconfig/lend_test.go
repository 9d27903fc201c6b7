package clusterconfig

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"holdfast.dev/holdfast/healthcheck"
	"holdfast.dev/holdfast/vip"
)

func lending(list string) string { return withPools("a: {serviceAddresses: [" + list + "]}") }

func TestWhatAnEntryLends(t *testing.T) {
	for entries, want := range map[string]string{
		"10.0.0.5":                "[10.0.0.5]",
		"10.0.0.250 - 10.0.1.5":   "[10.0.0.250-10.0.1.5]",
		"10.0.0.16/30":            "[10.0.0.16-10.0.0.19]",
		"10.0.0.240/28":           "[10.0.0.240-10.0.0.254]",
		"10.0.0.255/32":           "[10.0.0.255]",
		"fd00::/64":               "[fd00::1-fd00::ffff:ffff:ffff:ffff]",
		"fd00::100/120, 10.0.0.1": "[10.0.0.1 fd00::100-fd00::1ff]",
		"FD00:0::1 - fd00::0009":  "[fd00::1-fd00::9]",
		"10.0.0.0/8":              "[10.0.0.1-10.255.255.254]",
		"10.0.0.9, 10.0.0.1-10.0.0.4, 10.0.0.4/31": "[10.0.0.1-10.0.0.5 10.0.0.9]",
	} {
		d := mustRead(t, lending(entries))
		if len(d.Problems) > 0 || len(d.Addresses()) > 0 || fmt.Sprint(d.Lenders()) != "[{a "+want+"}]" {
			t.Errorf("%s lends %v, with the problems %v; want %s", entries, d.Lenders(), d.Problems, want)
		}
	}
}

func TestABadEntryIsNamedAndLosesNothing(t *testing.T) {
	good := lending("10.0.0.1-10.0.0.9")
	for entry, want := range map[string]string{
		"10.0.0.9-10.0.0.1":   "ends before it begins",
		"10.0.0.1-9":          `bad last address: "9"`,
		"10.0.0.1/28":         "which is 10.0.0.0/28",
		"10.0.0.0/33":         "is not a CIDR",
		"0.0.0.0/0":           "reserved network",
		"fd00::1/64":          "which is fd00::/64",
		"10.0.0.1-fd00::1":    "an IPv4 and an IPv6 end",
		"fd00::1-fec0::1":     "link-local",
		"fe80::/64":           "link-local",
		"'::/0'":              "loopback",
		"126.0.0.1-128.0.0.1": "loopback",
		"223.0.0.1-240.0.0.1": "multicast",
		"224.0.0.0/24":        "multicast",
		"''":                  "is missing",
	} {
		d := follow(t, good, lending(entry), lending(entry))
		if text := fmt.Sprint(d.Problems); !strings.Contains(text, "a.serviceAddresses[0]: ") || !strings.Contains(text, want) {
			t.Errorf("%s: got %s, want %q", entry, text, want)
		}
		if got := fmt.Sprint(d.Lenders()); got != "[{a [10.0.0.1-10.0.0.9]}]" || d.LendsAllIntended() {
			t.Errorf("%s: lends %s", entry, got)
		}
	}
	if _, err := Read([]byte(lending(strings.Repeat("10.0.0.1,", maxLentEntries+1)))); err == nil {
		t.Error("too many entries were accepted")
	}
	if d := mustRead(t, withPools(`"service:a": {addresses: [10.0.0.1]}`)); len(d.Pools) > 0 || d.Problems[0].Code != InvalidPoolName {
		t.Errorf("a reserved name gave %v", d.Problems)
	}
}

func TestOverlapsAndEdits(t *testing.T) {
	const b = "b: {serviceAddresses: [10.0.0.1-10.0.0.9]}"
	for name, c := range map[string]struct {
		edits                 []string
		served, lent, problem string
	}{
		"a range over a listed address": {[]string{"a: {addresses: [10.0.0.5]}, " + b},
			"[10.0.0.5]", "[{b [10.0.0.1-10.0.0.4 10.0.0.6-10.0.0.9]}]", `includes 10.0.0.5, which is also in the addresses of pool "a"`},
		"an address listed in what is lent already": {[]string{b, "a: {addresses: [10.0.0.5]}, " + b},
			"[]", "[{b [10.0.0.1-10.0.0.9]}]", `a.addresses[0]: "10.0.0.5" is also in the serviceAddresses of pool "b"`},
		"two new ranges": {[]string{"a: {serviceAddresses: [10.0.0.8/30]}, " + b},
			"[]", "[{a [10.0.0.8-10.0.0.11]} {b [10.0.0.1-10.0.0.7]}]", `includes 10.0.0.8-10.0.0.9, which pool "a" also lends`},
		"a new range over an old one": {[]string{b, "a: {serviceAddresses: [10.0.0.8/30]}, " + b},
			"[]", "[{a [10.0.0.10-10.0.0.11]} {b [10.0.0.1-10.0.0.9]}]", `which pool "b" also lends`},
		"a misspelt field":        {[]string{b, "b: {serviceAdresses: [10.0.0.1-10.0.0.9]}"}, "[]", "[{b [10.0.0.1-10.0.0.9]}]", "is lent until the fault is fixed"},
		"a sound edit shrinks":    {[]string{b, "b: {serviceAddresses: [10.0.0.2]}"}, "[]", "[{b [10.0.0.2]}]", "[]"},
		"a range changes pool":    {[]string{b, "a" + b[1:]}, "[]", "[{a [10.0.0.1-10.0.0.9]}]", "[]"},
		"an address becomes lent": {[]string{"b: {addresses: [10.0.0.5]}", b}, "[]", "[{b [10.0.0.1-10.0.0.9]}]", "[]"},
	} {
		for i, pools := range c.edits {
			c.edits[i] = withPools(pools)
		}
		d := follow(t, c.edits...)
		if fmt.Sprint(d.Addresses()) != c.served || fmt.Sprint(d.Lenders()) != c.lent || !strings.Contains(fmt.Sprint(d.Problems), c.problem) {
			t.Errorf("%s: serves %v and lends %v, with the problems %v", name, d.Addresses(), d.Lenders(), d.Problems)
		}
	}
}

func TestARangeOverANode(t *testing.T) {
	nodes := []Node{{Name: "n1", IP: netip.MustParseAddr("10.0.0.3")}, {Name: "no-address"}}
	d, _ := mustRead(t, lending("10.0.1.1, 10.0.0.0/24")).Among(nodes).Among(nodes).Following(Document{})
	if len(d.Problems) != 1 || !strings.Contains(d.Problems[0].String(), `[1]: "10.0.0.0/24" includes 10.0.0.3, the address of node n1`) || !d.LendsAllIntended() {
		t.Errorf("the problems are %v", d.Problems)
	}
}

func TestPlanOfLoans(t *testing.T) {
	d := mustRead(t, withPools(`a: {addresses: [10.0.0.1], serviceAddresses: [10.0.1.0/24]}, `+
		`b: {serviceAddresses: [10.0.2.0/24], nodeSelector: {edge: x}, healthcheck: {httpGet: {port: 81}}}`))
	loan := func(address, local string, elsewhere bool) Loan {
		return Loan{Address: netip.MustParseAddr(address), Local: local, Elsewhere: elsewhere}
	}
	plans, _ := Plan(d, Node{}, time.Now(),
		loan("10.0.0.1", "", false), loan("10.9.9.9", "", false), // neither is lent
		loan("10.0.1.1", "", false), loan("10.0.1.2", "n/here", false), loan("10.0.1.3", "n/there", true), loan("10.0.2.1", "n/edge", false))
	var got []string
	for _, p := range plans {
		got = append(got, fmt.Sprint(p.Pool.Name, p.Pool.Addresses, p.Pool.Fit == vip.Eligible, p.Check != healthcheck.Target{}))
	}
	want := []string{
		"a[10.0.0.1] true true", "service:a[10.0.1.1] true false", "service:a:n/here[10.0.1.2] true false",
		"service:a:n/there[10.0.1.3] false false", "service:b[] false true", "service:b:n/edge[10.0.2.1] false true",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
