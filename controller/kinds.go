package controller

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"holdfast.dev/holdfast/controller/internal/accessbinding"
	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/zone"
)

// The workload controllers, as --controllers names them.
const (
	LoadBalancer  = "loadbalancer"
	AccessBinding = "accessbinding"
	NooBaa        = "noobaa"
	MCS           = string(offer.MCS)
	KubeSlice     = string(offer.KubeSlice)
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
	// ClusterID names this cluster in its set. Without one, nothing is exported or imported.
	ClusterID string
	// PeerGrace is how long the endpoints of a lost peer stay.
	PeerGrace time.Duration
	// DNS says that this node answers for the names, and so must follow them.
	DNS bool

	// Admit, if set, blocks until the controllers may start. It is asked again with each term of the Lease.
	Admit func(context.Context)
	// Paused, if set, says that Admit would block for long. Any other node is then a better holder of the Lease.
	Paused func() bool
}

// Names lists every workload controller.
func Names() []string { return []string{LoadBalancer, AccessBinding, NooBaa, MCS, KubeSlice} }

// kinds returns the controllers that are switched on, but for those of exports.
func (c *Controller) kinds() []frame.Kind {
	all := []frame.Kind{
		c.loadBalancer(),
		c.accessBindings(),
		c.noobaas(),
	}
	return slices.DeleteFunc(all, func(kind frame.Kind) bool { return !slices.Contains(c.options.Workloads.Controllers, kind.Name) })
}

func (c *Controller) accessBindings() frame.Kind {
	w := c.options.Workloads
	if !w.DNS || !slices.Contains(w.Controllers, AccessBinding) {
		return accessbinding.Kind(AccessBinding, w.AccessDomain, nil)
	}
	return accessbinding.Kind(AccessBinding, w.AccessDomain, c.addZone(w.AccessDomain))
}

// addZone declares a zone, before Run, and returns the function that gives it its names.
func (c *Controller) addZone(domain string) (publish func(zone.Zone)) {
	current := new(atomic.Pointer[zone.Zone])
	current.Store(&zone.Zone{Domain: domain})
	c.zones = append(c.zones, current)
	return func(z zone.Zone) {
		current.Store(&z)
		c.options.OnChange()
	}
}

// Zones returns the names that the controllers hand out.
func (c *Controller) Zones() (zones []zone.Zone) {
	for _, current := range c.zones {
		zones = append(zones, *current.Load())
	}
	return zones
}

// Problem is why a workload controller is not doing all of its work.
type Problem = frame.Problem

// Problems returns the current ones, sorted by controller.
func (c *Controller) Problems() []Problem { return c.frame.Problems() }

// runWorkloads runs one part of every kind, once that is allowed.
func (c *Controller) runWorkloads(ctx context.Context, part func(context.Context, []frame.Kind)) {
	if admit := c.options.Workloads.Admit; admit != nil && len(c.workloads) > 0 {
		admit(ctx)
	}
	part(ctx, c.workloads)
}
