package accessbinding

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"holdfast.dev/holdfast/controller/api/devops/v1beta1"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/loadbalancer"
)

// sliceSize is the most endpoints that the API server accepts in one EndpointSlice.
const sliceSize = 1000

// reason is that of an Event.
type reason string

const (
	reasonReady             reason = "Ready"
	reasonInvalidSpec       reason = "InvalidSpec"
	reasonNoDeployment      reason = "DeploymentNotFound"
	reasonNotAllowed        reason = "NotAllowed"
	reasonNoPorts           reason = "NoPorts"
	reasonServiceRefused    reason = "ServiceRefused"
	reasonWaitingForAddress reason = "WaitingForAddress"
	reasonWaitingForPod     reason = "WaitingForPod"
)

// verdict is where a binding stands.
type verdict struct {
	reason                reason
	message               string
	serviceURL, accessURL string
}

func because(why reason, format string, arguments ...any) *verdict {
	return &verdict{reason: why, message: fmt.Sprintf(format, arguments...)}
}

func (v *verdict) stage() v1beta1.Stage {
	switch v.reason {
	case reasonReady:
		return v1beta1.StageReady
	case reasonNoDeployment, reasonWaitingForAddress, reasonWaitingForPod:
		return v1beta1.StagePending
	default:
		return v1beta1.StageFailed
	}
}

func (v *verdict) event() frame.Event {
	warning := v.stage() == v1beta1.StageFailed || v.reason == reasonNoDeployment
	return frame.Event{Warning: warning, Reason: string(v.reason), Message: v.message}
}

// objection says why a binding cannot be served, or is nil. The Deployment is nil if there is none.
func objection(binding *v1beta1.AccessBinding, deployment *appsv1.Deployment, domain string) *verdict {
	target, host := targetOf(binding), hostName(binding, domain)
	tooLong := func(label string) bool { return len(label) > validation.DNS1123LabelMaxLength }
	switch {
	case len(host) > validation.DNS1123SubdomainMaxLength || slices.ContainsFunc(strings.Split(host, "."), tooLong):
		return because(reasonInvalidSpec, "metadata.name: too long for a DNS name, which has at most 63 characters between dots and 253 in all")
	case len(validation.IsDNS1123Label(target.Namespace)) > 0:
		return because(reasonInvalidSpec, "spec.namespace: %.80q is not a valid name for a namespace", target.Namespace)
	case len(validation.IsDNS1123Subdomain(target.Name)) > 0:
		return because(reasonInvalidSpec, "spec.deployment: %.80q is not a valid name for a Deployment", target.Name)
	case target.Namespace != binding.Namespace && !consents(deployment, binding.Namespace):
		// One answer for both cases, so that a tenant cannot learn what another namespace runs.
		return because(reasonNotAllowed, "spec.namespace: the Deployment %s does not exist, or does not list %q in its annotation %s",
			target, binding.Namespace, consentAnnotation)
	case deployment == nil:
		return because(reasonNoDeployment, "spec.deployment: there is no Deployment %s", target)
	}
	ports := servicePorts(deployment)
	switch {
	case len(ports) == 0:
		return because(reasonNoPorts, "spec.deployment: the Deployment %s declares no containerPort", target)
	case binding.Spec.Port != 0 && !slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.Port == binding.Spec.Port }):
		return because(reasonInvalidSpec, "spec.port: the Deployment %s has no containerPort %d", target, binding.Spec.Port)
	}
	return nil
}

func consents(deployment *appsv1.Deployment, namespace string) bool {
	separates := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	return deployment != nil && slices.Contains(strings.FieldsFunc(deployment.Annotations[consentAnnotation], separates), namespace)
}

