// Package v1alpha1 is the source of the Multi-Cluster Services CRDs, and nothing imports it.
// The types of mcs-api lack the markers for the status subresource and the columns.
//
// +groupName=multicluster.x-k8s.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1alpha1"
)

// ServiceExport offers the Service of the same name to the cluster set.
//
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName={svcex,svcexport}
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ServiceExport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   mcs.ServiceExportSpec   `json:"spec,omitempty"`
	Status mcs.ServiceExportStatus `json:"status,omitempty"`
}

// ServiceImport is the service that the exports of one name form.
//
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName={svcim,svcimport}
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name="IP",type=string,JSONPath=`.spec.ips`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ServiceImport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   mcs.ServiceImportSpec   `json:"spec,omitempty"`
	Status mcs.ServiceImportStatus `json:"status,omitempty"`
}
