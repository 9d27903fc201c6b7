package offer

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

const (
	// MaxPorts is the most that an EndpointSlice may have.
	MaxPorts = 100
	// MaxMetadata bounds the exported labels and annotations, since every imported EndpointSlice has a copy.
	MaxMetadata = 16 << 10
	// maxGroups bounds the EndpointSlices that a small offer can ask for.
	maxGroups          = 100
	maxAffinitySeconds = 86400
)

// IsLabel reports whether a name is one DNS label, in lower case.
func IsLabel(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

// IsDomain reports whether a name is DNS labels joined by dots.
func IsDomain(name string) bool {
	return len(name) <= validation.DNS1123SubdomainMaxLength &&
		!slices.ContainsFunc(strings.Split(name, "."), func(label string) bool { return !IsLabel(label) })
}

// IsLabelValue reports whether a text may be the value of a Kubernetes label.
func IsLabelValue(text string) bool { return len(validation.IsValidLabelValue(text)) == 0 }

// ValidLabel reports whether the API server would accept a label.
func ValidLabel(key, value string) bool { return isQualified(key) && IsLabelValue(value) }

// ValidAnnotation reports whether the API server would accept an annotation.
func ValidAnnotation(key, _ string) bool { return isQualified(strings.ToLower(key)) }

func isQualified(name string) bool { return len(validation.IsQualifiedName(name)) == 0 }

// IsProtocol reports whether a Service may have the protocol.
func IsProtocol(p corev1.Protocol) bool {
	return p == corev1.ProtocolTCP || p == corev1.ProtocolUDP || p == corev1.ProtocolSCTP
}

// IsPort reports whether a number is a port's.
func IsPort(number int32) bool { return len(validation.IsValidPortNum(int(number))) == 0 }

// Routable is false for what would lead a client to itself or its own link, such as loopback and link-local addresses.
func Routable(address netip.Addr) bool {
	return address.IsGlobalUnicast() && address.Zone() == "" && !address.Is4In6()
}

// MetadataSize is what MaxMetadata bounds.
func (t *Terms) MetadataSize() (size int) {
	for _, entries := range []map[string]string{t.Labels, t.Annotations} {
		for key, value := range entries {
			size += len(key) + len(value)
		}
	}
	return size
}

// Check names the first part of an offer that no cluster may act on.
func (o *Offer) Check() error {
	switch {
	case !IsLabel(o.Namespace) || !IsDomain(o.Name) || o.Front == MCS && !IsLabel(o.Name):
		return errors.New("its name or namespace is not valid")
	case o.Front == KubeSlice && (o.Slice == "" || !o.Headless) || o.Front == MCS && o.Slice != "":
		return errors.New("its slice or type does not suit its kind")
	case o.Created <= 0:
		return errors.New("it has no time of creation")
	case len(o.Groups) > maxGroups:
		return errors.New("its endpoints have too many different sets of ports")
	}
	if err := o.check(); err != nil {
		return err
	}
	for _, g := range o.Groups {
		if err := g.check(o.Ports); err != nil {
			return err
		}
	}
	return nil
}

func (t *Terms) check() error {
	switch {
	case len(t.Ports) > MaxPorts:
		return errors.New("it has more than 100 ports")
	case len(t.Ports) == 0 && !t.Headless:
		return errors.New("it has no port")
	case slices.ContainsFunc(t.Ports, func(p Port) bool {
		return !IsPort(p.Number) || !IsProtocol(p.Protocol) || p.Name != "" && !IsLabel(p.Name) || p.AppProtocol != "" && !isQualified(p.AppProtocol)
	}):
		return errors.New("a port is not valid")
	case len(t.Families) > 2 || len(t.Families) == 0 && !t.Headless || slices.ContainsFunc(t.Families, notFamily):
		return errors.New("its IP families are not valid")
	case !slices.Contains([]corev1.ServiceAffinity{"", corev1.ServiceAffinityNone, corev1.ServiceAffinityClientIP}, t.Affinity),
		t.AffinitySeconds < 0 || t.AffinitySeconds > maxAffinitySeconds, t.AffinitySeconds > 0 && t.Affinity != corev1.ServiceAffinityClientIP:
		return errors.New("its session affinity is not valid")
	case !slices.Contains([]corev1.ServiceInternalTrafficPolicy{"", corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal}, t.TrafficPolicy),
		t.TrafficDistribution != "" && !isQualified(t.TrafficDistribution):
		return errors.New("its traffic policy or distribution is not valid")
	case t.MetadataSize() > MaxMetadata || !all(t.Labels, ValidLabel) || !all(t.Annotations, ValidAnnotation):
		return errors.New("its labels or annotations are not valid")
	}
	return nil
}

func (g Group) check(ports []Port) error {
	switch {
	case notFamily(g.Family):
		return errors.New("an IP family is not valid")
	case len(g.Routes) > len(ports), slices.ContainsFunc(g.Routes, func(r Route) bool {
		return !IsPort(r.Target) || !slices.ContainsFunc(ports, func(p Port) bool { return p.Socket == r.Socket })
	}):
		return errors.New("an endpoint's port is not valid")
	}
	for _, e := range g.Endpoints {
		if !Routable(e.Address) || kubeapi.FamilyOf(e.Address) != g.Family {
			return errors.New("an endpoint's address is not a routable one of its family")
		}
		if e.Host != "" && !IsDomain(e.Host) || !IsLabelValue(e.Zone) {
			return errors.New("an endpoint's name or zone is not valid")
		}
	}
	return nil
}

func notFamily(f corev1.IPFamily) bool { return f != corev1.IPv4Protocol && f != corev1.IPv6Protocol }

func all(entries map[string]string, valid func(key, value string) bool) bool {
	for key, value := range entries {
		if !valid(key, value) {
			return false
		}
	}
	return true
}
