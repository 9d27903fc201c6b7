package api

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

// asOriginal strips a schema of its prose, and turns each object that keeps unknown fields into a bare one,
// which is how v1beta1 said that. An object that would be pruned is marked, so that it differs.
func asOriginal(schema object, converted bool) object {
	delete(schema, "description")
	if schema["x-kubernetes-preserve-unknown-fields"] == true {
		return object{"type": schema["type"]}
	}
	if required, ok := schema["required"].([]any); ok {
		set := object{}
		for _, name := range required {
			set[name.(string)] = true
		}
		schema["required"] = set
	}
	if items, ok := schema["items"].(object); ok {
		schema["items"] = asOriginal(items, converted)
	}
	properties, _ := schema["properties"].(object)
	for name, property := range properties {
		properties[name] = asOriginal(property.(object), converted && name != "metadata")
	}
	if converted && schema["type"] == "object" && properties == nil {
		schema["pruned"] = true
	}
	return schema
}

func TestNooBaaIsTheOriginalWithNothingPruned(t *testing.T) {
	text, err := os.ReadFile("../../../shared/upstream/noobaa/crd-noobaas.yaml")
	if err != nil {
		t.Skipf("NooBaa's CRD is not beside the repository: %v", err)
	}
	generated, err := os.ReadFile("../../deploy/crds/noobaa.io_noobaas.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var original struct{ Spec object }
	if err := yaml.Unmarshal(text, &original); err != nil {
		t.Fatal(err)
	}

	// In v1, each version has its own columns, subresources and schema.
	want := original.Spec
	version := want["versions"].([]any)[0].(object)
	for _, column := range want["additionalPrinterColumns"].([]any) {
		column.(object)["jsonPath"] = column.(object)["JSONPath"]
		delete(column.(object), "JSONPath")
	}
	asOriginal(at(want, "validation", "openAPIV3Schema"), false)["type"] = "object"
	for from, to := range map[string]string{"additionalPrinterColumns": "additionalPrinterColumns", "subresources": "subresources", "validation": "schema"} {
		version[to] = want[from]
		delete(want, from)
	}
	delete(want, "version")

	ours := spec(t, generated)
	asOriginal(at(ours["versions"].([]any)[0], "schema", "openAPIV3Schema"), true)
	if diff := cmp.Diff(want, ours); diff != "" {
		t.Errorf("-original +ours:\n%s", diff)
	}
}
