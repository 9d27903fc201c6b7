// Package controller is all of Holdfast that talks to Kubernetes. Every node follows the
// little it needs in one informer cache; the holder of a Lease also writes status and Events.
package controller

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/export/peers"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
	"holdfast.dev/holdfast/controller/internal/lease"
	"holdfast.dev/holdfast/controller/internal/loadbalancer"
	"holdfast.dev/holdfast/controller/internal/report"
	"holdfast.dev/holdfast/controller/zone"
	"holdfast.dev/holdfast/vip"
)

const leaseName = "holdfast"

// Options are fixed for the life of a Controller.
type Options struct {
	// Kubeconfig is a path. When it is empty, the pod's service account is used.
	Kubeconfig string
	// Namespace holds the Lease, the Secret and the DaemonSet.
	Namespace string
	NodeName  string
	// DaemonSet names the one that runs this process, if any. Its deletion tells an uninstall from a restart.
	DaemonSet string
	// OwnKeys says that keys come from elsewhere, so the Secret is neither read nor made.
	OwnKeys bool
	// Keys are those last in use. A missing Secret is made from them, so that the cluster stays one.
	Keys []vip.Key
	// Loans are the addresses last known to be assigned to Services.
	Loans []clusterconfig.Loan
	// Workloads chooses the controllers beside that of the ClusterConfig.
	Workloads Workloads
	// Status says who holds what.
	Status func(context.Context) (vip.Status, error)
	// OnChange says that Snapshot may have changed. It must not block.
	OnChange func()
	Log      *slog.Logger
}

// Controller follows the cluster. It runs once.
type Controller struct {
	options   Options
	client    *kubeapi.Client
	reporter  *report.Reporter
	leader    atomic.Bool
	trouble   trouble
	frame     *frame.Frame
	workloads []frame.Kind
	balancer  *loadbalancer.Balancer
	zones     []*atomic.Pointer[zone.Zone]
	peers     *peers.Set
	// statusChanged wakes the one controller that follows Options.Status.
	statusChanged chan struct{}

	main      *kubeapi.Informer[*v1alpha1.ClusterConfig]
	nodes     *kubeapi.Informer[*corev1.Node]
	keys      *keyring
	daemonSet *kubeapi.Informer[*metav1.PartialObjectMetadata]
	installed atomic.Bool // the DaemonSet has been seen
}

// New starts nothing, and fails only if the kubeconfig or service account is unusable.
func New(options Options) (*Controller, error) {
	client, err := kubeapi.New(options.Kubeconfig)
	if err != nil {
		return nil, err
	}
	if options.OnChange == nil {
		options.OnChange = func() {}
	}
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	c := &Controller{options: options, client: client, trouble: trouble{log: options.Log, onChange: options.OnChange}}
	c.reporter = &report.Reporter{
		Client: client, Node: options.NodeName, Log: options.Log,
		Main: c.cachedMain, Nodes: c.cachedNodes, Status: options.Status,
	}
	c.main, c.nodes, c.daemonSet = c.watchMain(), c.watchNodes(), c.watchDaemonSet()
	c.keys = newKeyring(client, options, &c.trouble)
	c.frame = frame.New(client, options.NodeName, options.Log, options.OnChange)
	c.statusChanged = make(chan struct{}, 1)
	c.workloads = append(c.kinds(), c.exports()...)
	return c, nil
}

// Run blocks until ctx ends. No trouble with the API server ends it sooner.
func (c *Controller) Run(ctx context.Context) error {
	defer c.client.Disconnect()
	group, ctx := errgroup.WithContext(klog.NewContext(ctx, klog.Logger{}))
	group.Go(func() error { return c.main.Run(ctx) })
	group.Go(func() error { return c.nodes.Run(ctx) })
	if !c.options.OwnKeys {
		group.Go(func() error { return c.keys.run(ctx) })
	}
	if c.options.DaemonSet != "" {
		group.Go(func() error { return c.daemonSet.Run(ctx) })
	}
	group.Go(func() error {
		c.runWorkloads(ctx, c.frame.Follow)
		return nil
	})
	timeouts := 0
	candidate := lease.Candidate{
		Client: c.client.Coordination, Namespace: c.options.Namespace, Name: leaseName, Identity: c.options.NodeName,
		Lead: c.lead, Reluctant: c.options.Workloads.Paused,
		Annotate: c.peers.AnnotateLease, OnRead: c.peers.ReadLease,
		OnResult: func(err error) {
			c.trouble.set(aboutLease, err)
			if timeouts++; !errors.Is(err, context.DeadlineExceeded) {
				timeouts = 0
			} else if timeouts%2 == 0 {
				c.client.Disconnect()
			}
		},
	}
	candidate.Run(ctx)
	return group.Wait()
}

// lead runs everything that writes to the API server, each kind side by side.
func (c *Controller) lead(ctx context.Context, previous time.Time) {
	c.setLeader(true)
	defer c.setLeader(false)
	var kinds sync.WaitGroup
	kinds.Go(func() { c.reporter.Run(ctx, previous) })
	kinds.Go(func() { c.runWorkloads(ctx, c.frame.Lead) })
	kinds.Wait()
}

func (c *Controller) setLeader(leader bool) {
	c.leader.Store(leader)
	c.options.Log.Info("lease changed", "held", leader)
	c.options.OnChange()
}

// StatusChanged says that Options.Status has news. It never blocks.
func (c *Controller) StatusChanged() {
	c.reporter.Changed()
	select {
	case c.statusChanged <- struct{}{}:
	default:
	}
}

// RecordMove notes a move for an Event. It never blocks.
func (c *Controller) RecordMove(move vip.Move) { c.reporter.RecordMove(move) }
