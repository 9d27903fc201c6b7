package loadbalancer

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
	"holdfast.dev/holdfast/controller/internal/usertext"
)

const (
	// Class is the loadBalancerClass of the Services that are served.
	Class = "holdfast.dev/vip"
	// Condition is the type of the Service condition that says whether it has the addresses that it asks for.
	Condition = "holdfast.dev/Assigned"

	poolAnnotation      = "holdfast.dev/pool"
	addressesAnnotation = "holdfast.dev/addresses"
	shareKeyAnnotation  = "holdfast.dev/share-key"

	// maxPerService is the most addresses that one Service can have.
	maxPerService = 16
)

// The fields that messages name.
const (
	poolField      = "annotation " + poolAnnotation
	addressesField = "annotation " + addressesAnnotation
	shareKeyField  = "annotation " + shareKeyAnnotation
	familiesField  = "spec.ipFamilies"
	specIPField    = "spec.loadBalancerIP"
)

var services = frame.Services.Trimmed(trimService)

func trimService(s *corev1.Service) *corev1.Service {
	trimmed := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: s.Name, Namespace: s.Namespace}}
	if s.Spec.Type != corev1.ServiceTypeLoadBalancer && meta.FindStatusCondition(s.Status.Conditions, Condition) == nil {
		return trimmed
	}
	trimmed.UID, trimmed.ResourceVersion, trimmed.CreationTimestamp, trimmed.Status = s.UID, s.ResourceVersion, s.CreationTimestamp, s.Status
	for _, key := range []string{poolAnnotation, addressesAnnotation, shareKeyAnnotation} {
		if value := s.Annotations[key]; value != "" {
			if trimmed.Annotations == nil {
				trimmed.Annotations = map[string]string{}
			}
			trimmed.Annotations[key] = value
		}
	}
	trimmed.Spec = corev1.ServiceSpec{
		Type: s.Spec.Type, LoadBalancerClass: s.Spec.LoadBalancerClass, LoadBalancerIP: s.Spec.LoadBalancerIP,
		ExternalTrafficPolicy: s.Spec.ExternalTrafficPolicy, IPFamilies: s.Spec.IPFamilies, IPFamilyPolicy: s.Spec.IPFamilyPolicy,
	}
	for _, port := range s.Spec.Ports {
		trimmed.Spec.Ports = append(trimmed.Spec.Ports, corev1.ServicePort{Protocol: port.Protocol, Port: port.Port})
	}
	return trimmed
}

// matters is false for what trimService reduced to a name.
func matters(s *corev1.Service) bool { return s.Spec.Type != "" }

// service is a cached Service with its status read.
type service struct {
	*corev1.Service
	ours bool
	// has is what its status publishes, whoever wrote that. It is sorted, like every list of addresses here.
	has []netip.Addr
	// said is our condition, or zero.
	said verdict
	// reserved is what that condition reserves.
	reserved []netip.Addr
	// established says that the condition vouches for has.
	established bool
}

// readServices returns those that matter, oldest first.
func readServices(objects []*corev1.Service, byDefault bool) (all []*service) {
	for _, object := range objects {
		if matters(object) {
			all = append(all, readService(object, byDefault))
		}
	}
	slices.SortFunc(all, func(a, b *service) int {
		if order := a.CreationTimestamp.Compare(b.CreationTimestamp.Time); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return all
}

func readService(object *corev1.Service, byDefault bool) *service {
	s := &service{Service: object}
	if class := s.Spec.LoadBalancerClass; s.Spec.Type == corev1.ServiceTypeLoadBalancer {
		s.ours = class == nil && byDefault || class != nil && *class == Class
	}
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		if address, err := clusterconfig.ParseIP(ingress.IP); err == nil && len(s.has) < maxPerService {
			s.has = append(s.has, address)
		}
	}
	s.has = sorted(s.has)
	if condition := meta.FindStatusCondition(s.Status.Conditions, Condition); condition != nil {
		s.said = verdict{reason(condition.Reason), condition.Message}
		s.reserved, s.established = s.said.reserves(), s.said.vouchesFor(s.has)
	}
	return s
}

func (s *service) String() string { return s.Namespace + "/" + s.Name }

func (s *service) pool() string     { return s.Annotations[poolAnnotation] }
func (s *service) shareKey() string { return s.Annotations[shareKeyAnnotation] }

func (s *service) local() bool {
	return s.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

func (s *service) namesAddresses() bool {
	return s.Annotations[addressesAnnotation] != "" || s.Spec.LoadBalancerIP != ""
}

// request returns the addresses that a Service names, if any, and the field that does.
func (s *service) request() (addresses []netip.Addr, field string, fault verdict) {
	for _, source := range [][2]string{{specIPField, s.Spec.LoadBalancerIP}, {addressesField, s.Annotations[addressesAnnotation]}} {
		if source[1] == "" {
			continue
		}
		listed, err := parseAddresses(source[1])
		if err != nil {
			return nil, "", refuse(invalidRequest, "%s: %v.", source[0], err)
		}
		for _, address := range listed {
			if !slices.Contains(s.families(), kubeapi.FamilyOf(address)) {
				return nil, "", refuse(invalidRequest, "%s: %s is an %s address, but %s lacks that family.", source[0], address, kubeapi.FamilyOf(address), familiesField)
			}
		}
		if addresses != nil && !slices.Equal(addresses, listed) {
			return nil, "", refuse(invalidRequest, "%s and %s differ; set only one.", field, source[0])
		}
		addresses, field = listed, source[0]
	}
	return addresses, field, verdict{}
}

func parseAddresses(list string) (addresses []netip.Addr, err error) {
	for text := range strings.SplitSeq(list, ",") {
		address, err := clusterconfig.ParseIP(text)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s %w", usertext.Quote(text), err)
		case len(addresses) == maxPerService:
			return nil, fmt.Errorf("lists more than %d addresses", maxPerService)
		}
		addresses = append(addresses, address)
	}
	return sorted(addresses), nil
}

func (s *service) sameGroup(other *service) bool {
	return other.ours && s.shareKey() != "" && s.shareKey() == other.shareKey() && s.Namespace == other.Namespace
}

// clash returns a port that both Services have.
func (s *service) clash(other *service) (port corev1.ServicePort, found bool) {
	for _, port := range s.Spec.Ports {
		if slices.ContainsFunc(other.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port.Port && p.Protocol == port.Protocol }) {
			return port, true
		}
	}
	return port, false
}

func (s *service) sharesWith(other *service) bool {
	if !s.sameGroup(other) {
		return false
	}
	_, clashes := s.clash(other)
	return !clashes
}

// tenancy lists the Services that have each address by right.
type tenancy map[netip.Addr][]*service

// tenancyOf settles what the statuses claim. Where they disagree, because one was written by hand or an
// edit ended a sharing, an assignment of ours beats any other, and then the older Service the younger.
func tenancyOf(all []*service) tenancy {
	tenants := tenancy{}
	for _, established := range []bool{true, false} {
		for _, s := range all {
			if !s.ours || s.established != established {
				continue
			}
			for _, address := range s.has {
				if !slices.ContainsFunc(tenants[address], func(other *service) bool { return !s.sharesWith(other) }) {
					tenants[address] = append(tenants[address], s)
				}
			}
		}
	}
	return tenants
}

func (t tenancy) addresses() []netip.Addr { return slices.SortedFunc(maps.Keys(t), netip.Addr.Compare) }

func sorted(addresses []netip.Addr) []netip.Addr {
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}
