// Package v1beta1 holds ServiceExport, whose schema is that of KubeSlice's resource of that name.
//
// +kubebuilder:object:generate=true
// +groupName=networking.kubeslice.io
package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is where the API server serves these types.
var GroupVersion = schema.GroupVersion{Group: "networking.kubeslice.io", Version: "v1beta1"}

// ServiceExport gives some pods a name in every cluster of the set.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=svcex
// +kubebuilder:printcolumn:name="Slice",type=string,JSONPath=`.spec.slice`
// +kubebuilder:printcolumn:name="Ingress",type=boolean,JSONPath=`.spec.ingressEnabled`
// +kubebuilder:printcolumn:name="Port(s)",type=string,JSONPath=`.status.exposedPorts`
// +kubebuilder:printcolumn:name="Endpoints",type=integer,JSONPath=`.status.availableEndpoints`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.exportStatus`
type ServiceExport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ServiceExportSpec   `json:"spec,omitempty"`
	Status ServiceExportStatus `json:"status,omitempty,omitzero"`
}

// ServiceExportSpec chooses the pods and their ports.
type ServiceExportSpec struct {
	// Exports with the same slice, namespace and name form one service.
	Slice string `json:"slice"`
	// Chooses pods in the export's namespace.
	Selector *metav1.LabelSelector `json:"selector"`
	// What the pods listen on.
	Ports []ServicePort `json:"ports"`
	// Publishes a virtual IP in place of the pods' addresses.
	IngressEnabled bool `json:"ingressEnabled,omitempty"`
	// Accepted for later versions of KubeSlice. These names are not served.
	Aliases []string `json:"aliases,omitempty"`
}

// ServicePort is a port of the pods.
type ServicePort struct {
	// The name in SRV records.
	Name string `json:"name,omitempty"`
	// From 1 to 65535.
	ContainerPort int32 `json:"containerPort"`
	// TCP, UDP or SCTP.
	// +kubebuilder:default=TCP
	Protocol corev1.Protocol `json:"protocol,omitempty"`
	// Accepted for later versions of KubeSlice, and not used.
	ServicePort int32 `json:"servicePort,omitempty"`
	// Accepted for later versions of KubeSlice, and not used.
	ServiceProtocol string `json:"serviceProtocol,omitempty"`
}

// ExportStatus sums up an export.
type ExportStatus string

// Pending ends by itself, and Error once an object has been corrected.
const (
	Pending ExportStatus = "PENDING"
	Ready   ExportStatus = "READY"
	Error   ExportStatus = "ERROR"
)

// ServiceExportStatus says what is published.
type ServiceExportStatus struct {
	// PENDING, READY or ERROR. An Event says why.
	ExportStatus ExportStatus `json:"exportStatus,omitempty"`
	// The service's name in every cluster.
	DNSName string `json:"dnsName,omitempty"`
	// The ports, as in 80/TCP,53/UDP.
	ExposedPorts string `json:"exposedPorts,omitempty"`
	// The selected pods that are ready.
	Pods []Pod `json:"pods,omitempty"`
	// How many those are.
	AvailableEndpoints int `json:"availableEndpoints,omitempty"`
	// Whether a virtual IP stands for the pods.
	IngressGwEnabled bool `json:"ingressGwEnabled,omitempty"`
	// The Holdfast pod that holds the virtual IP.
	IngressGwPod GatewayPod `json:"ingressGwPod,omitempty,omitzero"`
	// When the export last changed, in Unix seconds.
	LastSync int64 `json:"lastSync,omitempty"`
}

// Pod is a ready pod.
type Pod struct {
	// The pod's name.
	Name string `json:"name"`
	// Its first address.
	PodIP string `json:"podIp"`
	// Its name in every cluster.
	DNSName string `json:"dnsName"`
	// Its label kubeslice.io/nsmIP.
	NsmIP string `json:"nsmIp,omitempty"`
}

// GatewayPod is the pod that takes an export's traffic in.
type GatewayPod struct {
	// The pod's name.
	Name string `json:"name"`
	// Its label kubeslice.io/nsmIP.
	NsmIP string `json:"nsmIp,omitempty"`
}

// ServiceExportList is a list of ServiceExports.
//
// +kubebuilder:object:root=true
type ServiceExportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ServiceExport `json:"items"`
}
