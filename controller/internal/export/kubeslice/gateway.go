package kubeslice

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "holdfast.dev/holdfast/controller/api/kubeslice/v1beta1"
	"holdfast.dev/holdfast/controller/internal/export"
	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/loadbalancer"
)

const (
	// gatewayLabel marks the LoadBalancer Service of an export with ingressEnabled, and that Service's EndpointSlices.
	gatewayLabel = "holdfast.dev/slice-ingress"

	daemonLabel, daemonName = "app.kubernetes.io/name", "holdfast"
)

var gatewayScope = frame.Scope{Labels: gatewayLabel}

// gatewayName has a digest, because users have Services whose names begin with "ingress-".
func gatewayName(key frame.Key) string {
	return fmt.Sprintf("ingress-%.40s-%.4x", strings.ReplaceAll(key.Name, ".", "-"), sha256.Sum256([]byte(key.Name)))
}

// gatewayService has no selector, since a Service's cannot hold expressions.
func gatewayService(object *api.ServiceExport, ports []offer.Port) *corev1.Service {
	return loadbalancer.ServiceFor(object, metav1.ObjectMeta{
		Namespace: object.Namespace, Name: gatewayName(frame.KeyOf(object)), Labels: map[string]string{gatewayLabel: "true"},
	}, export.ServicePorts(ports))
}

// planGateway puts a virtual IP before the pods, and offers it under each pod's name. Until there is one, it offers no address.
func (l *leader) planGateway(ctx context.Context, object *api.ServiceExport, p *plan, pods []offer.Endpoint) error {
	key := frame.KeyOf(object)
	desired := gatewayService(object, p.offer.Ports)
	live := l.gateways.Get(desired.Namespace, desired.Name)
	service, err := frame.Services.Apply(ctx, l.Env, exports.Ref(object), desired, live)
	if err != nil {
		if live == nil || !frame.Owns(exports.Ref(object), live) {
			return err
		}
		service = live // a refused change takes no address away
	}
	var backends []*discoveryv1.EndpointSlice
	for _, g := range groupsOf(pods, p.offer.Ports) {
		backends = append(backends, export.Slices(metav1.ObjectMeta{
			Namespace: key.Namespace, Name: service.Name + "-" + strings.ToLower(string(g.Family)),
			Labels: map[string]string{gatewayLabel: "true", discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: export.SliceManager},
		}, g, &p.offer.Terms)...)
	}
	err = errors.Join(err, export.ApplySlices(ctx, l.Env, exports.Ref(object), backends, l.backendsOf(key.String())))

	var addresses []netip.Addr
	var endpoints []offer.Endpoint
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		address, _ := netip.ParseAddr(ingress.IP) // no address is not routable
		if !offer.Routable(address) {
			continue
		}
		addresses = append(addresses, address)
		for _, pod := range pods {
			if pod.Address.Is4() == address.Is4() {
				endpoints = append(endpoints, offer.Endpoint{Address: address, Host: pod.Host, Ready: true, Serving: true})
			}
		}
	}
	p.offer.Groups = groupsOf(endpoints, p.offer.Ports)
	l.judgeGateway(object, p, service, addresses)
	return err
}

func (l *leader) judgeGateway(object *api.ServiceExport, p *plan, service *corev1.Service, addresses []netip.Addr) {
	key := frame.KeyOf(object)
	if len(addresses) == 0 {
		l.holders.forget(key)
		why := cmp.Or(loadbalancer.Refusal(service), "it needs the controller loadbalancer, and a pool with serviceAddresses")
		p.conclude(api.Pending, "WaitingForAddress", "the Service %s has no virtual IP yet: %s", service.Name, why)
		return
	}
	switch node, settled := l.holders.follow(key, addresses[0]); {
	case node != "":
		p.status.IngressGwPod = l.daemonOn(node)
	case !settled && object.Status.IngressGwPod.Name != "":
		p.status.IngressGwPod = object.Status.IngressGwPod
	default:
		p.conclude(api.Pending, "WaitingForHolder", "no node holds the virtual IP %s yet; `holdfast status` says why", addresses[0])
		return
	}
	p.conclude(api.Ready, "Exported", "the virtual IP %s is published as %s, in the slice %s", addresses[0], p.status.DNSName, object.Spec.Slice)
}

func (l *leader) isDaemon(pod *corev1.Pod) bool {
	return pod.Namespace == l.options.Namespace && pod.Labels[daemonLabel] == daemonName
}

// daemonOn gives the node's name if Holdfast runs there outside a pod. During an upgrade a node has two pods.
func (l *leader) daemonOn(node string) api.GatewayPod {
	pods := slices.DeleteFunc(l.pods.tagged(tag(l.options.Namespace, daemonLabel, daemonName)), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node })
	if len(pods) == 0 {
		return api.GatewayPod{Name: node}
	}
	rank := func(pod *corev1.Pod) string {
		return fmt.Sprint(pod.DeletionTimestamp != nil, !frame.PodReady(pod), pod.Name)
	}
	pod := slices.MinFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(rank(a), rank(b)) })
	return api.GatewayPod{Name: pod.Name, NsmIP: pod.Labels[nsmLabel]}
}

func (l *leader) removeGateway(ctx context.Context, key frame.Key) (err error) {
	l.holders.forget(key)
	if service := l.gateways.Get(key.Namespace, gatewayName(key)); service != nil {
		if owner, ok := exports.OwnerOf(service); ok && owner == key {
			err = frame.Services.Delete(ctx, l.Env, service)
		}
	}
	return errors.Join(err, export.ApplySlices(ctx, l.Env, corev1.ObjectReference{}, nil, l.backendsOf(key.String())))
}
