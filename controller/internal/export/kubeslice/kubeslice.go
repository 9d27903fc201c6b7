// Package kubeslice is the front for KubeSlice's ServiceExport.
package kubeslice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "holdfast.dev/holdfast/controller/api/kubeslice/v1beta1"
	"holdfast.dev/holdfast/controller/internal/export"
	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/export/peers"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/zone"
	"holdfast.dev/holdfast/vip"
)

const (
	domain = "slice.local"
	// sliceLabel is put on each export. On a namespace, it says which slice that namespace imports from.
	sliceLabel = "kubeslice.io/slice"
	nsmLabel   = "kubeslice.io/nsmIP"
	// originalFinalizer is never added, but an export from KubeSlice's time may have it.
	originalFinalizer = "networking.kubeslice.io/serviceexport-finalizer"
)

var exports = &frame.Resource[*api.ServiceExport]{
	Kind: api.GroupVersion.WithKind("ServiceExport"), Plural: "serviceexports", List: &api.ServiceExportList{},
}

// Options are fixed for the life of the front.
type Options struct {
	// Namespace has Holdfast's own pods.
	Namespace string
	// Status says who holds what, and StatusChanged that it has news.
	Status        func(context.Context) (vip.Status, error)
	StatusChanged <-chan struct{}
}

// Front returns the front.
func Front(options Options) export.Front {
	return export.Front{Name: offer.KubeSlice, Zone: zone.Zone{Domain: domain}, Lead: options.lead}
}

// leader is the front for one term of the Lease.
type leader struct {
	*export.Engine
	options Options
	exports *frame.Served[*api.ServiceExport]
	holders *holders

	gateways *frame.View[*corev1.Service]
	backends *frame.View[*discoveryv1.EndpointSlice]
	// backendsOf takes an export's key.
	backendsOf func(key string) []*discoveryv1.EndpointSlice

	// Pods are watched only once there is an export.
	watchPods func()
	pods      *podIndex
}

func (o Options) lead(ctx context.Context, engine *export.Engine) {
	l, env := &leader{Engine: engine, options: o, holders: newHolders(o, engine.Queue.Add), pods: newPodIndex()}, engine.Env
	l.exports = frame.WatchServed(ctx, env, func(e *api.ServiceExport) { l.Queue.Add(frame.KeyOf(e)) }, l.SetInstalled, exports)
	l.gateways = frame.Services.Watch(ctx, env, gatewayScope, func(s *corev1.Service) { l.queueOwner(s) })
	l.backends = frame.EndpointSlices.Watch(ctx, env, gatewayScope, func(s *discoveryv1.EndpointSlice) { l.queueOwner(s) })
	l.backendsOf = l.backends.Index("export", func(slice *discoveryv1.EndpointSlice) []string {
		if key, ok := exports.OwnerOf(slice); ok && key.Namespace == slice.Namespace && slice.Labels[discoveryv1.LabelServiceName] == gatewayName(key) {
			return []string{key.String()}
		}
		return nil
	})
	l.watchPods = sync.OnceFunc(func() {
		l.pods.watch(ctx, env, func(pod *corev1.Pod) {
			l.pods.concerned(pod, l.Queue.Add)
			if l.isDaemon(pod) {
				l.holders.queueHeldBy(pod.Spec.NodeName)
			}
		})
	})
	env.Go(func() error {
		l.holders.run(ctx)
		return nil
	})
	if frame.WaitSynced(ctx, l.exports, l.gateways, l.backends) {
		l.Run(ctx, l.reconcile)
	}
}

func (l *leader) queueOwner(object metav1.Object) {
	if key, ok := exports.OwnerOf(object); ok {
		l.Queue.Add(key)
	}
}

// chooseSlice keeps slices apart, though their services have one name. A cluster imports that of its own export,
// or else the one that its namespace names, or else that of the oldest export.
func chooseSlice(own string) export.Choose {
	return func(namespace *corev1.Namespace, offers []*offer.Offer) []*offer.Offer {
		slice := cmp.Or(own, namespace.Labels[sliceLabel], offers[0].Slice)
		return slices.DeleteFunc(offers, func(o *offer.Offer) bool { return o.Slice != slice })
	}
}

