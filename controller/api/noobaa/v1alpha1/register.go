// Package v1alpha1 holds NooBaa, compatible with the NooBaa operator's resource of September 2019.
//
// +kubebuilder:object:generate=true
// +groupName=noobaa.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is where the API server serves these types.
var GroupVersion = schema.GroupVersion{Group: "noobaa.io", Version: "v1alpha1"}

// AddToScheme registers these types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &NooBaa{}, &NooBaaList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
