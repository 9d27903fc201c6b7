package frame

import (
	"context"
	"fmt"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

const (
	fieldManager   = "holdfast"
	requestTimeout = 10 * time.Second
)

// Resource describes a resource, which must be namespaced unless it is only watched. Declare each once, so that its watches are shared.
type Resource[T kubeapi.Object] struct {
	Kind schema.GroupVersionKind
	// Plural is the name in URLs and in RBAC rules.
	Plural string
	// List is an empty list of T.
	List runtime.Object
	// Trim drops what need not be cached. managedFields and kubectl's copy of the object are always dropped.
	Trim func(T) T
}

// The resources that several kinds use.
var (
	Services = &Resource[*corev1.Service]{
		Kind: corev1.SchemeGroupVersion.WithKind("Service"), Plural: "services", List: &corev1.ServiceList{},
	}
	EndpointSlices = &Resource[*discoveryv1.EndpointSlice]{
		Kind: discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"), Plural: "endpointslices", List: &discoveryv1.EndpointSliceList{},
	}
	// Secrets can be watched in one namespace only.
	Secrets = &Resource[*corev1.Secret]{
		Kind: corev1.SchemeGroupVersion.WithKind("Secret"), Plural: "secrets", List: &corev1.SecretList{},
	}
	// Pods keep their labels, node, ports, addresses, phase and Ready condition.
	Pods = &Resource[*corev1.Pod]{
		Kind: corev1.SchemeGroupVersion.WithKind("Pod"), Plural: "pods", List: &corev1.PodList{}, Trim: trimPod,
	}
)

// Trimmed declares the resource again, for watches that keep less of it.
func (r *Resource[T]) Trimmed(trim func(T) T) *Resource[T] {
	return &Resource[T]{Kind: r.Kind, Plural: r.Plural, List: r.List, Trim: trim}
}

func trimPod(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: pod.Name, Namespace: pod.Namespace, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
			Labels: pod.Labels, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Spec:   corev1.PodSpec{NodeName: pod.Spec.NodeName},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, PodIPs: pod.Status.PodIPs, HostIP: pod.Status.HostIP},
	}
	if ports := ContainerPorts(&pod.Spec); len(ports) > 0 {
		trimmed.Spec.Containers = []corev1.Container{{Ports: ports}}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			trimmed.Status.Conditions = []corev1.PodCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	return trimmed
}

// ContainerPorts lists the ports of a pod's containers, then those of its sidecars.
func ContainerPorts(pod *corev1.PodSpec) (ports []corev1.ContainerPort) {
	for i := range pod.Containers {
		ports = append(ports, pod.Containers[i].Ports...)
	}
	for i := range pod.InitContainers {
		if c := &pod.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			ports = append(ports, c.Ports...)
		}
	}
	return ports
}

// PodReady reports whether a pod should get new connections.
func PodReady(pod *corev1.Pod) bool { return PodServing(pod) && pod.DeletionTimestamp == nil }

// PodServing reports whether a pod passes its probes, even if it is being deleted.
func PodServing(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue && pod.Status.PodIP != ""
		}
	}
	return false
}

func (r *Resource[T]) empty() T {
	object, _ := reflect.TypeAssert[T](reflect.New(reflect.TypeFor[T]().Elem()))
	return object
}

func isNil[T kubeapi.Object](object T) bool { return reflect.ValueOf(object).IsNil() }

// Client is for the requests that the frame has no helper for. Built-in types travel as protobuf.
func (r *Resource[T]) Client(env *Env) rest.Interface {
	f := env.frame
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.clients[r.Kind] == nil {
		contentType := runtime.ContentTypeJSON
		if _, ok := any(r.empty()).(interface{ Unmarshal([]byte) error }); ok && builtIn(r.Kind.Group) {
			contentType = runtime.ContentTypeProtobuf
		}
		client, err := f.client.For(r.Kind, r.empty(), r.List, contentType)
		if err != nil { // the same settings have made a client before
			panic(fmt.Errorf("a client for %s: %w", r.Plural, err))
		}
		f.clients[r.Kind] = client
	}
	return f.clients[r.Kind]
}

func builtIn(group string) bool {
	return group == corev1.GroupName || group == "apps" || group == discoveryv1.GroupName
}

func (r *Resource[T]) at(request *rest.Request, namespace, name string) *rest.Request {
	return request.Namespace(namespace).Resource(r.Plural).Name(name).Timeout(requestTimeout)
}

func (r *Resource[T]) do(ctx context.Context, request *rest.Request) (T, error) {
	object := r.empty()
	if err := request.Do(ctx).Into(object); err != nil {
		var none T
		return none, err
	}
	return object, nil
}

// Get reads an object from the API server, past the cache. It returns nil if there is none.
func (r *Resource[T]) Get(ctx context.Context, env *Env, namespace, name string) (T, error) {
	object, err := r.do(ctx, r.at(r.Client(env).Get(), namespace, name))
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return object, err
}

// Create makes an object that must never be overwritten.
func (r *Resource[T]) Create(ctx context.Context, env *Env, object T) (T, error) {
	return r.do(ctx, r.Client(env).Post().Namespace(object.GetNamespace()).Resource(r.Plural).
		Param("fieldManager", fieldManager).Timeout(requestTimeout).Body(object))
}

// Delete removes this very object, and not a later one of the same name.
func (r *Resource[T]) Delete(ctx context.Context, env *Env, object T) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(object.GetUID()))}
	err := r.at(r.Client(env).Delete(), object.GetNamespace(), object.GetName()).Body(options).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Ref names an object as the owner of others, or as the subject of Events.
func (r *Resource[T]) Ref(object T) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: r.Kind.GroupVersion().String(), Kind: r.Kind.Kind,
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
	}
}