func (l *leader) reconcile(ctx context.Context, key frame.Key) error {
	object, _ := l.exports.Get(key)
	if object == nil || object.DeletionTimestamp != nil {
		l.pods.forget(key)
		return errors.Join(l.Sync(ctx, key, nil, chooseSlice("")).Err(), l.removeGateway(ctx, key), l.release(ctx, object))
	}
	object, setAside := inForce(object)
	p, gatewayErr := l.plan(ctx, object)
	if gatewayErr != nil && !export.Lasting(gatewayErr) {
		return gatewayErr
	}
	result := l.Sync(ctx, key, p.offer, chooseSlice(object.Spec.Slice))
	err := errors.Join(gatewayErr, result.Err())
	if err != nil && !export.Lasting(err) {
		return err
	}
	if err != nil {
		p.conclude(api.Error, "Refused", "%v", err)
	} else if setAside != nil && p.offer != nil {
		p.conclude(api.Error, setAside.reason, "%s; the last sound spec stays in force", setAside.message)
	}
	if l.ClusterID == "" && object.Status.ExportStatus != "" && !result.Changed {
		return err
	}
	if !p.status.IngressGwEnabled && result.PublishErr == nil { // only now that the peers have something else
		err = errors.Join(err, l.removeGateway(ctx, key))
	}
	return errors.Join(err, l.report(ctx, object, p, result))
}

// plan is what an export should publish and show.
type plan struct {
	offer  *offer.Offer // nil if there is nothing to publish
	status api.ServiceExportStatus
	why    frame.Event
}

func (p *plan) conclude(status api.ExportStatus, reason, format string, arguments ...any) {
	p.status.ExportStatus = status
	p.why = frame.Event{Warning: status != api.Ready, Reason: reason, Message: fmt.Sprintf(format, arguments...)}
}

func (l *leader) plan(ctx context.Context, object *api.ServiceExport) (*plan, error) {
	key := frame.KeyOf(object)
	p := &plan{status: api.ServiceExportStatus{
		DNSName: export.DNSName(key, domain), ExposedPorts: exposedPorts(object.Spec.Ports), IngressGwEnabled: object.Spec.IngressEnabled,
	}}
	selector, ports, fault := readSpec(object)
	switch {
	case l.ClusterID == "":
		p.conclude(api.Pending, "NoClusterID", peers.NoClusterID)
		return p, nil
	case fault != nil:
		l.pods.forget(key)
		p.conclude(api.Error, fault.reason, "%s", fault.message)
		return p, nil
	}
	if l.watchPods(); !frame.WaitSynced(ctx, l.pods.view) {
		return nil, ctx.Err()
	}
	pods := l.pods.selected(key, selector)
	var direct []offer.Endpoint
	p.status.Pods, direct = describePods(pods, l.ClusterID+"."+p.status.DNSName)
	p.status.AvailableEndpoints = len(p.status.Pods)
	p.offer = &offer.Offer{Created: object.CreationTimestamp.Unix(), Slice: object.Spec.Slice, Terms: offer.Terms{Headless: true, Ports: ports}}
	if object.Spec.IngressEnabled {
		return p, l.planGateway(ctx, object, p, direct)
	}
	p.offer.Groups = groupsOf(direct, ports)
	p.conclude(api.Ready, "Exported", "the pods are published as %s, in the slice %s", p.status.DNSName, object.Spec.Slice)
	return p, nil
}

func (l *leader) report(ctx context.Context, object *api.ServiceExport, p *plan, result export.Result) error {
	events := append(result.Events(), p.why)
	if len(object.Spec.Aliases) > 0 {
		events = append(events, frame.Event{Warning: true, Reason: "AliasesIgnored", Message: "spec.aliases: only the names under " + domain + " are served"})
	}
	updated := object.DeepCopy()
	updated.Status, updated.Status.LastSync = p.status, object.Status.LastSync
	changed := result.Changed || !reflect.DeepEqual(updated.Status, object.Status)
	if p.offer != nil && result.PublishErr == nil && (changed || object.Status.LastSync == 0) {
		updated.Status.LastSync = time.Now().Unix()
	}
	// The Events come first, so that a status never lacks its reason. One that a new term finds READY and unchanged has had them.
	if !changed && object.Status.ExportStatus == api.Ready {
		l.Env.AssumeEvents(exports.Ref(object), events...)
	}
	err := l.Env.SetEvents(ctx, exports.Ref(object), events...)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if missing := missingMetadata(object); len(missing) > 0 {
		labelled, failed := exports.Patch(ctx, l.Env, object, map[string]any{"metadata": missing})
		if err = errors.Join(err, failed); failed == nil {
			object = labelled
		}
	}
	return errors.Join(err, exports.WriteStatus(ctx, l.Env, object, updated))
}

// release lets an export go that KubeSlice's operator is no longer there to let go.
func (l *leader) release(ctx context.Context, object *api.ServiceExport) error {
	if object == nil || l.ClusterID == "" || !slices.Contains(object.Finalizers, originalFinalizer) {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(object.Finalizers), func(name string) bool { return name == originalFinalizer })
	_, err := exports.Patch(ctx, l.Env, object, map[string]any{"metadata": map[string]any{"finalizers": others}})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
