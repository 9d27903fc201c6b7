package export

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/zone"
)

// A node without the Lease watches only these, and keeps only what its names need.
var (
	namedServices = frame.Services.Trimmed(func(s *corev1.Service) *corev1.Service {
		return &corev1.Service{ObjectMeta: identity(s), Spec: corev1.ServiceSpec{ClusterIPs: s.Spec.ClusterIPs, Ports: s.Spec.Ports}}
	})
	namedSlices = frame.EndpointSlices.Trimmed(func(s *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
		trimmed := &discoveryv1.EndpointSlice{ObjectMeta: identity(s), AddressType: s.AddressType, Ports: s.Ports, Endpoints: s.Endpoints}
		trimmed.Labels = map[string]string{mcs.LabelSourceCluster: s.Labels[mcs.LabelSourceCluster]}
		return trimmed
	})
	headlessScope = frame.Scope{Labels: ImportLabel + "," + corev1.IsHeadlessService}
)

func identity(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(),
		Annotations: map[string]string{frame.OwnerAnnotation: object.GetAnnotations()[frame.OwnerAnnotation]},
	}
}

// DNSName is a service's name under a front's domain.
func DNSName(key frame.Key, domain string) string {
	return key.Name + "." + key.Namespace + ".svc." + domain
}

// namer keeps the zones, and describes again only the services that changed.
type namer struct {
	fronts   []Front
	services *frame.View[*corev1.Service]
	slicesOf func(offer.ID) []*discoveryv1.EndpointSlice

	mu    sync.Mutex
	dirty map[offer.ID]bool
}

func (o Options) followNames(ctx context.Context, env *frame.Env) error {
	n := &namer{fronts: slices.DeleteFunc(slices.Clone(o.Fronts), func(f Front) bool { return f.Publish == nil }), dirty: map[offer.ID]bool{}}
	if len(n.fronts) == 0 {
		<-ctx.Done()
		return nil
	}
	queue := frame.NewQueue(ctx, env)
	mark := func(object metav1.Object) {
		if id, ok := importOf(object); ok {
			n.mu.Lock()
			n.dirty[id] = true
			n.mu.Unlock()
		}
		queue.Add(frame.Key{})
	}
	n.services = namedServices.Watch(ctx, env, importScope, func(s *corev1.Service) { mark(s) })
	headless := namedSlices.Watch(ctx, env, headlessScope, func(s *discoveryv1.EndpointSlice) { mark(s) })
	n.slicesOf = indexImports(headless)
	if !frame.WaitSynced(ctx, n.services, headless) {
		return nil
	}
	// The handlers may lag, and the first zone replaces the stored one.
	for _, service := range n.services.All() {
		mark(service)
	}
	for _, slice := range headless.All() {
		mark(slice)
	}
	queue.Add(frame.Key{})
	queue.Run(ctx, 1, func(context.Context, frame.Key) error {
		n.publish()
		return nil
	})
	return nil
}

func (n *namer) publish() {
	n.mu.Lock()
	dirty := n.dirty
	n.dirty = map[offer.ID]bool{}
	n.mu.Unlock()
	for i := range n.fronts {
		front := &n.fronts[i]
		changes := map[string]*zone.Service{}
		for id := range dirty {
			if id.Front != front.Name {
				continue
			}
			name := DNSName(frame.Key{Namespace: id.Namespace, Name: id.Name}, front.Zone.Domain)
			if service := n.describe(id); !reflect.DeepEqual(service, front.Zone.Services[name]) {
				changes[name] = service
			}
		}
		if len(changes) == 0 && front.Zone.Known() {
			continue
		}
		services := maps.Clone(front.Zone.Services)
		if services == nil {
			services = map[string]*zone.Service{}
		}
		for name, service := range changes {
			if services[name] = service; service == nil {
				delete(services, name)
			}
		}
		front.Zone.Services = services
		front.Publish(front.Zone)
	}
}

// describe returns nil for a service without any address.
func (n *namer) describe(id offer.ID) *zone.Service {
	if derived := n.services.Get(id.Namespace, derivedName(id)); derived != nil && frame.Owns(Owner(id), derived) {
		return describeDerived(derived)
	}
	return describeHeadless(n.slicesOf(id))
}

func describeDerived(derived *corev1.Service) *zone.Service {
	service := &zone.Service{}
	for _, text := range derived.Spec.ClusterIPs {
		if address, err := netip.ParseAddr(text); err == nil {
			service.Addresses = append(service.Addresses, address)
		}
	}
	for _, p := range derived.Spec.Ports {
		service.Ports = append(service.Ports, zone.Port{Name: p.Name, Protocol: string(p.Protocol), Number: uint16(p.Port)})
	}
	return service
}

var dashes = strings.NewReplacer(".", "-", ":", "-")

func describeHeadless(imported []*discoveryv1.EndpointSlice) *zone.Service {
	slices.SortFunc(imported, func(a, b *discoveryv1.EndpointSlice) int { return cmp.Compare(a.Name, b.Name) })
	var endpoints []zone.Endpoint
	for _, slice := range imported {
		var ports []zone.Port
		for _, p := range slice.Ports {
			if p.Port != nil {
				ports = append(ports, zone.Port{Name: ptr.Deref(p.Name, ""), Protocol: string(ptr.Deref(p.Protocol, corev1.ProtocolTCP)), Number: uint16(*p.Port)})
			}
		}
		for _, e := range EndpointsOf(slice) {
			if e.Ready {
				name := cmp.Or(e.Host, dashes.Replace(e.Address.String())) + "." + slice.Labels[mcs.LabelSourceCluster]
				endpoints = append(endpoints, zone.Endpoint{Name: name, Addresses: []netip.Addr{e.Address}, Ports: ports})
			}
		}
	}
	if len(endpoints) == 0 {
		return nil
	}
	return &zone.Service{Endpoints: endpoints}
}
