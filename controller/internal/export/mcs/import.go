package mcs

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	api "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"holdfast.dev/holdfast/controller/internal/export"
	"holdfast.dev/holdfast/controller/internal/frame"
)

const derivedAnnotation = "multicluster.kubernetes.io/derived-service"

// syncImport describes the result in a ServiceImport. Nothing of ours reads it, so all else works without its CRD.
func (l *leader) syncImport(ctx context.Context, key frame.Key, result export.Result) error {
	live, resource := l.imports.Get(key)
	owner := export.Owner(l.ID(key))
	switch {
	case resource == nil:
		return nil
	case result.ImportErr != nil && !export.Lasting(result.ImportErr):
		return nil // the retry will know more
	case result.Service == nil && live != nil && frame.Owns(owner, live):
		return resource.Delete(ctx, l.Env, live)
	case result.Service == nil:
		return nil
	}
	desired, old := desiredImport(key, result), resource.Kind.Version == oldVersion
	if result.Derived == nil && result.ImportErr != nil && live != nil && live.Spec.Type == desired.Spec.Type {
		desired.Spec.IPs, desired.Spec.IPFamilies = live.Spec.IPs, live.Spec.IPFamilies // a refused change takes no address away
	}
	if spec := &desired.Spec; old { // an apply fails on a field that the CRD lacks
		spec.IPs, spec.IPFamilies, spec.InternalTrafficPolicy, spec.TrafficDistribution = spec.IPs[:min(1, len(spec.IPs))], nil, nil, nil
	}
	live, err := resource.Apply(ctx, l.Env, owner, desired, live)
	if err != nil {
		return err
	}
	updated := live.DeepCopy()
	updated.Status.Clusters = nil
	for _, o := range result.Service.Offers {
		updated.Status.Clusters = append(updated.Status.Clusters, api.ClusterStatus{Cluster: o.Cluster})
	}
	slices.SortFunc(updated.Status.Clusters, func(a, b api.ClusterStatus) int { return cmp.Compare(a.Cluster, b.Cluster) })
	if !old {
		updated.Status.EndpointSliceObjects = api.EndpointSliceObjectsPresent
		setConditions(&updated.Status.Conditions, live.Generation, importReadiness(result))
	}
	return resource.WriteStatus(ctx, l.Env, live, updated)
}

func desiredImport(key frame.Key, result export.Result) *api.ServiceImport {
	t := &result.Service.Terms
	object := &api.ServiceImport{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: t.Labels, Annotations: maps.Clone(t.Annotations)},
		Spec: api.ServiceImportSpec{
			Type: api.ClusterSetIP, Ports: []api.ServicePort{}, IPFamilies: t.Families,
			SessionAffinity: t.Affinity, SessionAffinityConfig: export.AffinityConfig(t),
			InternalTrafficPolicy: export.Optional(t.TrafficPolicy), TrafficDistribution: export.Optional(t.TrafficDistribution),
		},
	}
	delete(object.Annotations, derivedAnnotation)
	delete(object.Annotations, corev1.LastAppliedConfigAnnotation) // the cache drops it, so it would look lost
	for _, p := range t.Ports {
		object.Spec.Ports = append(object.Spec.Ports, api.ServicePort{Name: p.Name, Protocol: p.Protocol, Port: p.Number, AppProtocol: export.Optional(p.AppProtocol)})
	}
	if t.Headless {
		object.Spec.Type = api.Headless
	}
	if derived := result.Derived; derived != nil {
		object.Spec.IPs, object.Spec.IPFamilies = derived.Spec.ClusterIPs, derived.Spec.IPFamilies
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, derivedAnnotation, derived.Name)
	}
	return object
}

func importReadiness(result export.Result) metav1.Condition {
	const kind = api.ServiceImportConditionReady
	switch {
	case result.Unsupported:
		return condition(kind, no, api.ServiceImportReasonIPFamilyNotSupported, "this cluster has no Service addresses of the family %s", result.Service.Families[0])
	case result.ImportErr != nil:
		return condition(kind, no, api.ServiceImportReasonPending, "%.1000s", result.ImportErr)
	}
	return condition(kind, yes, api.ServiceImportReasonReady, "the service is imported")
}
