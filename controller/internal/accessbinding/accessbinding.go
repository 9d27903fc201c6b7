// Package accessbinding gives the Deployment of each AccessBinding a LoadBalancer Service and a DNS name.
package accessbinding

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"holdfast.dev/holdfast/controller/api/devops/v1beta1"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/zone"
)

const (
	consentAnnotation = "holdfast.dev/allow-bindings-from"
	// madeLabel marks what this controller made, so that it watches nothing else of those resources.
	madeLabel    = "holdfast.dev/access-binding"
	sliceManager = "holdfast.dev"
)

var (
	bindings = &frame.Resource[*v1beta1.AccessBinding]{
		Kind: v1beta1.GroupVersion.WithKind("AccessBinding"), Plural: "accessbindings", List: &v1beta1.AccessBindingList{},
	}
	deployments = &frame.Resource[*appsv1.Deployment]{
		Kind: appsv1.SchemeGroupVersion.WithKind("Deployment"), Plural: "deployments", List: &appsv1.DeploymentList{}, Trim: trimDeployment,
	}
	made = frame.Scope{Labels: madeLabel}
	// Kubernetes copies a Service's labels to the slices that it makes itself.
	madeSlices = frame.Scope{Labels: madeLabel + "," + discoveryv1.LabelManagedBy + "=" + sliceManager}
)

func trimDeployment(d *appsv1.Deployment) *appsv1.Deployment {
	trimmed := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: d.Name, Namespace: d.Namespace, UID: d.UID, ResourceVersion: d.ResourceVersion},
		Spec:       appsv1.DeploymentSpec{Selector: d.Spec.Selector},
	}
	if consent, ok := d.Annotations[consentAnnotation]; ok {
		trimmed.Annotations = map[string]string{consentAnnotation: consent}
	}
	trimmed.Spec.Template.Spec.Containers = []corev1.Container{{Ports: frame.ContainerPorts(&d.Spec.Template.Spec)}}
	return trimmed
}

// Kind returns the controller. Unless publish is nil, every node follows the names and gives it each new set.
func Kind(name, domain string, publish func(zone.Zone)) frame.Kind {
	kind := frame.Kind{Name: name, Lead: func(ctx context.Context, env *frame.Env) error { return lead(ctx, env, domain) }}
	if publish != nil {
		kind.Follow = func(ctx context.Context, env *frame.Env) error { return followNames(ctx, env, domain, publish) }
	}
	return kind
}

func followNames(ctx context.Context, env *frame.Env, domain string, publish func(zone.Zone)) error {
	queue := frame.NewQueue(ctx, env)
	all := bindings.Watch(ctx, env, frame.Scope{}, func(*v1beta1.AccessBinding) { queue.Add(frame.Key{}) })
	if !frame.WaitSynced(ctx, all) {
		return nil
	}
	services := frame.Services.Watch(ctx, env, made, func(*corev1.Service) { queue.Add(frame.Key{}) })
	if !frame.WaitSynced(ctx, services) {
		return nil
	}
	var last map[string][]netip.Addr
	queue.Add(frame.Key{})
	queue.Run(ctx, 1, func(context.Context, frame.Key) error {
		if hosts := hostsOf(all.All(), services.Get, domain); last == nil || !maps.EqualFunc(hosts, last, slices.Equal) {
			last = hosts
			publish(zone.Zone{Domain: domain, Hosts: hosts})
		}
		return nil
	})
	return nil
}

// hostsOf goes from each binding to its Service, never the other way, so no label on a Service can claim a name.
func hostsOf(all []*v1beta1.AccessBinding, service func(namespace, name string) *corev1.Service, domain string) map[string][]netip.Addr {
	hosts := map[string][]netip.Addr{}
	for _, binding := range all {
		namespace := targetOf(binding).Namespace
		own := service(namespace, serviceName(frame.KeyOf(binding), namespace))
		if own == nil || binding.DeletionTimestamp != nil || !frame.Owns(bindings.Ref(binding), own) {
			continue
		}
		if addresses := addressesOf(own); len(addresses) > 0 {
			hosts[hostName(binding, domain)] = addresses
		}
	}
	return hosts
}

func addressesOf(service *corev1.Service) (addresses []netip.Addr) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if address, err := netip.ParseAddr(ingress.IP); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// targetOf names the binding's Deployment.
func targetOf(binding *v1beta1.AccessBinding) frame.Key {
	return frame.Key{Namespace: cmp.Or(binding.Spec.Namespace, binding.Namespace), Name: cmp.Or(binding.Spec.Deployment, binding.Name)}
}

func hostName(binding *v1beta1.AccessBinding, domain string) string {
	return binding.Name + "." + binding.Namespace + "." + domain
}

// serviceName has a prefix, because a Service named like the Deployment is usually there already.
func serviceName(binding frame.Key, namespace string) string {
	name := "access-" + binding.Name
	if namespace == binding.Namespace && len(validation.IsDNS1035Label(name)) == 0 {
		return name
	}
	sum := sha256.Sum256([]byte(binding.String()))
	return fmt.Sprintf("%.52s-%x", strings.ReplaceAll(name, ".", "-"), sum[:5])
}

// madeFor goes by the name as well, so that a user's copy of a Service or an EndpointSlice is left alone.
func madeFor(binding frame.Key, object metav1.Object) bool {
	owner, ok := bindings.OwnerOf(object)
	return ok && owner == binding &&
		cmp.Or(object.GetLabels()[discoveryv1.LabelServiceName], object.GetName()) == serviceName(binding, object.GetNamespace())
}
