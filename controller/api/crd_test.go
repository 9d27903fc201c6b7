package api

import (
	"os"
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
	status := at(ours["versions"].([]any)[0], "schema", "openAPIV3Schema", "properties", "status", "properties")
	if status["pools"] == nil {
		t.Error("status.pools is missing")
	}
	delete(status, "pools")
	pool := at(ours["versions"].([]any)[0], "schema", "openAPIV3Schema", "properties", "spec", "properties",
		"workloadPlane", "properties", "virtualIPPools", "additionalProperties")
	if at(pool, "properties")["serviceAddresses"] == nil || pool["required"] != nil {
		t.Errorf("a pool cannot have serviceAddresses alone: it requires %v", pool["required"])
	}
	delete(at(pool, "properties"), "serviceAddresses")
	pool["required"] = []any{"addresses"}
	if diff := cmp.Diff(spec(t, original), ours); diff != "" {
		t.Errorf("-original +ours:\n%s", diff)
	}
}
