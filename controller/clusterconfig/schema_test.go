package clusterconfig

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func poolPattern(t *testing.T, path string) *regexp.Regexp {
	t.Helper()
	text, err := os.ReadFile("../../deploy/crds/metalk8s.scality.com_clusterconfigs.yaml")
	var crd struct{ Spec struct{ Versions []any } }
	if err != nil || yaml.Unmarshal(text, &crd) != nil {
		t.Fatalf("cannot read the CRD: %v", err)
	}
	node := crd.Spec.Versions[0]
	for key := range strings.FieldsSeq("schema openAPIV3Schema properties spec properties workloadPlane properties virtualIPPools additionalProperties properties " + path) {
		node = node.(map[string]any)[key]
	}
	return regexp.MustCompile(node.(map[string]any)["pattern"].(string))
}

// nearIPv6 is often an address, and otherwise has too many groups or too few, a bad one, or "::" twice.
func nearIPv6(random *rand.Rand) string {
	groups := make([]string, 1+random.IntN(10))
	for i := range groups {
		choices := []string{"", "", "0", "0000", "1", "ff", "100", "0fff", "2001", "FD00", "fe7f", "fe80", "febf", "fec0", "ff02", "abcde", fmt.Sprintf("%x", random.IntN(1<<16))}
		groups[i] = choices[random.IntN(len(choices))]
	}
	return strings.Join(groups, ":")
}

func TestTheSchemaAndTheReaderAgreeOnIPv6(t *testing.T) {
	address, lent, host := poolPattern(t, "addresses items"), poolPattern(t, "serviceAddresses items"), poolPattern(t, "healthcheck properties tcpSocket properties host")
	random, sound := rand.New(rand.NewPCG(1, 2)), 0
	for range 5000 {
		text := nearIPv6(random)
		_, err := parseAddress(text)
		if _, hostErr := parseCheckHost(text); text != "" && host.MatchString(text) != (hostErr == nil) {
			t.Fatalf("as a host, the reader says %v of %q, and the schema differs", hostErr, text)
		}
		for pattern, entry := range map[*regexp.Regexp]string{address: text, lent: text + []string{"", "/128", "-" + text, " - " + text}[random.IntN(4)]} {
			if pattern.MatchString(entry) != (err == nil) {
				t.Fatalf("the reader says %v of %q, and the schema differs on %q", err, text, entry)
			}
		}
		if err == nil {
			sound++
		}
	}
	if sound < 250 {
		t.Errorf("only %d of the texts were addresses", sound)
	}
}
