package kubernetes

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"

	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/test/internal/lab"
)

// verdicts are those of the API server and of `holdfast validate` on one document.
type verdicts string

const (
	bothAccept verdicts = "accepted by both"
	bothRefuse verdicts = "refused by both"
	// beyondSchema faults need more than a schema, or the original accepts them. The daemon names them in the status.
	beyondSchema verdicts = "refused by validate alone"
	// fileOnly spellings work in a file, and validate says that Kubernetes would refuse them.
	fileOnly verdicts = "refused by the API server, as validate remarks"
)

// schemaCases are the fields of a pool. Those that do not begin with addresses are given one.
func schemaCases(certificate string) map[verdicts][]string {
	check := func(fields string) string { return "healthcheck: {" + fields + "}" }
	tcp := func(fields string) string { return check("tcpSocket: {port: 22}, " + fields) }
	get := func(fields string) string { return check("httpGet: {" + fields + "}") }
	many := func(item string, count int) string { return "[" + strings.Repeat(item+",", count) + "]" }
	return map[verdicts][]string{
		bothAccept: {
			`addresses: [10.0.0.1, "2001:db8::1", "FD00:0:0:0:0:0:0:000A", "fd00::10.0.0.1"]`,
			`serviceAddresses: [10.1.0.0/16, 10.2.0.1 - 10.2.0.9, "fd00::/64", "fd01::1-fd01::ffff", "fd02::1"]`,
			"interface: eth0.100", `interface: "en[^o]*"`, `interface: "bond[0-9]?"`, `interface: ""`,
			"preferredNodes: [node-1, Node_2]", "preferredNodes: []", "preferredNodes: " + many("a", 64),
			"rebalance: false, keepTogether: true", "rebalance: no, keepTogether: yes", "rebalance: null",
			check(""), check("required: false"), get(""), get(`host: "::1"`), get("host: 127.0.0.1, scheme: HTTP"),
			check(`tcpSocket: {host: "fd00::1", port: 65535}`),
			tcp("interval: 10ms, timeout: 1h, rise: 1, fall: 1000, required: true"), tcp("interval: 1m30s, timeout: 0.5s"),
			get(`httpHeaders: [{name: Host, value: "a.example:8443"}, {name: X-Empty}, {name: X-N, value: "1"}]`),
			get(fmt.Sprintf("caBundle: %q", certificate)), get("caBundle: " + base64.StdEncoding.EncodeToString([]byte(certificate))),
		},
		bothRefuse: {
			"addresses: null", "addresses: []", "addresses: null, serviceAddresses: []", "addresses: [10.0.0.256]", "addresses: [10.0.0]",
			"addresses: [10.0.0.1/32]", "addresses: [web]", `addresses: [""]`, `addresses: ["fd00:::1"]`, `addresses: ["fd00::1::2"]`,
			`addresses: ["fd00::1/128"]`, `addresses: ["[fd00::1]"]`, `addresses: ["fd00::1%eth0"]`, `addresses: ["fe80::1"]`,
			`addresses: ["ff02::1"]`, `addresses: ["::1"]`, `addresses: ["::"]`, `addresses: ["::ffff:a00:1"]`,
			"serviceAddresses: [10.1.0.0/33]", "serviceAddresses: [10.1.0.1-9]", "serviceAddresses: [10.1.0.1-]", `serviceAddresses: ["fd00::/129"]`,
			`serviceAddresses: ["10.1.0.1-fd00::1"]`, `serviceAddresses: ["fe80::/64"]`,
			`interface: "eth["`, `interface: "eth0 eth1"`, `interface: "eth(0|1)"`, `interface: "e[!n]*"`, "interface: 0", "interface: " + strings.Repeat("e", 65),
			"preferredNodes: node-1", `preferredNodes: [""]`, `preferredNodes: ["a,b"]`, "preferredNodes: [1]", "preferredNodes: {}", "preferredNodes: " + many("a", 65),
			"rebalance: never", `rebalance: "false"`, "keepTogether: 1", "keepTogeter: true",
			tcp("interval: 0s"), tcp("interval: 0"), tcp(`interval: "0"`), tcp(`interval: ""`), tcp("interval: 5"), tcp("interval: -1s"), tcp("interval: 9ms"),
			tcp("interval: 61m"), tcp("interval: 1d"), tcp("interval: 99999999999999h"), tcp("timeout: 0ms"), tcp("timeout: soon"),
			tcp("rise: 0"), tcp("fall: -1"), tcp("fall: 1001"), tcp("rise: 1.5"), tcp(`rise: "3"`), tcp("required: maybe"),
			tcp("httpGet: {}"), check("required: true"), check("interval: 1s"),
			check("tcpSocket: {}"), check("tcpSocket: {port: 0}"), check("tcpSocket: {port: 65536}"), check("tcpSocket: {port: ssh}"),
			check("tcpSocket: {port: 22, host: localhost}"), get(`host: "fe80::1"`), get(`host: " 10.0.0.1"`), get("scheme: TCP"),
			get("httpHeaders: [{value: a}]"), get(`httpHeaders: [{name: "a b"}]`), get(`httpHeaders: [{name: a, value: "b\r\nc: d"}]`),
			get("httpHeaders: [{name: a, value: 1}]"), get("httpHeaders: {Host: a}"), get("httpHeaders: " + many("{name: a}", 33)),
			get("caBundle: /etc/ssl/ca.crt"), get(`caBundle: ""`), get(fmt.Sprintf("scheme: HTTP, caBundle: %q", certificate)),
		},
		beyondSchema: {
			"addresses: [224.0.0.1]", "addresses: [10.0.0.010]", `addresses: ["::ffff:10.0.0.1"]`, get("port: 0"), "tolerations: [{operator: In}]",
			"serviceAddresses: [10.1.0.9-10.1.0.1]", `serviceAddresses: ["fd00::1/64"]`, "serviceAddresses: [10.0.0.0/24]",
			get(fmt.Sprintf("caBundle: %q", certificate[:200])), get("httpHeaders: [{name: Host, value: a}, {name: host, value: b}]"),
		},
		fileOnly: {
			"tolerations: {}", "nodeSelector: {edge: true}", get(`port: "80"`), `addresses: [" 10.0.0.1"]`, "addresses: [], serviceAddresses: [10.0.0.1]",
		},
	}
}

