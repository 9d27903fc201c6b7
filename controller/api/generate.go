// Package api holds the Kubernetes types that Holdfast serves, in a sub-package per group and version.
package api

// A chart cannot read files outside its folder, so it gets a copy of the CRDs.
//go:generate controller-gen object crd paths=./... output:crd:dir=../../deploy/crds
//go:generate controller-gen crd paths=./... output:crd:dir=../../deploy/chart/definitions

// The types of the Multi-Cluster Services API are those of mcs-api, whose descriptions are left out.
//go:generate controller-gen crd:maxDescLen=0 paths=sigs.k8s.io/mcs-api/pkg/apis/... output:crd:dir=../../deploy/crds
//go:generate controller-gen crd:maxDescLen=0 paths=sigs.k8s.io/mcs-api/pkg/apis/... output:crd:dir=../../deploy/chart/definitions
//go:generate go run ./internal/finishcrds
