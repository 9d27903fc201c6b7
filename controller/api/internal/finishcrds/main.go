// Command finishcrds completes the Multi-Cluster Services CRDs. It runs in controller/api.
// The types of mcs-api have no markers for the status subresource or the columns.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"
)

type object = map[string]any

func column(name, kind, path string) object {
	return object{"name": name, "type": kind, "jsonPath": path}
}

func main() {
	age := column("Age", "date", ".metadata.creationTimestamp")
	for _, folder := range []string{"../../deploy/crds", "../../deploy/chart/definitions"} {
		for plural, columns := range map[string][]object{
			"serviceexports": {age},
			"serviceimports": {column("Type", "string", ".spec.type"), column("IP", "string", ".spec.ips"), age},
		} {
			if err := finish(filepath.Join(folder, "multicluster.x-k8s.io_"+plural+".yaml"), columns); err != nil {
				log.Fatal(err)
			}
		}
	}
}

func finish(path string, columns []object) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var crd object
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, version := range crd["spec"].(object)["versions"].([]any) {
		version.(object)["subresources"] = object{"status": object{}}
		version.(object)["additionalPrinterColumns"] = columns
	}
	if text, err = yaml.Marshal(crd); err != nil {
		return err
	}
	return os.WriteFile(path, append([]byte("---\n"), text...), 0o600) // the file keeps its mode
}
