package kubeslice

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"

	api "holdfast.dev/holdfast/controller/api/kubeslice/v1beta1"
	"holdfast.dev/holdfast/controller/internal/export/offer"
)

// soundSpecAnnotation lets any holder of the Lease keep a service up through a faulty edit.
const soundSpecAnnotation = "holdfast.dev/sound-spec"

// soundSpec is an export's last spec without a fault. The UID keeps a copy of the export from inheriting it.
type soundSpec struct {
	UID  types.UID             `json:"uid"`
	Spec api.ServiceExportSpec `json:"spec"`
}

// inForce returns the export as it is to be served, and the fault of its own spec if it was set aside for an earlier one.
func inForce(object *api.ServiceExport) (served *api.ServiceExport, setAside *fault) {
	_, _, setAside = readSpec(object)
	var last soundSpec
	if setAside == nil || json.Unmarshal([]byte(object.Annotations[soundSpecAnnotation]), &last) != nil || last.UID != object.UID {
		return object, nil
	}
	earlier := *object
	earlier.Spec = last.Spec
	if _, _, fault := readSpec(&earlier); fault != nil {
		return object, nil
	}
	return &earlier, setAside
}

// missingMetadata returns the patch of an export's metadata that records how it is served. It may be empty.
func missingMetadata(served *api.ServiceExport) map[string]any {
	missing := map[string]any{}
	if slice := served.Spec.Slice; served.Labels[sliceLabel] != slice && offer.IsLabelValue(slice) {
		missing["labels"] = map[string]string{sliceLabel: slice}
	}
	if _, _, fault := readSpec(served); fault == nil {
		record, _ := json.Marshal(soundSpec{served.UID, served.Spec}) // API types always encode
		if served.Annotations[soundSpecAnnotation] != string(record) {
			missing["annotations"] = map[string]string{soundSpecAnnotation: string(record)}
		}
	}
	return missing
}
