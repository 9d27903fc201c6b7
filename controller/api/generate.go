// Package api holds the Kubernetes types that Holdfast serves, in a sub-package per group and version.
package api

// A chart cannot read files outside its folder, so it gets a copy of the CRDs.
//go:generate controller-gen object crd paths=./devops/... paths=./kubeslice/... paths=./metalk8s/... paths=./noobaa/... output:crd:dir=../../deploy/crds
//go:generate controller-gen crd paths=./devops/... paths=./kubeslice/... paths=./metalk8s/... paths=./noobaa/... output:crd:dir=../../deploy/chart/definitions

// These have no descriptions, which would be those of mcs-api.
//go:generate controller-gen crd:maxDescLen=0 paths=./multicluster/... output:crd:dir=../../deploy/crds
//go:generate controller-gen crd:maxDescLen=0 paths=./multicluster/... output:crd:dir=../../deploy/chart/definitions
