package kubeslice

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "holdfast.dev/holdfast/controller/api/kubeslice/v1beta1"
)

func TestTheGatewayAsksItsPoolForBothFamilies(t *testing.T) {
	annotations := map[string]string{"holdfast.dev/pool": "edge", "holdfast.dev/share-key": "k"}
	service := gatewayService(&api.ServiceExport{ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: annotations}}, nil)
	if policy := ptr.Deref(service.Spec.IPFamilyPolicy, ""); policy != corev1.IPFamilyPolicyPreferDualStack {
		t.Errorf("the policy is %q", policy)
	}
	if got := fmt.Sprint(service.Annotations); got != "map[holdfast.dev/pool:edge]" {
		t.Errorf("the annotations are %s", got)
	}
}
