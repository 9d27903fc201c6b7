package mcs

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
	api "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"holdfast.dev/holdfast/controller/internal/export"
	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/frame"
)

// offerOf also returns a warning for each thing that it left out. A faulty label must not take a service down.
func offerOf(object *api.ServiceExport, service *corev1.Service, endpoints []*discoveryv1.EndpointSlice) (*offer.Offer, []frame.Event) {
	o := &offer.Offer{Created: object.CreationTimestamp.Unix(), Terms: termsOf(&service.Spec)}
	for _, slice := range endpoints {
		o.Groups = append(o.Groups, offer.Group{Family: corev1.IPFamily(slice.AddressType), Routes: routesOf(slice, o.Ports), Endpoints: export.EndpointsOf(slice)})
	}
	var events []frame.Event
	warn := func(format string, arguments ...any) {
		events = append(events, frame.Event{Warning: true, Reason: "InvalidMetadata", Message: fmt.Sprintf(format, arguments...)})
	}
	keep := func(field string, entries map[string]string, valid func(key, value string) bool) map[string]string {
		kept := maps.Clone(entries)
		invalid := slices.DeleteFunc(slices.Sorted(maps.Keys(entries)), func(key string) bool { return valid(key, entries[key]) })
		for _, key := range invalid {
			delete(kept, key)
		}
		if len(invalid) > 0 {
			warn("spec.%s: these are not valid, and are left out: %.80q", field, invalid)
		}
		return kept
	}
	o.Labels = keep("exportedLabels", object.Spec.ExportedLabels, offer.ValidLabel)
	o.Annotations = keep("exportedAnnotations", object.Spec.ExportedAnnotations, offer.ValidAnnotation)
	if o.MetadataSize() > offer.MaxMetadata {
		o.Labels, o.Annotations = nil, nil
		warn("spec: the exported labels and annotations have more than %d bytes, and are left out", offer.MaxMetadata)
	}
	return o, events
}

func termsOf(spec *corev1.ServiceSpec) offer.Terms {
	t := offer.Terms{
		Headless: spec.ClusterIP == corev1.ClusterIPNone, Families: spec.IPFamilies, Affinity: spec.SessionAffinity,
		TrafficPolicy: ptr.Deref(spec.InternalTrafficPolicy, ""), TrafficDistribution: ptr.Deref(spec.TrafficDistribution, ""),
	}
	if config := spec.SessionAffinityConfig; config != nil && config.ClientIP != nil {
		t.AffinitySeconds = ptr.Deref(config.ClientIP.TimeoutSeconds, 0)
	}
	for _, p := range spec.Ports {
		t.Ports = append(t.Ports, offer.Port{Name: p.Name, Socket: offer.Socket{Protocol: p.Protocol, Number: p.Port}, AppProtocol: ptr.Deref(p.AppProtocol, "")})
	}
	return t
}

// routesOf pairs ports by name and protocol, as kube-proxy does.
func routesOf(slice *discoveryv1.EndpointSlice, ports []offer.Port) (routes []offer.Route) {
	for _, port := range ports {
		i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool {
			return ptr.Deref(p.Name, "") == port.Name && ptr.Deref(p.Protocol, corev1.ProtocolTCP) == port.Protocol && offer.IsPort(ptr.Deref(p.Port, 0))
		})
		if i >= 0 {
			routes = append(routes, offer.Route{Socket: port.Socket, Target: *slice.Ports[i].Port})
		}
	}
	return routes
}
