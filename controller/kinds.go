package controller

import (
	"slices"

	"holdfast.dev/holdfast/controller/internal/frame"
)

// The workload controllers, as --controllers names them.
const (
	LoadBalancer  = "loadbalancer"
	AccessBinding = "accessbinding"
	NooBaa        = "noobaa"
)

// Workloads configures the controllers of everything but the ClusterConfig.
type Workloads struct {
	// Controllers names those that run.
	Controllers []string
	// DefaultLoadBalancer says that Services without a class are ours too.
	DefaultLoadBalancer bool
	// AccessDomain is the zone of the AccessBindings' names.
	AccessDomain string
	// NooBaaNamespaces are those in which NooBaas are served.
	NooBaaNamespaces []string
}

// Names lists every workload controller.
func Names() []string { return []string{LoadBalancer, AccessBinding, NooBaa} }

// kinds returns the controllers that are switched on.
func (c *Controller) kinds() []frame.Kind {
	all := []frame.Kind{
		// One line for each kind.
	}
	return slices.DeleteFunc(all, func(kind frame.Kind) bool { return !slices.Contains(c.options.Workloads.Controllers, kind.Name) })
}
