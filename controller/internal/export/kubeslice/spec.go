package kubeslice

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	api "holdfast.dev/holdfast/controller/api/kubeslice/v1beta1"
	"holdfast.dev/holdfast/controller/internal/export"
	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

// maxDNSName leaves room for a dot, a cluster id, a dot and a shortened pod name.
const maxDNSName = 253 - 1 - 63 - 1 - 31

// fault is what is wrong with a spec, as an Event says it.
type fault struct{ reason, message string }

func faultf(reason, format string, arguments ...any) *fault {
	return &fault{reason, fmt.Sprintf(format, arguments...)}
}

func readSpec(object *api.ServiceExport) (labels.Selector, []offer.Port, *fault) {
	spec := &object.Spec
	switch name := export.DNSName(frame.KeyOf(object), domain); {
	case !offer.IsDomain(name) || len(name) > maxDNSName:
		return nil, nil, faultf("InvalidName", "metadata.name: too long for the DNS name, which may have 63 characters between dots and %d in all", maxDNSName)
	case spec.Slice == "" || !offer.IsLabelValue(spec.Slice):
		return nil, nil, faultf("InvalidSlice", "spec.slice: %.80q is not a name of up to 63 letters, digits, dashes, dots and underscores", spec.Slice)
	case spec.Selector == nil:
		return nil, nil, faultf("InvalidSelector", "spec.selector: is missing")
	case len(spec.Ports) > offer.MaxPorts:
		return nil, nil, faultf("InvalidPort", "spec.ports: has more than %d", offer.MaxPorts)
	case len(spec.Ports) == 0 && spec.IngressEnabled:
		return nil, nil, faultf("InvalidPort", "spec.ports: a virtual IP needs at least one")
	}
	selector, err := readSelector(spec.Selector)
	if err != nil {
		return nil, nil, faultf("InvalidSelector", "spec.selector: %v", err)
	}
	var ports []offer.Port
	for i, p := range spec.Ports {
		port := offer.Port{Name: strings.ToLower(p.Name), Socket: offer.Socket{Protocol: cmp.Or(p.Protocol, corev1.ProtocolTCP), Number: p.ContainerPort}}
		switch {
		case port.Number == 0: // which is also how a number beyond int32 is read
			return nil, nil, faultf("InvalidPort", "spec.ports[%d].containerPort: is not between 1 and 65535", i)
		case !offer.IsPort(port.Number):
			return nil, nil, faultf("InvalidPort", "spec.ports[%d].containerPort: %d is not between 1 and 65535", i, port.Number)
		case !offer.IsProtocol(port.Protocol):
			return nil, nil, faultf("InvalidProtocol", "spec.ports[%d].protocol: %.80q is not TCP, UDP or SCTP", i, port.Protocol)
		case port.Name != "" && !offer.IsLabel(port.Name):
			return nil, nil, faultf("InvalidPort", "spec.ports[%d].name: %.80q is not a DNS label", i, p.Name)
		case !slices.ContainsFunc(ports, func(other offer.Port) bool { return other.Socket == port.Socket }):
			ports = append(ports, port)
		}
	}
	return selector, ports, nil
}

// readSelector always names the same fault first, which the library does not: it ranges over a map.
func readSelector(selector *metav1.LabelSelector) (labels.Selector, error) {
	ordered := &metav1.LabelSelector{}
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		ordered.MatchExpressions = append(ordered.MatchExpressions, metav1.LabelSelectorRequirement{
			Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{selector.MatchLabels[key]},
		})
	}
	ordered.MatchExpressions = append(ordered.MatchExpressions, selector.MatchExpressions...)
	return metav1.LabelSelectorAsSelector(ordered)
}

func exposedPorts(ports []api.ServicePort) string {
	texts := make([]string, len(ports))
	for i, p := range ports {
		texts[i] = fmt.Sprintf("%d/%s", p.ContainerPort, cmp.Or(p.Protocol, corev1.ProtocolTCP))
	}
	return strings.Join(texts, ",")
}

// describePods returns the status entry and the endpoints of each ready pod. suffix follows the pod's name in DNS.
func describePods(pods []*corev1.Pod, suffix string) (entries []api.Pod, endpoints []offer.Endpoint) {
	for _, pod := range pods {
		if phase := pod.Status.Phase; !frame.PodReady(pod) || phase == corev1.PodSucceeded || phase == corev1.PodFailed {
			continue
		}
		host, before := pod.Name, len(endpoints)
		if !offer.IsDomain(host + "." + suffix) {
			host = fmt.Sprintf("%.20s-%.5x", strings.ReplaceAll(host, ".", "-"), sha256.Sum256([]byte(host)))
		}
		for _, entry := range pod.Status.PodIPs {
			if address, err := netip.ParseAddr(entry.IP); err == nil && offer.Routable(address) {
				endpoints = append(endpoints, offer.Endpoint{Address: address, Host: host, Ready: true, Serving: true, Node: pod.Spec.NodeName})
			}
		}
		if len(endpoints) > before {
			entries = append(entries, api.Pod{Name: pod.Name, PodIP: pod.Status.PodIP, DNSName: host + "." + suffix, NsmIP: pod.Labels[nsmLabel]})
		}
	}
	return entries, endpoints
}

// groupsOf has a group for each family that has an endpoint.
func groupsOf(endpoints []offer.Endpoint, ports []offer.Port) (groups []offer.Group) {
	for _, family := range []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol} {
		g := offer.Group{Family: family}
		for _, port := range ports {
			g.Routes = append(g.Routes, offer.Route{Socket: port.Socket, Target: port.Number})
		}
		g.Endpoints = slices.DeleteFunc(slices.Clone(endpoints), func(e offer.Endpoint) bool { return kubeapi.FamilyOf(e.Address) != family })
		if len(g.Endpoints) > 0 {
			groups = append(groups, g)
		}
	}
	return groups
}