// judgeSchema also installs MetalK8s's CRD under another group, where it is at hand: what that accepts, ours must.
func (c *cluster) judgeSchema() {
	const group, originalGroup = "metalk8s.scality.com", "original.example.com"
	path, _ := lab.Upstream(c.t, "metalk8s/crd-clusterconfigs.yaml")
	original, err := os.ReadFile(path)
	if err == nil {
		c.api.InstallCRDs(c.WriteFile("original.yaml", strings.ReplaceAll(string(original), group, originalGroup)))
	}
	create := func(inGroup, config string) error {
		body, err := yaml.YAMLToJSON([]byte(strings.Replace(config, group, inGroup, 1)))
		c.must(err)
		return c.api.Request(http.MethodPost, "/apis/"+inGroup+"/v1alpha1/clusterconfigs?dryRun=All&fieldValidation=Strict", json.RawMessage(body), nil)
	}
	certificate, err := os.ReadFile(c.api.CertFile)
	c.must(err)
	for want, cases := range schemaCases(string(certificate)) {
		for _, fields := range cases {
			if !strings.HasPrefix(fields, "addresses") {
				fields = "addresses: [10.0.0.1], " + fields
			}
			config := lendingConfig("p: {" + fields + "}")
			validate := exec.Command(lab.Binary(c.t), "validate", "-")
			validate.Stdin = strings.NewReader(config)
			printed, validateErr := validate.CombinedOutput()
			serverErr, remarked := create(group, config), strings.Contains(string(printed), "Kubernetes would refuse")
			got := map[[3]bool]verdicts{
				{true, true, false}: bothAccept, {false, false, false}: bothRefuse, {true, false, false}: beyondSchema, {false, true, true}: fileOnly,
			}[[3]bool{serverErr == nil, validateErr == nil, remarked}]
			if got != want || serverErr != nil && !strings.Contains(serverErr.Error(), "virtualIPPools") {
				c.t.Errorf("%.200s: want it %s\nthe API server: %v\nvalidate: %s", fields, want, serverErr, printed)
			}
			if original != nil && serverErr != nil && create(originalGroup, config) == nil {
				c.t.Errorf("%s: the original CRD accepts it, but ours says %v", fields, serverErr)
			}
		}
	}
	if original != nil {
		c.must(create(originalGroup, lendingConfig("p: {addresses: [10.0.0.1]}")))
	}
}
