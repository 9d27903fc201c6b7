// Package api holds the Kubernetes types that Holdfast serves, in a sub-package per group and version.
package api

//go:generate controller-gen object crd paths=./... output:crd:dir=../../deploy/crds
