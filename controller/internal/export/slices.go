package export

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

const (
	// ImportLabel marks what was imported. Its value is the front.
	ImportLabel = "holdfast.dev/import"
	// SliceManager is the value of the label managed-by.
	SliceManager = "holdfast.dev"
	// originAnnotation is the offer that a slice came from, with that slice's group and no endpoint.
	originAnnotation = "holdfast.dev/origin"
	// remoteKind marks a target that is only there for its name, which has dots and so cannot be a hostname.
	remoteKind = "ExportedPod"
	// sliceSize is the most endpoints that the API server accepts in one EndpointSlice.
	sliceSize = 1000
)

var importScope = frame.Scope{Labels: ImportLabel}

// Owner stands for the service, which no one object does: it has no UID.
func Owner(id offer.ID) corev1.ObjectReference {
	return corev1.ObjectReference{Kind: string(id.Front), Namespace: id.Namespace, Name: id.Name}
}

// idOf undoes Owner.
func idOf(object metav1.Object) (offer.ID, bool) {
	parts := strings.Split(object.GetAnnotations()[frame.OwnerAnnotation], "/")
	if len(parts) != 3 {
		return offer.ID{}, false
	}
	return offer.ID{Front: offer.Front(parts[0]), Namespace: parts[1], Name: parts[2]}, true
}

// importOf goes by the name as well, so that a user's copy is left alone, and no object speaks for another namespace.
func importOf(object metav1.Object) (offer.ID, bool) {
	id, ok := idOf(object)
	return id, ok && id.Namespace == object.GetNamespace() &&
		(object.GetName() == derivedName(id) || strings.HasPrefix(object.GetName(), slicePrefix(id)))
}

func slicePrefix(id offer.ID) string { return "import-" + id.Label() + "-" + id.Digest() + "-" }

func indexImports(view *frame.View[*discoveryv1.EndpointSlice]) func(offer.ID) []*discoveryv1.EndpointSlice {
	lookup := view.Index("import", func(slice *discoveryv1.EndpointSlice) []string {
		if id, ok := importOf(slice); ok {
			return []string{fmt.Sprint(id)}
		}
		return nil
	})
	return func(id offer.ID) []*discoveryv1.EndpointSlice { return lookup(fmt.Sprint(id)) }
}

// importedSlices has at least one slice for each offer, so that recall finds even one without endpoints.
func importedSlices(id offer.ID, service *offer.Service) (all []*discoveryv1.EndpointSlice) {
	if service == nil {
		return nil
	}
	for _, o := range service.Offers {
		labels := map[string]string{ImportLabel: string(id.Front), discoveryv1.LabelManagedBy: SliceManager, mcs.LabelSourceCluster: o.Cluster}
		if id.Front == offer.MCS {
			labels[mcs.LabelServiceName] = id.Name
		}
		if service.Headless {
			labels[corev1.IsHeadlessService] = ""
		} else {
			labels[discoveryv1.LabelServiceName] = derivedName(id)
		}
		groups := o.Groups
		if len(groups) == 0 {
			groups = []offer.Group{{Family: append(slices.Clone(o.Families), corev1.IPv4Protocol)[0]}}
		}
		for _, g := range groups {
			origin := *o
			origin.Groups = []offer.Group{{Family: g.Family, Routes: g.Routes}}
			all = append(all, Slices(metav1.ObjectMeta{
				Namespace: id.Namespace, Name: fmt.Sprintf("%s%.5x", slicePrefix(id), sha256.Sum256([]byte(o.Cluster+"/"+g.Key()))),
				Labels: labels, Annotations: map[string]string{originAnnotation: origin.Text()},
			}, g, &service.Terms)...)
		}
	}
	return all
}

// Slices returns a group's EndpointSlices, named after meta with a number. They have only those ports of the service
// that the group has a route for, so that a port leads only to the clusters that expose it.
func Slices(meta metav1.ObjectMeta, g offer.Group, service *offer.Terms) (all []*discoveryv1.EndpointSlice) {
	var ports []discoveryv1.EndpointPort
	for _, p := range offer.Named(service.Ports) {
		if i := slices.IndexFunc(g.Routes, func(r offer.Route) bool { return r.Socket == p.Socket }); i >= 0 {
			ports = append(ports, discoveryv1.EndpointPort{Name: &p.Name, Protocol: &p.Protocol, Port: new(g.Routes[i].Target), AppProtocol: Optional(p.AppProtocol)})
		}
	}
	for i, endpoints := range spread(g.Endpoints) {
		slice := &discoveryv1.EndpointSlice{ObjectMeta: meta, AddressType: discoveryv1.AddressType(g.Family), Ports: ports}
		slice.Name, slice.Labels = fmt.Sprintf("%s-%d", meta.Name, i), maps.Clone(meta.Labels)
		for _, e := range endpoints {
			slice.Endpoints = append(slice.Endpoints, toAPI(e, service.TrafficDistribution))
		}
		all = append(all, slice)
	}
	return all
}

