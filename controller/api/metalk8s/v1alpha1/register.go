// Package v1alpha1 holds ClusterConfig, compatible with MetalK8s's resource of that name.
//
// +kubebuilder:object:generate=true
// +groupName=metalk8s.scality.com
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is where the API server serves these types.
var GroupVersion = schema.GroupVersion{Group: "metalk8s.scality.com", Version: "v1alpha1"}

// AddToScheme registers these types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &ClusterConfig{}, &ClusterConfigList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
