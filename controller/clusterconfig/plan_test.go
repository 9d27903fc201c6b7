package clusterconfig

import (
	"math"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"holdfast.dev/holdfast/healthcheck"
	"holdfast.dev/holdfast/vip"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestFit(t *testing.T) {
	tainted := func(key, value string, evicts bool) Node {
		taint := Taint{Key: key, Value: value, Effect: "NoSchedule", Added: noon.Add(-time.Minute)}
		if evicts {
			taint.Effect = "NoExecute"
		}
		return Node{Taints: []Taint{taint}}
	}
	seconds := func(n int64) string {
		return "tolerations: [{key: k, tolerationSeconds: " + strconv.FormatInt(n, 10) + "}]"
	}
	for name, c := range map[string]struct {
		pool  string
		node  Node
		fit   vip.Fit
		why   string
		again time.Duration
	}{
		"label matches":         {"nodeSelector: {a: b}", Node{Labels: map[string]string{"a": "b"}}, vip.Eligible, "", 0},
		"empty label is needed": {`nodeSelector: {a: ""}`, Node{}, vip.Excluded, `"a="`, 0},
		"NoSchedule":            {"", tainted("k", "v", false), vip.Tainted, "k=v:NoSchedule", 0},
		"NoExecute":             {"", tainted("k", "", true), vip.Excluded, "k:NoExecute", 0},
		"PreferNoSchedule":      {"", Node{Taints: []Taint{{Key: "k", Effect: "PreferNoSchedule"}}}, vip.Eligible, "", 0},
		"not ready":             {"", tainted("node.kubernetes.io/not-ready", "", true), vip.Eligible, "", 0},
		"tolerated by value":    {"tolerations: [{key: k, value: v}]", tainted("k", "v", true), vip.Eligible, "", 0},
		"other value":           {"tolerations: [{key: k, value: w}]", tainted("k", "v", true), vip.Excluded, "k=v", 0},
		"other effect":          {"tolerations: [{key: k, effect: NoSchedule}]", tainted("k", "", true), vip.Excluded, "k:", 0},
		"everything tolerated":  {"tolerations: [{operator: Exists}]", tainted("k", "v", true), vip.Eligible, "", 0},
		"seconds left":          {seconds(90), tainted("k", "", true), vip.Eligible, "", 30 * time.Second},
		"seconds over":          {seconds(60), tainted("k", "", true), vip.Excluded, "ran out", 0},
		"negative seconds":      {seconds(-1), tainted("k", "", true), vip.Excluded, "ran out", 0},
		"endless seconds":       {seconds(math.MaxInt64), tainted("k", "", true), vip.Eligible, "", 100*365*24*time.Hour - time.Minute},
		"seconds on NoSchedule": {seconds(1), tainted("k", "", false), vip.Eligible, "", 0},
		"drained":               {"", Node{Drain: "true"}, vip.Drained, "drained", 0},
		"drained by force":      {"", Node{Drain: "force"}, vip.Excluded, "force", 0},
		"not drained":           {"", Node{Drain: "false"}, vip.Eligible, "", 0},
		"the worst fit counts":  {"nodeSelector: {a: b}", Node{Drain: "true"}, vip.Excluded, "a=b", 0},
	} {
		pools, again := Plan(mustRead(t, withPools("p: {addresses: [1.0.0.1], "+c.pool+"}")), c.node, noon)
		if got := pools[0].Pool; got.Fit != c.fit || !strings.Contains(got.Why, c.why) {
			t.Errorf("%s: fit %v because %q, want %v because %q", name, got.Fit, got.Why, c.fit, c.why)
		}
		if again.IsZero() != (c.again == 0) || c.again != 0 && again.Sub(noon) != c.again {
			t.Errorf("%s: plan again at %v, want in %v", name, again, c.again)
		}
	}
}

func TestUndatedTaintCountsFromFirstSight(t *testing.T) {
	node := Node{Taints: []Taint{{Key: "k", Effect: "NoExecute"}}}
	first := node.Following(Node{}, noon)
	later := node.Following(first, noon.Add(time.Hour))
	if !later.Taints[0].Added.Equal(noon) || !node.Taints[0].Added.IsZero() {
		t.Errorf("dated %v, and the input became %v", later.Taints, node.Taints)
	}
}

func TestChecks(t *testing.T) {
	node := Node{IP: netip.MustParseAddr("10.0.0.1")}
	for field, want := range map[string]string{
		"":                                   "https://127.0.0.1:443/healthz",
		"healthcheck: {}":                    "",
		"healthcheck: {httpGet: {port: -1}}": "",
		"healthcheck: {httpGet: {}}":         "https://10.0.0.1:443/",
		"healthcheck: {httpGet: {scheme: HTTP, host: 127.0.0.1, port: 80, path: up}}": "http://127.0.0.1:80/up",
	} {
		pools, _ := Plan(mustRead(t, withPools("p: {addresses: [1.0.0.1], "+field+"}")), node, noon)
		got := ""
		if pools[0].Check != (healthcheck.Target{}) {
			got = pools[0].Check.String()
		}
		if got != want || pools[0].Implicit != (field == "") {
			t.Errorf("%q: checks %q (implicit: %v), want %q", field, got, pools[0].Implicit, want)
		}
	}
}

func TestManagedVirtualIP(t *testing.T) {
	for role, want := range map[string]vip.Fit{"master": vip.Eligible, "control-plane": vip.Eligible, "infra": vip.Excluded} {
		node := Node{IP: netip.MustParseAddr("10.0.0.1"), Labels: map[string]string{rolePrefix + role: ""}}
		for _, taint := range []string{"bootstrap", "master", "infra", "control-plane"} {
			node.Taints = append(node.Taints, Taint{Key: rolePrefix + taint, Effect: "NoSchedule"})
		}
		pools, _ := Plan(mustRead(t, clean), node, noon)
		if got := pools[0]; got.Pool.Name != ControlPlanePool || got.Pool.Fit != want || got.Check.String() != "https://10.0.0.1:8443/" {
			t.Errorf("role %s: %+v", role, got)
		}
	}
}
