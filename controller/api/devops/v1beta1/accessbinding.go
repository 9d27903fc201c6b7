// Package v1beta1 holds AccessBinding, whose schema is that of the devops.go17 resource of that name.
//
// +kubebuilder:object:generate=true
// +groupName=devops.go17
package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is where the API server serves these types.
var GroupVersion = schema.GroupVersion{Group: "devops.go17", Version: "v1beta1"}

// AccessBinding makes a Deployment reachable from outside the cluster, by name.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type AccessBinding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   AccessBindingSpec   `json:"spec,omitempty"`
	Status AccessBindingStatus `json:"status,omitempty,omitzero"`
}

// AccessBindingSpec names the Deployment.
type AccessBindingSpec struct {
	// The Deployment's namespace; the binding's by default. A Deployment elsewhere must list the binding's
	// namespace in its annotation holdfast.dev/allow-bindings-from.
	Namespace string `json:"namespace,omitempty"`
	// The Deployment's name; the binding's by default.
	Deployment string `json:"deployment,omitempty"`
	// The container port that the status shows; the first by default. All are served.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
}

// Stage sums up a binding.
type Stage string

// The stages. Pending ends by itself, and Failed once an object has been corrected.
const (
	StagePending Stage = "Pending"
	StageReady   Stage = "Ready"
	StageFailed  Stage = "Failed"
)

// AccessBindingStatus says how to reach the Deployment.
type AccessBindingStatus struct {
	// Pending, Ready or Failed.
	Stage Stage `json:"stage"`
	// A ready pod, as IP:port.
	ServiceURL string `json:"service_url,omitempty"`
	// The name that resolves to the virtual IP, as name:port.
	AccessURL string `json:"access_url,omitempty"`
	// The reason for the stage.
	Message string `json:"message,omitempty"`
	// The generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// AccessBindingList is a list of AccessBindings.
//
// +kubebuilder:object:root=true
type AccessBindingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AccessBinding `json:"items"`
}
