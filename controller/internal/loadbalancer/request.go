package loadbalancer

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ServiceFor returns the Service by which another controller asks for virtual IPs, in each family that there is.
// The owner's annotations choose the pool and the addresses.
func ServiceFor(owner metav1.Object, metadata metav1.ObjectMeta, ports []corev1.ServicePort) *corev1.Service {
	for _, key := range []string{poolAnnotation, addressesAnnotation} {
		if value, ok := owner.GetAnnotations()[key]; ok {
			metav1.SetMetaDataAnnotation(&metadata, key, value)
		}
	}
	return &corev1.Service{ObjectMeta: metadata, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new(Class), AllocateLoadBalancerNodePorts: new(false),
		IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack), Ports: ports,
	}}
}

// Refusal says why a Service does not get what it asks for, or is empty.
func Refusal(service *corev1.Service) string {
	if c := meta.FindStatusCondition(service.Status.Conditions, Condition); c != nil && c.Status == metav1.ConditionFalse {
		return c.Message
	}
	return ""
}
