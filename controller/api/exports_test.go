package api

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"
)

func TestExportCRDsAreTheOriginals(t *testing.T) {
	// None of these changes what is accepted, but for the fields of later KubeSlice versions.
	ignored := map[string]bool{
		"description": true, "listKind": true, "x-kubernetes-map-type": true, "aliases": true, "servicePort": true, "serviceProtocol": true,
	}
	ignore := cmpopts.IgnoreMapEntries(func(key string, value any) bool {
		return ignored[key] || key == "x-kubernetes-list-type" && value == "atomic"
	})
	for original, generated := range map[string]string{
		"kubeslice/crd-serviceexports.yaml":  "networking.kubeslice.io_serviceexports.yaml",
		"mcs/crd-serviceexports-v0.5.2.yaml": "multicluster.x-k8s.io_serviceexports.yaml",
		"mcs/crd-serviceimports-v0.5.2.yaml": "multicluster.x-k8s.io_serviceimports.yaml",
	} {
		var crds [2]struct{ Spec object }
		for i, path := range []string{"../../../shared/upstream/" + original, "../../deploy/crds/" + generated} {
			text, err := os.ReadFile(path)
			if err != nil && i == 0 {
				t.Skipf("the original CRDs are not beside the repository: %v", err)
			}
			if err != nil {
				t.Fatal(err)
			}
			if err := yaml.Unmarshal(text, &crds[i]); err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(crds[0].Spec, crds[1].Spec, ignore); diff != "" {
			t.Errorf("%s (-original +ours):\n%s", generated, diff)
		}
	}
}
