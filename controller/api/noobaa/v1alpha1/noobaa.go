package v1alpha1

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// NooBaa is an S3 object store. It must be named "noobaa", so a namespace has at most one.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=noobaas,singular=noobaa,shortName=nb
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`,description="Phase"
// +kubebuilder:printcolumn:name="Mgmt-Endpoints",type=string,JSONPath=`.status.services.serviceMgmt.nodePorts`,description="Mgmt Endpoints"
// +kubebuilder:printcolumn:name="S3-Endpoints",type=string,JSONPath=`.status.services.serviceS3.nodePorts`,description="S3 Endpoints"
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.status.actualImage`,description="Actual Image"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NooBaa struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NooBaaSpec `json:"spec,omitempty"`
	// +optional
	Status NooBaaStatus `json:"status,omitzero"`
}

// NooBaaList is a list of NooBaas.
//
// +kubebuilder:object:root=true
type NooBaaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NooBaa `json:"items"`
}

// The original schema lets the spec's objects hold anything. They stay raw here, because one value that
// does not fit a Go type would fail the decoding of a whole list, and so stop every other NooBaa.

// NooBaaSpec overrides the defaults of the system's pod and volumes.
type NooBaaSpec struct {
	// The core's image, by default noobaa/noobaa-core:5.
	Image string `json:"image,omitempty"`
	// The database's image, by default centos/mongodb-36-centos7. It needs bash, and mongod on its PATH.
	MongoImage string `json:"mongoImage,omitempty"`
	// The class of both volumes, by default the cluster's. Volumes that exist keep theirs.
	StorageClassName *string `json:"storageClassName,omitempty"`
	// The core container's requests and limits, as in a pod. They replace the defaults whole.
	CoreResources *runtime.RawExtension `json:"coreResources,omitempty"`
	// The database container's requests and limits, as in a pod. They replace the defaults whole.
	MongoResources *runtime.RawExtension `json:"mongoResources,omitempty"`
	// The Secret with which to pull both images, as {name: ...}.
	ImagePullSecret *runtime.RawExtension `json:"imagePullSecret,omitempty"`
	// The pod's tolerations.
	// +kubebuilder:validation:items:XPreserveUnknownFields
	Tolerations []runtime.RawExtension `json:"tolerations,omitempty"`
}

// Phase is how far a system has come.
type Phase string

// The phases in order, and the one for a system that needs its user.
const (
	PhaseVerifying   Phase = "Verifying"
	PhaseCreating    Phase = "Creating"
	PhaseConnecting  Phase = "Connecting"
	PhaseConfiguring Phase = "Configuring"
	PhaseReady       Phase = "Ready"
	PhaseRejected    Phase = "Rejected"
)

// NooBaaStatus is what was last seen of the system.
type NooBaaStatus struct {
	// The generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration"`
	// Verifying, Creating, Connecting, Configuring, Ready or Rejected.
	Phase Phase `json:"phase"`
	// Available, Progressing, Degraded and Upgradeable.
	Conditions []Condition `json:"conditions,omitempty"`
	// The objects that make up the system.
	// +kubebuilder:validation:items:XPreserveUnknownFields
	RelatedObjects []corev1.ObjectReference `json:"relatedObjects,omitempty"`
	// The core image that the StatefulSet runs.
	ActualImage string `json:"actualImage"`
	// Where the credentials are.
	Accounts Accounts `json:"accounts"`
	// Where the system answers.
	Services Services `json:"services"`
	// What to do next, with commands.
	Readme string `json:"readme"`
}

// UnmarshalJSON reads a status that does not fit as none, so that it is rewritten and stops no other object.
func (s *NooBaaStatus) UnmarshalJSON(text []byte) error {
	type plain NooBaaStatus
	if json.Unmarshal(text, (*plain)(s)) != nil {
		*s = NooBaaStatus{}
	}
	return nil
}

// Condition is one aspect of a system's state.
type Condition struct {
	Type    string                 `json:"type"`
	Status  metav1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason,omitempty"`
	Message string                 `json:"message,omitempty"`
	// When the status, reason or message last changed.
	LastHeartbeatTime metav1.Time `json:"lastHeartbeatTime"`
	// When the status last changed.
	LastTransitionTime metav1.Time `json:"lastTransitionTime"`
}

// Accounts are those made with the system.
type Accounts struct {
	Admin Account `json:"admin"`
}

// Account says where an account's credentials are.
type Account struct {
	// The Secret with the email, password and S3 keys. Empty until it exists.
	// +kubebuilder:pruning:PreserveUnknownFields
	SecretRef corev1.SecretReference `json:"secretRef"`
}

// Services are the addresses of the management console and of S3.
type Services struct {
	ServiceMgmt Addresses `json:"serviceMgmt"`
	ServiceS3   Addresses `json:"serviceS3"`
}

// Addresses are the ways to a Service's HTTPS port, each as https://host:port.
type Addresses struct {
	// By the node of each running pod.
	NodePorts []string `json:"nodePorts,omitempty"`
	// By each running pod.
	PodPorts []string `json:"podPorts,omitempty"`
	// By the cluster IP.
	InternalIP []string `json:"internalIP,omitempty"`
	// By the name in the cluster's DNS.
	InternalDNS []string `json:"internalDNS,omitempty"`
	// By the load balancer's addresses, then the Service's externalIPs.
	ExternalIP []string `json:"externalIP,omitempty"`
	// By the load balancer's host names.
	ExternalDNS []string `json:"externalDNS,omitempty"`
}
