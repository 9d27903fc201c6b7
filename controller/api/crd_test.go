package api

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

type object = map[string]any

// spec reads a CRD's spec without its prose.
func spec(t *testing.T, text []byte) object {
	t.Helper()
	var crd struct{ Spec object }
	if err := yaml.Unmarshal(text, &crd); err != nil {
		t.Fatal(err)
	}
	var strip func(any)
	strip = func(value any) {
		if node, ok := value.(object); ok {
			if _, prose := node["description"].(string); prose {
				delete(node, "description")
			}
			for _, child := range node {
				strip(child)
			}
		}
	}
	strip(at(crd.Spec["versions"].([]any)[0], "schema"))
	return crd.Spec
}

func at(value any, path ...string) object {
	for _, key := range path {
		value = value.(object)[key]
	}
	return value.(object)
}

func TestClusterConfigIsTheOriginalPlusOurFields(t *testing.T) {
	original, err := os.ReadFile("../../../shared/upstream/metalk8s/crd-clusterconfigs.yaml")
	if err != nil {
		t.Skipf("MetalK8s's CRD is not beside the repository: %v", err)
	}
	generated, err := os.ReadFile("../../deploy/crds/metalk8s.scality.com_clusterconfigs.yaml")
	if err != nil {
		t.Fatal(err)
	}
	ours := spec(t, generated)
	root := at(ours["versions"].([]any)[0], "schema", "openAPIV3Schema", "properties")
	pool := at(root, "spec", "properties", "workloadPlane", "properties", "virtualIPPools", "additionalProperties")
	check := at(pool, "properties", "healthcheck")
	get := at(check, "properties", "httpGet")
	for _, added := range []struct {
		to     object
		fields string
	}{
		{at(root, "status"), "pools"},
		{pool, "serviceAddresses interface preferredNodes rebalance keepTogether"},
		{check, "tcpSocket interval timeout rise fall required"},
		{get, "httpHeaders caBundle"},
	} {
		for field := range strings.FieldsSeq(added.fields) {
			if at(added.to, "properties")[field] == nil {
				t.Errorf("%s is missing", field)
			}
			delete(at(added.to, "properties"), field)
		}
		delete(added.to, "x-kubernetes-validations") // the tests with an API server show that these refuse nothing of the original's
	}
	if pool["required"] != nil {
		t.Errorf("a pool cannot have serviceAddresses alone: it requires %v", pool["required"])
	}
	pool["required"] = []any{"addresses"}
	ingress := at(root, "spec", "properties", "controlPlane", "properties", "ingress", "properties")
	for _, address := range []object{
		at(pool, "properties", "addresses", "items"), at(get, "properties", "host"),
		at(ingress, "externalIP", "properties", "address"), at(ingress, "managedVirtualIP", "properties", "address"),
		at(root, "status", "properties", "controlPlane", "properties", "ingress", "properties", "ip"),
	} {
		delete(address, "pattern") // which takes IPv6 too
		address["format"] = "ipv4"
	}
	if diff := cmp.Diff(spec(t, original), ours); diff != "" {
		t.Errorf("-original +ours:\n%s", diff)
	}
}
