package clusterconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

const (
	header = "apiVersion: metalk8s.scality.com/v1alpha1\nkind: ClusterConfig\nmetadata:\n  name: main\n"
	clean  = header + `spec:
  controlPlane:
    ingress:
      managedVirtualIP:
        address: 10.0.0.100
  workloadPlane:
    virtualIPPools:
      db:
        addresses:
          - 10.0.0.150
      web:
        nodeSelector:
          edge: "true"
        healthcheck:
          httpGet:
            port: 8080
        addresses:
          - 10.0.0.200
          - 10.0.0.201
`
)

func withPools(pools string) string {
	return header + "spec: {workloadPlane: {virtualIPPools: {" + pools + "}}}\n"
}

func edit(old, replacement string) string {
	if !strings.Contains(clean, old) {
		panic("the clean file lacks " + old)
	}
	return strings.Replace(clean, old, replacement, 1)
}

func mustRead(t *testing.T, text string) Document {
	t.Helper()
	d, err := Read([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(clean))
	if err != nil {
		t.Fatal(err)
	}
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	exported := edit("  name: main\n", "  name: main\n  uid: x\n  managedFields: [{manager: kubectl}]\n") + "status:\n  conditions: []\n"
	want := mustRead(t, clean)
	for name, text := range map[string]string{
		"CRLF":               strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":    "\ufeff" + clean,
		"UTF-16":             string(wide),
		"comments":           "# VIPs\n" + strings.ReplaceAll(clean, "\n", " # note\n"),
		"no final newline":   strings.TrimSpace(clean),
		"several documents":  "---\nkind: Namespace\n---\n" + edit("name: main", "name: spare") + "---\n" + clean + "---\n",
		"kubectl get main":   exported,
		"kubectl get":        "apiVersion: v1\nitems:\n- " + strings.ReplaceAll(exported, "\n", "\n  ") + "\nkind: List\n",
		"JSON":               string(asJSON),
		"JSON with tabs":     "\ufeff" + strings.ReplaceAll(string(asJSON), "{", "{\r\n\t"),
		"tolerations: {}":    edit("      db:\n", "      db:\n        tolerations: {}\n        nodeSelector: []\n"),
		"blank at the end":   clean + "        tolerations:\n",
		"unquoted label":     edit(`"true"`, "true"),
		"quoted port":        edit("8080", `"8080"`),
		"default spelt out":  edit("port: 8080", "port: 8080\n            scheme: HTTPS"),
		"merge key":          edit("port: 8080", "<<: {port: 8080}"),
		"address twice":      clean + "          - 10.0.0.200\n",
		"address with space": edit("10.0.0.150", `" 10.0.0.150 "`),
	} {
		t.Run(name, func(t *testing.T) {
			got := mustRead(t, text)
			if diff := cmp.Diff(want.Pools, got.Pools); diff != "" || len(got.Problems) > 0 || got.Version != want.Version {
				t.Errorf("version %v, problems %v, pools:\n%s", got.Version, got.Problems, diff)
			}
		})
	}
}

func TestSamplesAndExamples(t *testing.T) {
	examples, _ := filepath.Glob("../../deploy/examples/*.yaml")
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	samples, _ := filepath.Glob("../../../shared/upstream/metalk8s/sample-*.yaml")
	for _, path := range slices.Concat(examples, samples) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(string(text), "kind: ClusterConfig") {
			continue // another kind's example
		}
		if d := mustRead(t, string(text)); len(d.Problems) > 0 || len(d.Addresses()) == 0 && !d.Lends() {
			t.Errorf("%s: addresses %v, problems %v", path, d.Addresses(), d.Problems)
		}
	}
}

func manyAddresses(count int) string {
	var list []string
	for i := range count {
		list = append(list, fmt.Sprintf("10.1.%d.%d", i>>8, i&255))
	}
	return "[" + strings.Join(list, ",") + "]"
}

