package controller

import (
	"slices"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/noobaa"
)

func (c *Controller) noobaas() frame.Kind {
	w := c.options.Workloads
	byClassOnly := slices.Contains(w.Controllers, LoadBalancer) && !w.DefaultLoadBalancer
	options := noobaa.Options{Namespaces: w.NooBaaNamespaces, NeedsClass: func() bool {
		main := c.cachedMain()
		return byClassOnly && main != nil && clusterconfig.FromObject(main).Lends()
	}}
	return frame.Kind{Name: NooBaa, Lead: options.Lead}
}
