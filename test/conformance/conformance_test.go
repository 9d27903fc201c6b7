// Package conformance is the Multi-Cluster Services API's own suite. It is a module apart, so that it keeps the
// libraries that it was released with. `make conformance` runs it against two clusters; see test/e2e.
package conformance

import (
	"testing"

	"sigs.k8s.io/mcs-api/conformance"
)

func TestConformance(t *testing.T) { conformance.TestConformance(t) }
