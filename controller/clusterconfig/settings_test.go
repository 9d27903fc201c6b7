package clusterconfig

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var tuned = header + `spec:
  workloadPlane:
    virtualIPPools:
      web:
        addresses: [10.0.0.1, "fd00::1"]
        serviceAddresses: ["fd00:1::/64", 10.0.1.0/24]
        interface: en*
        preferredNodes: [a, b]
        rebalance: false
        keepTogether: true
        healthcheck:
          interval: 1s
          timeout: 300ms
          rise: 4
          fall: 5
          required: true
          httpGet:
            host: "::1"
            httpHeaders: [{name: Authorization, value: hush}]
`

func TestABadEditOfASettingIsNamedAndLosesNothing(t *testing.T) {
	want := mustRead(t, tuned)
	for _, c := range [][3]string{
		{"en*", "en[", `interface: "en[" is neither`},
		{"en*", "[eth0]", "interface: must be a single value"},
		{"interface", "interfaces", "interfaces: unknown field"},
		{"[a, b]", `["a, b"]`, `preferredNodes[0]: "a, b" is not a node's name`},
		{"[a, b]", "a", `preferredNodes: "a" must be a list`},
		{"[a, b]", "[a, 7]", `preferredNodes[1]: "7" must be in quotes`},
		{"preferredNodes", "preferedNodes", "unknown field"},
		{"false", "never", `rebalance: "never" must be true or false`},
		{"false", "[]", "rebalance: must be true or false"},
		{"keepTogether: true", `keepTogether: "true"`, "must be true or false"},
		{"keepTogether", "keeptogether", "unknown field"},
		{"1s", "0s", `interval: "0s" is out of range`},
		{"1s", "1", `interval: "1" must be a time with its unit`},
		{"300ms", "-1s", `timeout: "-1s" must be a time`},
		{"rise: 4", "rise: 0", `rise: "0" is out of range`},
		{"fall: 5", "fall: 1.5", `fall: "1.5" must be a whole number`},
		{"required", "require", "unknown field"},
		{"httpGet:", "tcpSocket: {port: 1}\n          httpGet:", "excludes httpGet"},
		{`"::1"`, `"fe80::1"`, "is a link-local address"},
		{`host: "::1"`, "caBundle: /etc/ca.crt", "caBundle: has no certificate"},
		{"value: hush", `value: "hush\nX: y"`, "httpHeaders[0].value: has a line break"},
		{"name: Authorization, value: hush", `name: "Authorization: hush"`, "httpHeaders[0].name: must be a header's name"},
		{"{name: Authorization, value: hush}", `"Authorization: hush"`, "httpHeaders[0]: must be a mapping"},
		{"name: Authorization, value: hush", "name: host, value: hush/", "must be a host's name"},
		{`"fd00::1"`, `"fd00::g"`, "is not an IPv6 address"},
	} {
		text := strings.Replace(tuned, c[0], c[1], 1)
		got := follow(t, tuned, text, text)
		if problems := fmt.Sprint(got.Problems); !strings.Contains(problems, c[2]) || strings.Contains(problems, "hush") {
			t.Errorf("%s: got %s, want %s", c[1], problems, c[2])
		}
		if diff := cmp.Diff(want.Pools, got.Pools); diff != "" {
			t.Errorf("%s: %s", c[1], diff)
		}
		if first := mustRead(t, text); len(first.Problems) != 1 {
			t.Errorf("%s: one fault is reported as %v", c[1], first.Problems)
		}
	}
}

func TestSpellingsOfOneAddress(t *testing.T) {
	if a, b := mustRead(t, tuned), mustRead(t, strings.Replace(tuned, `"fd00::1"`, "FD00:0:0:0:0:0:0:0001", 1)); a.Version != b.Version {
		t.Errorf("%v differs from %v", a.Pools, b.Pools)
	}
	d := mustRead(t, withPools(`a: {addresses: ["fd00::a"]}, b: {addresses: ["FD00:0::000A"]}`))
	if len(d.Addresses()) != 1 || d.Problems[0].Code != DuplicateAddress {
		t.Errorf("serves %v, with the problems %v", d.Addresses(), d.Problems)
	}
}

func TestSettingsReachLentAddresses(t *testing.T) {
	ip := netip.MustParseAddr
	loans := []Loan{
		{Address: ip("10.0.1.1"), Bundle: ip("10.0.1.1")}, {Address: ip("10.0.1.2")}, {Address: ip("10.0.1.3"), Local: "n/l"},
		{Address: ip("fd00:1::1"), Bundle: ip("10.0.1.1")},
	}
	for text, want := range map[string][]string{
		tuned: {"web [[10.0.0.1 fd00::1 10.0.1.1 10.0.1.2 fd00:1::1]]", "service:web:n/l []"},
		strings.Replace(tuned, "keepTogether: true", "", 1):               {"web []", "service:web [[10.0.1.1 fd00:1::1]]", "service:web:n/l []"},
		strings.Replace(tuned, `addresses: [10.0.0.1, "fd00::1"]`, "", 1): {"service:web [[10.0.1.1 10.0.1.2 fd00:1::1]]", "service:web:n/l []"},
	} {
		plans, _ := Plan(mustRead(t, text), Node{}, noon, loans...)
		var got []string
		for _, p := range plans {
			got = append(got, fmt.Sprint(p.Pool.Name, " ", p.Pool.Bundles))
			settings := fmt.Sprintln(p.Pool.Interface, p.Pool.Preferred, p.Pool.Sticky, p.Pool.HealthRequired, p.Check, p.Check.Interval, p.Check.Timeout, p.Check.Rise, p.Check.Fall)
			if settings != "en* [a b] true true https://[::1]:443/#web 1s 300ms 4 5\n" {
				t.Errorf("%s has the settings %s", p.Pool.Name, settings)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestChecksOfOneURLAreToldApart(t *testing.T) {
	var pools []string
	for i, check := range []string{"httpGet: {}", "httpGet: {}, fall: 3", "httpGet: {httpHeaders: [{name: a}]}", "httpGet: {}, fall: 3", "tcpSocket: {port: 22}"} {
		pools = append(pools, fmt.Sprintf("p%d: {addresses: [1.0.0.%[1]d], healthcheck: {%s}}", i, check))
	}
	pools = append(pools, `v4: {addresses: [1.0.0.9, "fd00::9"]}, v6: {addresses: ["fd00::8"]}`)
	plans, _ := Plan(mustRead(t, withPools(strings.Join(pools, ","))), Node{IP: netip.MustParseAddr("fd00::1")}, noon)
	var got []string
	for _, p := range plans {
		got = append(got, p.Check.String())
	}
	const url = "https://[fd00::1]:443/"
	if diff := cmp.Diff([]string{url, url + "#p1", url + "#p2", url + "#p1", "tcp://[fd00::1]:22", "https://127.0.0.1:443/healthz", url + "healthz"}, got); diff != "" {
		t.Error(diff)
	}
}
