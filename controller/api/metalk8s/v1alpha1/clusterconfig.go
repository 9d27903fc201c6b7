package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterConfig lists the cluster's virtual IPs. Only the one named "main" counts.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=cc
// +kubebuilder:printcolumn:name="Control-Plane-Url",type=string,JSONPath=`.status.controlPlane.ingress.endpoint`,description="The URL to reach the Control Plane Ingress"
type ClusterConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ClusterConfigSpec   `json:"spec,omitempty"`
	Status ClusterConfigStatus `json:"status,omitempty"`
}

// ClusterConfigList is a list of ClusterConfigs.
//
// +kubebuilder:object:root=true
type ClusterConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterConfig `json:"items"`
}

// ClusterConfigSpec is the addresses to serve.
type ClusterConfigSpec struct {
	// How clients reach the control plane.
	// +optional
	ControlPlane ControlPlaneSpec `json:"controlPlane,omitzero"`
	// How clients reach workloads.
	// +optional
	WorkloadPlane WorkloadPlaneSpec `json:"workloadPlane,omitzero"`
}

// ControlPlaneSpec says how clients reach the control plane.
type ControlPlaneSpec struct {
	// The address of the control plane's ingress: managedVirtualIP if set, else externalIP, else the bootstrap node's.
	// +optional
	Ingress IngressSpec `json:"ingress,omitzero"`
}

// IngressSpec chooses the address of the control plane's ingress.
type IngressSpec struct {
	// An address that Holdfast keeps on a control-plane node that answers HTTPS on port 8443.
	ManagedVirtualIP *AddressSource `json:"managedVirtualIP,omitempty"`
	// An address that something else serves. Holdfast only reports it.
	ExternalIP *AddressSource `json:"externalIP,omitempty"`
}

// AddressSource names one address.
type AddressSource struct {
	// An IPv4 or IPv6 address, without a prefix length.
	Address IP `json:"address"`
}

// WorkloadPlaneSpec says how clients reach workloads.
type WorkloadPlaneSpec struct {
	// Pools of virtual IPs, by name.
	VirtualIPPools map[string]VirtualIPPoolSpec `json:"virtualIPPools,omitempty"`
}

// VirtualIPPoolSpec is a set of addresses, spread evenly over the nodes that suit it.
//
// +kubebuilder:validation:XValidation:rule="has(self.addresses) || has(self.serviceAddresses) && size(self.serviceAddresses) > 0",message="needs addresses or serviceAddresses"
type VirtualIPPoolSpec struct {
	// IPv4 and IPv6 addresses, without a prefix length. An address belongs to one pool.
	// A pool needs these, or serviceAddresses, or both.
	// +kubebuilder:validation:MinItems=1
	Addresses []IP `json:"addresses,omitempty"`
	// Addresses to lend to Services of type LoadBalancer: single ones, ranges FIRST-LAST, and CIDRs.
	// Each is held only while it is assigned.
	ServiceAddresses []IPRange `json:"serviceAddresses,omitempty"`
	// Labels that a node must have to hold these addresses.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Taints that do not keep these addresses off a node.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// The interface that carries the addresses: a name, or a pattern with *, ? or [0-9]. A node without it is not eligible.
	// By default each node finds one by itself.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^([\w.@+*?-]|\[\^?(\w(-\w)?)+\])*$`
	Interface string `json:"interface,omitempty"`
	// Nodes in order of choice. The first that is eligible and healthy holds every address; if none is, any other node may.
	// +kubebuilder:validation:MaxItems=64
	PreferredNodes []NodeName `json:"preferredNodes,omitempty"`
	// If false, a working address never moves back, neither to even out the pool nor to a preferred node. True by default.
	Rebalance *bool `json:"rebalance,omitempty"`
	// Keep all of the pool's addresses on one node.
	KeepTogether bool `json:"keepTogether,omitempty"`
	// A check that each node runs; nodes that pass are preferred.
	// When absent, https://127.0.0.1:443/healthz is checked, but not for serviceAddresses. When empty, nothing is.
	Healthcheck *HealthcheckSpec `json:"healthcheck,omitempty"`
}

// ClusterConfigStatus is what the cluster is serving.
type ClusterConfigStatus struct {
	// Ready is True when the spec has no fault and every address is held.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Where the control plane is reached.
	// +optional
	ControlPlane ControlPlaneStatus `json:"controlPlane,omitzero"`
	// Who holds each address. The managed virtual IP is in the pool "controlPlane".
	// +listType=map
	// +listMapKey=name
	Pools []PoolStatus `json:"pools,omitempty"`
}

// ControlPlaneStatus says where the control plane is reached.
type ControlPlaneStatus struct {
	// The control plane's ingress.
	// +optional
	Ingress IngressStatus `json:"ingress,omitzero"`
}

// IngressStatus says where the control plane's ingress is reached.
type IngressStatus struct {
	// The address in use.
	IP string `json:"ip,omitempty"`
	// The URL in use.
	Endpoint string `json:"endpoint,omitempty"`
}

// PoolStatus says who holds a pool's addresses.
type PoolStatus struct {
	// The pool's name.
	Name string `json:"name"`
	// The pool's addresses, in numerical order.
	Addresses []AddressStatus `json:"addresses,omitempty"`
}

// AddressStatus says who holds an address.
type AddressStatus struct {
	// The virtual IP.
	Address string `json:"address"`
	// One of held, pending, in-use, no-node and refused. Later releases may add more.
	State string `json:"state"`
	// The node that has the address, if it is held.
	Holder string `json:"holder,omitempty"`
}