func TestUnusableFiles(t *testing.T) {
	var aliased, merged strings.Builder
	aliased.WriteString("p: &p {addresses: " + manyAddresses(4000) + "}")
	merged.WriteString("m0: &m0 {a: b}\n")
	for i := range 1000 {
		fmt.Fprintf(&aliased, ", p%d: *p", i)
	}
	for i := range 14 {
		fmt.Fprintf(&merged, "m%d: &m%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*m%d,", i), 9))
	}
	for name, c := range map[string]struct{ text, want string }{
		"empty":          {"", "empty"},
		"only comments":  {"# soon\n---\n", "empty"},
		"zeroed":         {"\x00\x00\x00\x00", "not valid YAML"},
		"bad indent":     {edit("  workloadPlane", "\tworkloadPlane"), "line 10 is indented with a tab"},
		"pasted fence":   {"```yaml\n" + clean + "```\n", "fence on line 1"},
		"no-break space": {edit("kind: ", "kind:\u00a0"), "line 2 has a no-break space"},
		"no spec":        {header, "half-written"},
		"ends at a key":  {header + "spec:\n  workloadPlane:\n", "spec.workloadPlane, which has no value"},
		"misspelt spec":  {edit("spec:", "spce:"), "spce: unknown field"},
		"other kind":     {edit("ClusterConfig", "ConfigMap"), `"ConfigMap"`},
		"other name":     {edit("name: main", "name: prod"), `metadata.name is "prod"`},
		"other version":  {edit("v1alpha1", "v2"), "apiVersion"},
		"two mains":      {clean + "---\n" + clean, "keep one"},
		"pool twice":     {edit("      db:", "      web:"), `"web" is already set on line 12`},
		"pools as list":  {header + "spec: {workloadPlane: {virtualIPPools: [a]}}", "virtualIPPools: must be a mapping"},
		"too large":      {clean + strings.Repeat("#", MaxFileSize), "limit of 1048576 bytes"},
		"too many":       {withPools("p: {addresses: " + manyAddresses(MaxAddresses+1) + "}"), "limit is 8192"},
		"alias bomb":     {withPools(aliased.String()), "expands to more"},
		"merge bomb":     {merged.String() + "<<: *m14\n" + clean, "expands to more"},
		"merges itself":  {header + "spec: &s {<<: *s}", "nested"},
		"deeply nested":  {strings.Repeat("[", 100_000), "not valid YAML"},
		"cut-short JSON": {`{"kind": "ClusterConfig", "spec": {`, "not valid YAML or JSON"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := Read([]byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
	if got := mustRead(t, withPools("p: {addresses: "+manyAddresses(MaxAddresses)+"}")).Addresses(); len(got) != MaxAddresses {
		t.Errorf("a file at the limit gave %d addresses", len(got))
	}
	if d := mustRead(t, header+"spec: {}\n"); len(d.Pools)+len(d.Problems) > 0 || d.Version.Digest == "" {
		t.Errorf("an empty spec gave %+v", d)
	}
}

func TestProblemsNameFieldAndValueAndSpareTheRest(t *testing.T) {
	for pool, want := range map[string]string{
		"addresses: [224.0.0.1]":       `bad.addresses[0]: "224.0.0.1" is a multicast`,
		"addresses: [127.0.0.1]":       `bad.addresses[0]: "127.0.0.1" is a loopback`,
		"addresses: [255.255.255.255]": `"255.255.255.255" is the broadcast`,
		"addresses: [0.0.0.0]":         `"0.0.0.0" is in the reserved`,
		"addresses: [10.0.0.010]":      `"10.0.0.010" is not an IPv4 address`,
		"addresses: [10.0.0.0/24]":     `"10.0.0.0/24" has a prefix length`,
		`addresses: ["fd00:::1"]`:      `"fd00:::1" is not an IPv6 address`,
		`addresses: ["fd00::1%eth0"]`:  "has a zone",
		`addresses: ["[fd00::1]"]`:     "is in brackets",
		`addresses: ["::ffff:a00:2"]`:  "is an IPv4-mapped address; write 10.0.0.2",
		`addresses: ["fe80::1"]`:       "is a link-local",
		`addresses: ["ff02::1"]`:       "is a multicast",
		`addresses: ["::1"]`:           "is a loopback",
		`addresses: ["::"]`:            "is in the reserved",
		`addresses: ["\e[31m"]`:        `"\x1b[31m" is not`,
		"addresses: [10.0.0.1]":        `bad.addresses[0]: "10.0.0.1" is also in pool "a"`,
		"addresses: []":                "bad.addresses: needs at least one",
		"addresses: 10.0.0.2":          `bad.addresses: "10.0.0.2" must be a list`,
		"adresses: [10.0.0.2]":         "bad.adresses: unknown field; the fields here are addresses,",

		"healthcheck: {httpGet: {port: 65536}}":     `httpGet.port: "65536" is out of range`,
		"healthcheck: {httpGet: {port: 0}}":         `httpGet.port: "0" is out of range`,
		"healthcheck: {httpGet: {port: http}}":      `httpGet.port: "http" must be a whole number`,
		"healthcheck: {httpGet: {scheme: tcp}}":     `httpGet.scheme: "tcp" must be HTTP or HTTPS`,
		"healthcheck: {httpGet: {host: localhost}}": `httpGet.host: "localhost" is not`,
		`healthcheck: {httpGet: {path: "/a\r\nb"}}`: `httpGet.path: "/a\r\nb" is not`,
		"tolerations: [{key: a, operator: In}]":     `tolerations[0].operator: "In" must be`,
		"tolerations: [{key: a, effect: Never}]":    `tolerations[0].effect: "Never" must be`,
		"tolerations: [{value: a}]":                 `tolerations[0].key: may be empty only`,
		"nodeSelector: {a b: c}":                    `nodeSelector: "a b=c" is not a label`,
	} {
		d := mustRead(t, withPools("a: {addresses: [10.0.0.1]}, bad: {"+pool+"}"))
		if got := fmt.Sprint(d.Problems); !strings.Contains(got, want) || fmt.Sprint(d.Addresses()) != "[10.0.0.1]" {
			t.Errorf("%s: serves %v with problems %s, want %s", pool, d.Addresses(), got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte(withPools(`a: &a {addresses: [10.0.0.200, x], tolerations: [{key: k, tolerationSeconds: 5}]}, controlPlane: {<<: *a}, "\e": *a`)))
	previous, _ := Read([]byte(clean))
	f.Fuzz(func(t *testing.T, data []byte) {
		printable := func(text string) {
			if strings.ContainsFunc(text, unicode.IsControl) {
				t.Fatalf("control character in %q", text)
			}
		}
		d, err := Read(data)
		if err == nil {
			d, err = d.Following(previous)
		}
		if err != nil {
			printable(err.Error())
			return
		}
		for _, problem := range d.Problems {
			printable(problem.String())
		}
		addresses := d.Addresses()
		if len(slices.Compact(slices.Clone(addresses))) != len(addresses) {
			t.Fatalf("an address is served twice: %v", addresses)
		}
		stored, err := Decode(d.Encode())
		if err != nil {
			t.Fatal(err)
		}
		if again, err := d.Following(stored); err != nil || again.Version != d.Version {
			t.Fatalf("reading it again after a restart gave %v, %v; want %v", again.Pools, err, d.Pools)
		}
		Plan(stored, Node{Taints: []Taint{{Key: "k", Effect: "NoExecute"}}}, noon)
	})
}
