package clusterconfig

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
)

func checkLimit(spec v1alpha1.ClusterConfigSpec) error {
	count, entries := 0, 0
	if spec.ControlPlane.Ingress.ManagedVirtualIP != nil {
		count++
	}
	for _, pool := range spec.WorkloadPlane.VirtualIPPools {
		count += len(pool.Addresses)
		entries += len(pool.ServiceAddresses)
	}
	if entries > maxLentEntries {
		return fmt.Errorf("has %d entries of serviceAddresses, but the limit is %d; use ranges", entries, maxLentEntries)
	}
	if count > MaxAddresses {
		return fmt.Errorf("lists %d addresses, but the limit is %d", count, MaxAddresses)
	}
	return nil
}

func checkPoolName(name string) error {
	switch {
	case name == ControlPlanePool:
		return errors.New("is reserved for the managed virtual IP; rename the pool")
	case IsServicePool(name):
		return fmt.Errorf("begins with %q, which is reserved for Services' addresses; rename the pool", servicePoolPrefix)
	case name == "" || len(name) > 253 || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errors.New("is not a pool name: use 1 to 253 printable characters")
	}
	return nil
}