// servicePorts has each container port once. Containers may repeat a number or a name, and a Service may not.
func servicePorts(deployment *appsv1.Deployment) (ports []corev1.ServicePort) {
	for _, declared := range frame.ContainerPorts(&deployment.Spec.Template.Spec) {
		port := corev1.ServicePort{
			Name: declared.Name, Protocol: cmp.Or(declared.Protocol, corev1.ProtocolTCP),
			Port: declared.ContainerPort, TargetPort: intstr.FromInt32(declared.ContainerPort),
		}
		if slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.Port == port.Port && p.Protocol == port.Protocol }) {
			continue
		}
		for n := 0; port.Name == "" || slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.Name == port.Name }); n++ {
			port.Name = strings.TrimSuffix(fmt.Sprintf("%s-%d-%d", strings.ToLower(string(port.Protocol)), port.Port, n), "-0")
		}
		ports = append(ports, port)
	}
	return ports
}

// desiredService has no selector if the Deployment's has expressions, which a Service cannot hold.
func desiredService(binding *v1beta1.AccessBinding, deployment *appsv1.Deployment) *corev1.Service {
	service := loadbalancer.ServiceFor(binding, metav1.ObjectMeta{
		Namespace: deployment.Namespace, Name: serviceName(frame.KeyOf(binding), deployment.Namespace), Labels: map[string]string{madeLabel: "true"},
	}, servicePorts(deployment))
	if selector := deployment.Spec.Selector; selector != nil && len(selector.MatchExpressions) == 0 {
		service.Spec.Selector = selector.MatchLabels
	}
	return service
}

// desiredSlices lists the pods of a Service without a selector, as Kubernetes does for one with.
func desiredSlices(service *corev1.Service, pods []*corev1.Pod) []*discoveryv1.EndpointSlice {
	if len(service.Spec.Selector) > 0 {
		return nil
	}
	return slices.Concat(
		familySlices(service, pods, discoveryv1.AddressTypeIPv4, netip.Addr.Is4, ""),
		familySlices(service, pods, discoveryv1.AddressTypeIPv6, netip.Addr.Is6, "-v6"))
}

func familySlices(service *corev1.Service, pods []*corev1.Pod, family discoveryv1.AddressType, inFamily func(netip.Addr) bool, suffix string) (all []*discoveryv1.EndpointSlice) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !podAddress(pod, inFamily).IsValid() })
	for chunk := range slices.Chunk(pods, sliceSize) {
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: service.Namespace, Name: fmt.Sprintf("%s-%d%s", service.Name, len(all), suffix),
				Labels: map[string]string{madeLabel: "true", discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: sliceManager},
			},
			AddressType: family,
		}
		for _, port := range service.Spec.Ports {
			slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &port.Port})
		}
		for _, pod := range chunk {
			endpoint := discoveryv1.Endpoint{
				Addresses: []string{podAddress(pod, inFamily).String()}, TargetRef: new(frame.Pods.Ref(pod)),
				Conditions: discoveryv1.EndpointConditions{
					Ready: new(frame.PodReady(pod)), Serving: new(frame.PodServing(pod)), Terminating: new(pod.DeletionTimestamp != nil),
				},
			}
			if pod.Spec.NodeName != "" {
				endpoint.NodeName = &pod.Spec.NodeName
			}
			slice.Endpoints = append(slice.Endpoints, endpoint)
		}
		all = append(all, slice)
	}
	return all
}

// podAddress is a pod's first address that suits. One that has ended has none, since another pod may have it by now.
func podAddress(pod *corev1.Pod, suits func(netip.Addr) bool) netip.Addr {
	if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
		for _, entry := range pod.Status.PodIPs {
			if address, err := netip.ParseAddr(entry.IP); err == nil && suits(address) {
				return address
			}
		}
	}
	return netip.Addr{}
}

// backend keeps to the current pod while it is ready, so that the status changes only when it must.
func backend(pods []*corev1.Pod, port int32, current string) (chosen string) {
	shown, _ := netip.ParseAddrPort(current) // if it is no address, it matches no pod
	for _, pod := range pods {
		address := cmp.Or(podAddress(pod, netip.Addr.Is4), podAddress(pod, netip.Addr.Is6))
		if frame.PodReady(pod) && (chosen == "" || address == shown.Addr()) {
			chosen = netip.AddrPortFrom(address, uint16(port)).String()
		}
	}
	return chosen
}
