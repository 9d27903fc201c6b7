// Package mcs is the front for the ServiceExport of the Multi-Cluster Services API.
package mcs

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	api "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"holdfast.dev/holdfast/controller/internal/export"
	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
	"holdfast.dev/holdfast/controller/zone"
)

const (
	domain = "clusterset.local"
	// oldVersion is used only where nothing newer is served. It may then lack any field that the first release did.
	oldVersion = "v1alpha1"
)

var (
	exports = versions[*api.ServiceExport](api.ServiceExportKindName, api.ServiceExportPluralName, &api.ServiceExportList{})
	imports = versions[*api.ServiceImport](api.ServiceImportKindName, api.ServiceImportPluralName, &api.ServiceImportList{})

	services = frame.Services.Trimmed(trimService)
	sources  = frame.EndpointSlices.Trimmed(trimSlice)
	// What any implementation has imported is never exported again.
	sourceScope = frame.Scope{Labels: discoveryv1.LabelServiceName + ",!" + api.LabelSourceCluster}
)

// versions uses one Go type for both, which differ only in name.
func versions[T kubeapi.Object](kind, plural string, list runtime.Object) (all []*frame.Resource[T]) {
	for _, version := range []string{api.GroupVersion.Version, oldVersion} {
		all = append(all, &frame.Resource[T]{Kind: schema.GroupVersionKind{Group: api.GroupName, Version: version, Kind: kind}, Plural: plural, List: list})
	}
	return all
}

func trimService(s *corev1.Service) *corev1.Service {
	trimmed := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name}, Spec: s.Spec}
	if front, ok := s.Labels[export.ImportLabel]; ok {
		trimmed.Labels = map[string]string{export.ImportLabel: front}
	}
	trimmed.Spec.Selector = nil
	return trimmed
}

// trimSlice keeps the Service's name as GenerateName, which spares a map.
func trimSlice(s *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	s.ObjectMeta = metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, GenerateName: s.Labels[discoveryv1.LabelServiceName]}
	for i := range s.Endpoints {
		e := &s.Endpoints[i]
		e.TargetRef, e.Hints, e.DeprecatedTopology = nil, nil, nil
	}
	return s
}

func serviceOf(slice *discoveryv1.EndpointSlice) frame.Key {
	return frame.Key{Namespace: slice.Namespace, Name: slice.GenerateName}
}

// Front returns the front.
func Front() export.Front {
	return export.Front{Name: offer.MCS, Lead: lead, Zone: zone.Zone{Domain: domain, Texts: map[string]string{"dns-version." + domain: "1.0.0"}}}
}

// leader is the front for one term of the Lease.
type leader struct {
	*export.Engine
	exports *frame.Served[*api.ServiceExport]
	imports *frame.Served[*api.ServiceImport]

	// All Services and EndpointSlices are watched only once there is an export.
	watchSources func()
	services     *frame.View[*corev1.Service]
	slices       *frame.View[*discoveryv1.EndpointSlice]
	slicesOf     func(key string) []*discoveryv1.EndpointSlice
}

func lead(ctx context.Context, engine *export.Engine) {
	l, env := &leader{Engine: engine}, engine.Env
	l.exports = frame.WatchServed(ctx, env, func(e *api.ServiceExport) { l.Queue.Add(frame.KeyOf(e)) }, l.SetInstalled, exports...)
	l.imports = frame.WatchServed(ctx, env, func(i *api.ServiceImport) { l.Queue.Add(frame.KeyOf(i)) }, func(bool) { l.QueueAll() }, imports...)
	l.watchSources = sync.OnceFunc(func() {
		l.services = services.Watch(ctx, env, frame.Scope{}, func(s *corev1.Service) { l.queueIfExported(frame.KeyOf(s)) })
		l.slices = sources.Watch(ctx, env, sourceScope, func(s *discoveryv1.EndpointSlice) { l.queueIfExported(serviceOf(s)) })
		l.slicesOf = l.slices.Index("service", func(s *discoveryv1.EndpointSlice) []string { return []string{serviceOf(s).String()} })
	})
	if frame.WaitSynced(ctx, l.exports, l.imports) {
		l.Run(ctx, l.reconcile)
	}
}

func (l *leader) queueIfExported(key frame.Key) {
	if object, _ := l.exports.Get(key); object != nil {
		l.Queue.Add(key)
	}
}

func (l *leader) reconcile(ctx context.Context, key frame.Key) error {
	object, resource := l.exports.Get(key)
	if object == nil || object.DeletionTimestamp != nil {
		result := l.Sync(ctx, key, nil, nil)
		return errors.Join(result.Err(), l.syncImport(ctx, key, result))
	}
	if l.watchSources(); !frame.WaitSynced(ctx, l.services, l.slices) {
		return nil
	}
	service := l.services.Get(key.Namespace, key.Name)
	valid := validity(key, service)
	var own *offer.Offer
	var events []frame.Event
	if valid.Status == metav1.ConditionTrue && l.ClusterID != "" {
		own, events = offerOf(object, service, l.slicesOf(key.String()))
	}
	result := l.Sync(ctx, key, own, nil)
	err := errors.Join(result.Err(), l.syncImport(ctx, key, result))
	if err != nil && !export.Lasting(err) {
		return err
	}
	if l.ClusterID == "" && !result.Changed && servedElsewhere(object.Status.Conditions) {
		return err
	}
	updated := object.DeepCopy()
	setConditions(&updated.Status.Conditions, generation(resource, object), valid, readiness(valid, l.ClusterID, err), conflicts(own, result.Service))
	return errors.Join(err,
		resource.WriteStatus(ctx, l.Env, object, updated),
		l.Env.SetEvents(ctx, resource.Ref(object), append(events, result.Events()...)...))
}

// generation is zero where the CRD may prune it from conditions.
func generation[T kubeapi.Object](resource *frame.Resource[T], object T) int64 {
	if resource.Kind.Version == oldVersion {
		return 0
	}
	return object.GetGeneration()
}
