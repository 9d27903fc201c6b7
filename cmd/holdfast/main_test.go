package main

import (
	"bytes"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/vip"
)

func execute(t *testing.T, stdin string, args ...string) (string, error) {
	var out bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestCommandsWithoutADaemon(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOLDFAST_SOCKET", filepath.Join(dir, "from-environment"))
	t.Setenv("HOLDFAST_STATE_DIR", dir)
	const pool = "apiVersion: metalk8s.scality.com/v1alpha1\nkind: ClusterConfig\nmetadata: {name: main}\n" +
		"spec:\n  workloadPlane:\n    virtualIPPools:\n      web:\n        addresses: "
	for _, test := range []struct{ args, stdin, output, failure string }{
		{"validate -", pool + "[192.0.2.1, 192.0.2.2]", "is valid: 2 addresses in 1 pool", ""},
		{"validate -", pool + "[224.0.0.1]", `web.addresses[0]: "224.0.0.1"`, "has 1 problem"},
		{"validate -", "", "", "empty"},
		{"validate /dev/zero", "", "", "larger than the limit"},
		{"validate missing.yaml", "", "", "missing.yaml: no such file"},
		{"version", "", "holdfast ", ""},
		{"completion bash", "", "__start_holdfast", ""},
		{"status", "", "", "no holdfast daemon is running at " + dir + "/from-environment"},
		{"status --socket from-flag", "", "", "running at from-flag"},
		{"status -o yaml", "", "", "must be one of table, json"},
		{"history", "", "", "no holdfast daemon is running"},
		{"history web", "", "", `"web" is not an IP address`},
		{"probe live", "", "", "no holdfast daemon is running"},
	} {
		out, err := execute(t, test.stdin, strings.Fields(test.args)...)
		if !strings.Contains(out, test.output) || (err == nil) != (test.failure == "") || err != nil && !strings.Contains(err.Error(), test.failure) {
			t.Errorf("%s: got %q and %v, want %q and %q", test.args, out, err, test.output, test.failure)
		}
	}

	t.Setenv("HOLDFAST_LIMIT", "many")
	if _, err := execute(t, "", "history"); err == nil || !strings.Contains(err.Error(), "HOLDFAST_LIMIT") {
		t.Errorf("a bad variable is not named: %v", err)
	}
}

func TestKeygen(t *testing.T) {
	first, _ := execute(t, "", "keygen")
	second, _ := execute(t, "", "keygen")
	if keys, err := vip.ParseKeys([]byte(first + second)); err != nil || len(keys) != 2 || first == second {
		t.Errorf("%q and %q: %v", first, second, err)
	}
}

func TestStatusPage(t *testing.T) {
	now := time.Now()
	ip, self := netip.MustParseAddr, netip.MustParseAddrPort("192.0.2.1:7948")
	status := daemon.Status{
		Node: "a", Version: "v1.0.0", Started: now.Add(-72 * time.Hour),
		Config: daemon.ConfigStatus{Source: daemon.SourceStore, Version: "generation 4 of 0f3c", Applied: now.Add(-3 * time.Hour)},
		Gossip: daemon.GossipStatus{Address: self, Keys: 1},
		Addresses: []vip.AddressStatus{
			{Address: ip("192.0.2.100"), Pool: "web", State: vip.StateHeld, Holder: "a", Since: now.Add(-5 * time.Second), Reason: "failover", Successor: "b", MovedTo: "a", Interface: "eth0", Eligible: true},
			{Address: ip("192.0.2.99"), Pool: "web", State: vip.StateNoNode, Detail: "nobody fits", Eligibility: "drained"},
		},
		Checks:   []daemon.CheckStatus{{Target: "http://192.0.2.1:80/", Pools: []string{"web"}, Verdict: "unhealthy", Since: now.Add(-time.Hour), Error: "bad\x1b[2J\tanswer\n"}},
		Members:  []vip.Member{{Name: "a", Address: self, State: vip.MemberSelf, Holds: 1}, {Name: "b", State: vip.MemberUnreachable}},
		Warnings: []vip.Warning{{Code: "api-unavailable", Message: "100% \u202ebroken"}},
	}
	want := `Node:    a, holdfast v1.0.0, started 3d ago
Config:  from this node's store, generation 4 of 0f3c, applied 3h ago; may be out of date
Gossip:  192.0.2.1:7948, 1 key

ADDRESS      POOL  HOLDER                  SINCE   WHY          NEXT  THIS NODE
192.0.2.99   web   (no-node)               -       nobody fits  -     not eligible: drained
192.0.2.100  web   a (by ` + "`holdfast move`" + `)  5s ago  failover     b     holds it on eth0

CHECK                 POOLS  VERDICT    SINCE    LAST PROBE
http://192.0.2.1:80/  web    unhealthy  60m ago  bad\x1b[2J\tanswer\n

MEMBER  ADDRESS         STATE        HOLDS
a       192.0.2.1:7948  self         1
b       -               unreachable  0

Warning (api-unavailable): 100% \u202ebroken
`
	if diff := cmp.Diff(want, statusPage(status, now, false).String()); diff != "" {
		t.Error(diff)
	}

	for address := ip("10.0.0.1"); len(status.Addresses) < 1000; address = address.Next() {
		status.Addresses = append(status.Addresses, vip.AddressStatus{Address: address, Pool: "web", State: vip.StateHeld, Holder: "b"})
	}
	short, long := statusPage(status, now, false).String(), statusPage(status, now, true).String()
	if strings.Count(short, "\n") > 20 || !strings.Contains(short, "10.0.0.1 +997") || !strings.Contains(short, "nobody fits") {
		t.Errorf("1,000 addresses are shown as:\n%s", short)
	}
	if rows := strings.Count(long, " web "); rows != 1001 {
		t.Errorf("--all has %d rows of the pool, want 1,000 and its check", rows)
	}
}
