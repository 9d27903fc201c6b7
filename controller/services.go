package controller

import (
	"context"
	"slices"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/loadbalancer"
	"holdfast.dev/holdfast/vip"
)

func (c *Controller) loadBalancer() frame.Kind {
	options := loadbalancer.Options{
		Default: c.options.Workloads.DefaultLoadBalancer, NodeAddresses: c.nodeAddresses, Latest: c.latestVersion,
		Status: c.options.Status, OnChange: c.options.OnChange,
	}
	if slices.Contains(c.options.Workloads.Controllers, LoadBalancer) {
		options.Stored = c.options.Loans
	}
	c.balancer = loadbalancer.New(options)
	return c.balancer.Kind(LoadBalancer)
}

func (c *Controller) latestVersion(ctx context.Context) (vip.Version, error) {
	main, err := c.Fetch(ctx)
	if main.Document == nil {
		return vip.Version{}, err
	}
	return main.Document.Version, nil
}

// LendFrom names the config in force, which may keep ranges that a faulty edit has lost. It never blocks.
// No Service is assigned an address before the first call.
func (c *Controller) LendFrom(document clusterconfig.Document) { c.balancer.Configure(document) }

// Loans returns the addresses assigned to Services, or Options.Loans until those are known.
// There are none if that controller is switched off. The result must not be changed.
func (c *Controller) Loans() []clusterconfig.Loan { return c.balancer.Loans() }