// spread deals endpoints out by a hash, so that one more or less changes one slice and not all that follow it.
func spread(endpoints []offer.Endpoint) [][]offer.Endpoint {
	hands := [][]offer.Endpoint{endpoints}
	for len(hands) < len(endpoints) && slices.ContainsFunc(hands, func(hand []offer.Endpoint) bool { return len(hand) > sliceSize }) {
		hands = make([][]offer.Endpoint, 2*len(hands))
		for _, e := range endpoints {
			sum := sha256.Sum256(append(e.Address.AsSlice(), e.Host...))
			i := binary.BigEndian.Uint32(sum[:]) % uint32(len(hands))
			hands[i] = append(hands[i], e)
		}
	}
	return hands
}

func toAPI(e offer.Endpoint, distribution string) discoveryv1.Endpoint {
	endpoint := discoveryv1.Endpoint{
		Addresses: []string{e.Address.String()}, Zone: Optional(e.Zone), NodeName: Optional(e.Node),
		Conditions: discoveryv1.EndpointConditions{Ready: &e.Ready, Serving: &e.Serving, Terminating: &e.Terminating},
	}
	if strings.Contains(e.Host, ".") {
		endpoint.TargetRef = &corev1.ObjectReference{Kind: remoteKind, Name: e.Host}
	} else {
		endpoint.Hostname = Optional(e.Host)
	}
	// kube-proxy reads a traffic distribution from the hints alone.
	var hints discoveryv1.EndpointHints
	if distribution != "" && e.Zone != "" {
		hints.ForZones, endpoint.Hints = []discoveryv1.ForZone{{Name: e.Zone}}, &hints
	}
	if distribution == corev1.ServiceTrafficDistributionPreferSameNode && e.Node != "" {
		hints.ForNodes, endpoint.Hints = []discoveryv1.ForNode{{Name: e.Node}}, &hints
	}
	return endpoint
}

// EndpointsOf returns those of a slice that may be offered.
func EndpointsOf(slice *discoveryv1.EndpointSlice) (endpoints []offer.Endpoint) {
	for _, e := range slice.Endpoints {
		if len(e.Addresses) == 0 {
			continue
		}
		address, err := netip.ParseAddr(e.Addresses[0]) // Kubernetes ignores the others
		if err != nil || !offer.Routable(address) || string(kubeapi.FamilyOf(address)) != string(slice.AddressType) {
			continue
		}
		endpoint := offer.Endpoint{Address: address, Host: ptr.Deref(e.Hostname, ""), Node: ptr.Deref(e.NodeName, "")}
		endpoint.Ready, endpoint.Terminating = ptr.Deref(e.Conditions.Ready, true), ptr.Deref(e.Conditions.Terminating, false)
		endpoint.Serving = ptr.Deref(e.Conditions.Serving, endpoint.Ready)
		if zone := ptr.Deref(e.Zone, ""); offer.IsLabelValue(zone) {
			endpoint.Zone = zone
		}
		if e.TargetRef != nil && e.TargetRef.Kind == remoteKind && offer.IsDomain(e.TargetRef.Name) {
			endpoint.Host = e.TargetRef.Name
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints
}

// recall rebuilds a peer's offer from what was imported of it, for a holder of the Lease that has yet to reach that peer.
func recall(id offer.ID, cluster string, imported []*discoveryv1.EndpointSlice) (recalled *offer.Offer) {
	for _, slice := range imported {
		if slice.Labels[mcs.LabelSourceCluster] != cluster {
			continue
		}
		o, err := offer.Parse(cluster, slice.Annotations[originAnnotation])
		if err != nil || o.ID != id || len(o.Groups) != 1 || string(o.Groups[0].Family) != string(slice.AddressType) {
			continue
		}
		if o.Groups[0].Endpoints = EndpointsOf(slice); recalled == nil {
			recalled = o
		} else {
			recalled.Groups = append(recalled.Groups, o.Groups[0])
		}
	}
	if recalled != nil {
		recalled.Normalize()
	}
	return recalled
}
