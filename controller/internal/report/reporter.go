// Package report writes ClusterConfigs' status and Events. Only the holder of the Lease runs it.
package report

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
	"holdfast.dev/holdfast/vip"
)

const (
	// settle gathers a burst of changes into one write.
	settle       = 200 * time.Millisecond
	writeTimeout = 10 * time.Second
)

// task is an item of the work queue.
type task int

const (
	reportMain task = iota
	reportOthers
)

// Reporter keeps status in step with what this node sees.
type Reporter struct {
	Client *kubeapi.Client
	Node   string
	Log    *slog.Logger
	// Main returns the cached object, or nil.
	Main func() *v1alpha1.ClusterConfig
	// Nodes returns nil until they are known.
	Nodes  func() []clusterconfig.Node
	Status func(context.Context) (vip.Status, error)

	mu    sync.Mutex
	queue workqueue.TypedRateLimitingInterface[task] // nil unless running
	moves moveLog

	// pruned is the status.pools last sent, if the installed CRD dropped it.
	pruned []v1alpha1.PoolStatus
}

// Changed says that main's status may be out of date. It never blocks.
func (r *Reporter) Changed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queue != nil {
		r.queue.AddAfter(reportMain, settle)
	}
}

// Run reports until ctx ends. Moves before since are taken to have their Events already.
func (r *Reporter) Run(ctx context.Context, since time.Time) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[task](settle, 5*time.Second))
	r.setQueue(queue)
	defer r.setQueue(nil)
	r.pruned = nil

	others := kubeapi.NewInformer(
		kubeapi.Source{Client: r.Client.MetalK8s, Resource: "clusterconfigs", Fields: "metadata.name!=" + clusterconfig.Name},
		&v1alpha1.ClusterConfig{},
		kubeapi.Hooks[*v1alpha1.ClusterConfig]{OnChange: func() { queue.AddAfter(reportOthers, settle) }},
	)
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() {
		if err := others.Run(ctx); err != nil {
			r.Log.Error("cannot watch other ClusterConfigs", "error", err)
		}
	})
	group.Go(func() { r.reportMoves(ctx, since) })
	context.AfterFunc(ctx, queue.ShutDown)

	queue.AddAfter(reportMain, settle)
	for {
		next, stopped := queue.Get()
		if stopped {
			return
		}
		var err error
		if next == reportMain {
			err = r.syncMain(ctx)
		} else {
			objects, _ := others.Items()
			err = r.syncOthers(ctx, objects)
		}
		if err == nil {
			queue.Forget(next)
		} else if ctx.Err() == nil {
			if queue.NumRequeues(next) == 3 { // once, and not for a passing conflict
				r.Log.Warn("cannot write a ClusterConfig's status; retrying", "error", err)
			}
			queue.AddRateLimited(next)
		}
		queue.Done(next)
	}
}

func (r *Reporter) setQueue(queue workqueue.TypedRateLimitingInterface[task]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue = queue
}

func (r *Reporter) syncMain(ctx context.Context) error {
	object, nodes := r.Main(), r.Nodes()
	if object == nil || nodes == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	view, err := r.Status(ctx)
	if err != nil {
		return fmt.Errorf("asking who holds the addresses: %w", err)
	}
	err = r.writeMain(ctx, object, mainStatus(object, nodes, view))
	if apierrors.IsInvalid(err) { // the original CRD has no room for a bootstrap node's IPv6 address
		return r.writeMain(ctx, object, mainStatus(object, withoutIPv6(nodes), view))
	}
	return err
}

func withoutIPv6(nodes []clusterconfig.Node) []clusterconfig.Node {
	nodes = slices.Clone(nodes)
	for i, node := range nodes {
		if node.IP.Is6() {
			nodes[i].IP = netip.Addr{}
		}
	}
	return nodes
}

func (r *Reporter) writeMain(ctx context.Context, object *v1alpha1.ClusterConfig, status v1alpha1.ClusterConfigStatus) error {
	stored := object.Status
	if stored.Pools == nil {
		stored.Pools = r.pruned
	}
	if equality.Semantic.DeepEqual(status, stored) {
		return nil
	}
	written, err := r.write(ctx, object, status)
	if err != nil {
		return err
	}
	if r.pruned = nil; written.Status.Pools == nil {
		r.pruned = status.Pools
	}
	r.reportConditions(ctx, object, status)
	return nil
}

func (r *Reporter) syncOthers(ctx context.Context, objects []*v1alpha1.ClusterConfig) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var failure error
	for _, object := range objects {
		status := ignoredStatus(object)
		if slices.Equal(status.Conditions, object.Status.Conditions) {
			continue
		}
		if _, err := r.write(ctx, object, status); err != nil && !apierrors.IsNotFound(err) {
			failure = err
		}
	}
	return failure
}

// write fails if the object has changed since it was read. A patch spares the fields that a later release adds.
func (r *Reporter) write(ctx context.Context, object *v1alpha1.ClusterConfig, status v1alpha1.ClusterConfigStatus) (*v1alpha1.ClusterConfig, error) {
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Status struct {
			v1alpha1.ClusterConfigStatus
			// These hide the embedded ones, to send the null that clears a field.
			ControlPlane *v1alpha1.ControlPlaneStatus `json:"controlPlane"`
			Pools        []v1alpha1.PoolStatus        `json:"pools"`
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion = object.ResourceVersion
	patch.Status.Conditions, patch.Status.Pools = status.Conditions, status.Pools
	if status.ControlPlane.Ingress.IP != "" {
		patch.Status.ControlPlane = &status.ControlPlane
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	written := &v1alpha1.ClusterConfig{}
	return written, r.Client.MetalK8s.Patch(types.MergePatchType).Resource("clusterconfigs").Name(object.Name).
		SubResource("status").Body(body).Do(ctx).Into(written)
}
