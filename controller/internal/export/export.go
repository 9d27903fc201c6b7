// Package export makes services reachable from the other clusters of a set. It is the engine behind both ServiceExports.
//
// A front turns each export into an offer. The engine publishes that as a ConfigMap in Holdfast's namespace, which is all
// that peers may read. It merges the offers of all clusters, and imports the result into the service's namespace as
// EndpointSlices and a derived Service. Every node reads its DNS names from those.
package export

import (
	"context"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/export/peers"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/zone"
)

// Front adapts one kind of ServiceExport.
type Front struct {
	Name offer.Front
	// Zone has the domain of the front's names, and its fixed records.
	Zone zone.Zone
	// Publish, unless it is nil, gets each new set of names, on every node.
	Publish func(zone.Zone)
	// Lead watches the exports and calls Engine.Run.
	Lead func(context.Context, *Engine)
}

// Options are fixed for the life of the controller.
type Options struct {
	// ClusterID may be empty, and then nothing is exported.
	ClusterID string
	// Namespace is Holdfast's own.
	Namespace string
	Peers     *peers.Set
	Fronts    []Front
}

var (
	configMaps = &frame.Resource[*corev1.ConfigMap]{
		Kind: corev1.SchemeGroupVersion.WithKind("ConfigMap"), Plural: "configmaps", List: &corev1.ConfigMapList{},
	}
	namespaces = &frame.Resource[*corev1.Namespace]{
		Kind: corev1.SchemeGroupVersion.WithKind("Namespace"), Plural: "namespaces", List: &corev1.NamespaceList{},
		Trim: func(n *corev1.Namespace) *corev1.Namespace {
			return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels, DeletionTimestamp: n.DeletionTimestamp}}
		},
	}
)

// Kind returns the fronts as one controller, since they share the peers.
func Kind(options Options) frame.Kind {
	var names []string
	for _, front := range options.Fronts {
		names = append(names, string(front.Name))
	}
	return frame.Kind{Name: strings.Join(names, "+"), Lead: options.lead, Follow: options.followNames}
}

// term is what the fronts share during one term of the Lease.
type term struct {
	Options
	env     *frame.Env
	engines map[offer.Front]*Engine
	peers   *peers.Term

	offers   *frame.View[*corev1.ConfigMap]
	services *frame.View[*corev1.Service]
	slices   *frame.View[*discoveryv1.EndpointSlice]
	slicesOf func(offer.ID) []*discoveryv1.EndpointSlice
	// namespaces are watched only once there is something to import.
	namespaces func() *frame.View[*corev1.Namespace]

	mu sync.Mutex
	// offered has each service that has an offer in any cluster, by namespace.
	offered map[string]map[offer.ID]bool
	// refused is when the API server last refused a derived Service of each family.
	refused map[corev1.IPFamily]time.Time
}

func (o Options) lead(ctx context.Context, env *frame.Env) error {
	t := &term{
		Options: o, env: env, engines: map[offer.Front]*Engine{},
		offered: map[string]map[offer.ID]bool{}, refused: map[corev1.IPFamily]time.Time{},
	}
	for _, front := range o.Fronts {
		t.engines[front.Name] = &Engine{Env: env, Queue: frame.NewQueue(ctx, env), ClusterID: o.ClusterID, term: t, front: front.Name}
	}
	// What outlived its export brings that export's key up, and is removed. So no finalizer is needed.
	t.offers = configMaps.Watch(ctx, env, frame.Scope{Namespace: o.Namespace, Labels: offer.Label}, func(object *corev1.ConfigMap) {
		if id, ok := idOf(object); ok {
			t.queue(id)
		}
	})
	t.services = frame.Services.Watch(ctx, env, importScope, func(service *corev1.Service) { t.queueImport(service) })
	t.slices = frame.EndpointSlices.Watch(ctx, env, importScope, func(slice *discoveryv1.EndpointSlice) { t.queueImport(slice) })
	t.slicesOf = indexImports(t.slices)
	t.namespaces = sync.OnceValue(func() *frame.View[*corev1.Namespace] {
		return namespaces.Watch(ctx, env, frame.Scope{}, func(namespace *corev1.Namespace) { t.queueIn(namespace.Name) })
	})
	started := make(chan struct{}) // a hook must not find peers unset
	t.peers = o.Peers.Lead(ctx, env, peers.Hooks{OnOffer: t.queue, OnAll: func() { <-started; t.queueAll() }})
	close(started)
	for _, front := range o.Fronts {
		env.Go(func() error {
			front.Lead(ctx, t.engines[front.Name])
			return nil
		})
	}
	<-ctx.Done()
	return nil
}

func (t *term) queue(id offer.ID) {
	if engine := t.engines[id.Front]; engine != nil {
		engine.Queue.Add(frame.Key{Namespace: id.Namespace, Name: id.Name})
	}
}

func (t *term) queueImport(object metav1.Object) {
	if id, ok := importOf(object); ok {
		t.queue(id)
	}
}

func (t *term) queueIn(namespace string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := range t.offered[namespace] {
		t.queue(id)
	}
}

// queueAll is for rare events, such as a peer's coming or going.
func (t *term) queueAll() {
	for _, id := range t.peers.IDs() {
		t.queue(id)
	}
	for _, slice := range t.slices.All() {
		t.queueImport(slice)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, ids := range t.offered {
		for id := range ids {
			t.queue(id)
		}
	}
}

// setOffered must come before the namespace is looked up, or a change between the two would be missed.
func (t *term) setOffered(id offer.ID, offered bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ids := t.offered[id.Namespace]
	switch {
	case !offered:
		if delete(ids, id); len(ids) == 0 {
			delete(t.offered, id.Namespace)
		}
	case ids == nil:
		t.offered[id.Namespace] = map[offer.ID]bool{id: true}
	default:
		ids[id] = true
	}
}
