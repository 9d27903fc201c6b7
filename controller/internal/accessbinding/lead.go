package accessbinding

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"holdfast.dev/holdfast/controller/api/devops/v1beta1"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
	"holdfast.dev/holdfast/controller/internal/loadbalancer"
)

const (
	workers = 4
	// No watch of ours sees a taken name come free, or a quota or a policy change, so those are tried again.
	foreignRetry = 5 * time.Second
	refusalRetry = 30 * time.Second
)

// leader is the controller for one term of the Lease.
type leader struct {
	env    *frame.Env
	domain string
	queue  *frame.Queue

	bindings *frame.View[*v1beta1.AccessBinding]
	services *frame.View[*corev1.Service]
	slices   *frame.View[*discoveryv1.EndpointSlice]

	// Deployments and pods are watched only once there is a binding.
	watchWorkloads func()
	deployments    *frame.View[*appsv1.Deployment]
	pods           *frame.View[*corev1.Pod]

	mu        sync.Mutex
	interests map[frame.Key]interest // by binding
}

// interest is what a binding depends on.
type interest struct {
	deployment frame.Key
	pods       labels.Selector // nil until the Deployment is known
}

func lead(ctx context.Context, env *frame.Env, domain string) error {
	l := &leader{env: env, domain: domain, queue: frame.NewQueue(ctx, env), interests: map[frame.Key]interest{}}
	l.bindings = bindings.Watch(ctx, env, frame.Scope{}, func(binding *v1beta1.AccessBinding) { l.queue.Add(frame.KeyOf(binding)) })
	if !frame.WaitSynced(ctx, l.bindings) {
		return nil
	}
	// What outlived its binding brings that binding's key up, and is removed. So no finalizer is needed.
	l.services = frame.Services.Watch(ctx, env, made, func(service *corev1.Service) { l.queueOwner(service) })
	l.slices = frame.EndpointSlices.Watch(ctx, env, madeSlices, func(slice *discoveryv1.EndpointSlice) { l.queueOwner(slice) })
	l.watchWorkloads = sync.OnceFunc(func() {
		l.deployments = deployments.Watch(ctx, env, frame.Scope{}, func(deployment *appsv1.Deployment) {
			l.queueInterested(func(i interest) bool { return i.deployment == frame.KeyOf(deployment) })
		})
		l.pods = frame.Pods.Watch(ctx, env, frame.Scope{}, func(pod *corev1.Pod) {
			l.queueInterested(func(i interest) bool {
				return i.deployment.Namespace == pod.Namespace && i.pods != nil && i.pods.Matches(labels.Set(pod.Labels))
			})
		})
	})
	if frame.WaitSynced(ctx, l.services, l.slices) {
		l.queue.Run(ctx, workers, l.reconcile)
	}
	return nil
}

func (l *leader) queueOwner(object metav1.Object) {
	if key, ok := bindings.OwnerOf(object); ok {
		l.queue.Add(key)
	}
}

func (l *leader) queueInterested(concerns func(interest) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, i := range l.interests {
		if concerns(i) {
			l.queue.Add(key)
		}
	}
}

// setInterest must come before the cache is read, or a change between the two would be missed.
func (l *leader) setInterest(key frame.Key, i interest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.interests[key] = i; i.deployment.Name == "" {
		delete(l.interests, key)
	}
}

func (l *leader) reconcile(ctx context.Context, key frame.Key) error {
	binding := l.bindings.Get(key.Namespace, key.Name)
	if binding == nil || binding.DeletionTimestamp != nil {
		l.setInterest(key, interest{})
		return l.removeAllBut(ctx, key, nil, nil)
	}
	if l.watchWorkloads(); !frame.WaitSynced(ctx, l.deployments, l.pods) {
		return nil
	}
	target := targetOf(binding)
	l.setInterest(key, interest{deployment: target})
	deployment := l.deployments.Get(target.Namespace, target.Name)
	if v := objection(binding, deployment, l.domain); v != nil {
		return errors.Join(l.removeAllBut(ctx, key, nil, nil), l.report(ctx, binding, v))
	}
	v, err := l.serve(ctx, binding, deployment)
	switch {
	case err == nil:
		return l.report(ctx, binding, v)
	case errors.Is(err, frame.ErrForeign):
		l.queue.AddAfter(key, foreignRetry)
		return l.report(ctx, binding, because(reasonServiceRefused, "metadata.name: %v; rename the binding", err))
	case frame.MissingRight(err):
		return errors.Join(err, l.report(ctx, binding, because(reasonServiceRefused, "%v", err)))
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err):
		l.queue.AddAfter(key, refusalRetry)
		return l.report(ctx, binding, because(reasonServiceRefused, "%v", err))
	default:
		return err
	}
}

func (l *leader) serve(ctx context.Context, binding *v1beta1.AccessBinding, deployment *appsv1.Deployment) (*verdict, error) {
	pods, err := l.podsOf(binding, deployment)
	if err != nil {
		return nil, err
	}
	desired := desiredService(binding, deployment)
	service, err := l.applyAll(ctx, binding, desired, desiredSlices(desired, pods))
	if err != nil {
		return nil, err
	}

	port, addresses := cmp.Or(binding.Spec.Port, desired.Spec.Ports[0].Port), addressesOf(service)
	serviceURL := backend(pods, port, binding.Status.ServiceURL)
	var v *verdict
	switch {
	case len(addresses) == 0:
		v = because(reasonWaitingForAddress, "the Service %s has no address yet", frame.KeyOf(service))
		if why := loadbalancer.Refusal(service); why != "" {
			v.message += ": " + why
		}
	case serviceURL == "":
		v = because(reasonWaitingForPod, "the Deployment %s has no ready pod", frame.KeyOf(deployment))
	default:
		v = because(reasonReady, "the Deployment %s is served at %s, by the Service %s", frame.KeyOf(deployment), addresses[0], service.Name)
	}
	if v.serviceURL = serviceURL; len(addresses) > 0 {
		v.accessURL = fmt.Sprintf("%s:%d", hostName(binding, l.domain), port)
	}
	return v, nil
}

// podsOf returns the selected pods that have an address, by name.
func (l *leader) podsOf(binding *v1beta1.AccessBinding, deployment *appsv1.Deployment) ([]*corev1.Pod, error) {
	selector, err := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
	if err != nil {
		return nil, fmt.Errorf("the selector of the Deployment %s: %w", frame.KeyOf(deployment), err)
	}
	l.setInterest(frame.KeyOf(binding), interest{frame.KeyOf(deployment), selector})
	pods := slices.DeleteFunc(l.pods.In(deployment.Namespace), func(pod *corev1.Pod) bool {
		return !selector.Matches(labels.Set(pod.Labels)) || !podAddress(pod, netip.Addr.IsValid).IsValid()
	})
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods, nil
}

// applyAll returns the Service as it now is.
func (l *leader) applyAll(ctx context.Context, binding *v1beta1.AccessBinding, desired *corev1.Service, endpoints []*discoveryv1.EndpointSlice) (*corev1.Service, error) {
	key, owner := frame.KeyOf(binding), bindings.Ref(binding)
	live := l.services.Get(desired.Namespace, desired.Name)
	if live != nil && frame.Owns(owner, live) && mustReplace(live, desired) {
		return desired, frame.Services.Delete(ctx, l.env, live) // its going brings the key up again
	}
	if err := l.removeAllBut(ctx, key, desired, endpoints); err != nil {
		return nil, err
	}
	service, err := frame.Services.Apply(ctx, l.env, owner, desired, live)
	if err != nil {
		return nil, err
	}
	for _, slice := range endpoints {
		if _, err := frame.EndpointSlices.Apply(ctx, l.env, owner, slice, l.slices.Get(slice.Namespace, slice.Name)); err != nil {
			return nil, err
		}
	}
	return service, nil
}

// mustReplace reports what an update cannot mend. A load balancer's class is immutable, and
// Kubernetes leaves the endpoints of a Service in place when its selector is removed.
func mustReplace(live, desired *corev1.Service) bool {
	return live.Spec.Type == corev1.ServiceTypeLoadBalancer && ptr.Deref(live.Spec.LoadBalancerClass, "") != loadbalancer.Class ||
		len(live.Spec.Selector) > 0 && len(desired.Spec.Selector) == 0
}

// removeAllBut deletes what else was made for a binding, in any namespace.
func (l *leader) removeAllBut(ctx context.Context, key frame.Key, service *corev1.Service, endpoints []*discoveryv1.EndpointSlice) error {
	var services []*corev1.Service
	if service != nil {
		services = append(services, service)
	}
	return errors.Join(prune(ctx, l.env, frame.Services, l.services, key, services), prune(ctx, l.env, frame.EndpointSlices, l.slices, key, endpoints))
}

func prune[T kubeapi.Object](ctx context.Context, env *frame.Env, resource *frame.Resource[T], view *frame.View[T], binding frame.Key, keep []T) (err error) {
	for _, object := range view.All() {
		if madeFor(binding, object) && !slices.ContainsFunc(keep, func(kept T) bool { return frame.KeyOf(kept) == frame.KeyOf(object) }) {
			err = errors.Join(err, resource.Delete(ctx, env, object))
		}
	}
	return err
}

func (l *leader) report(ctx context.Context, binding *v1beta1.AccessBinding, v *verdict) error {
	updated := binding.DeepCopy()
	updated.Status = v1beta1.AccessBindingStatus{
		Stage: v.stage(), Message: v.message, ServiceURL: v.serviceURL, AccessURL: v.accessURL, ObservedGeneration: binding.Generation,
	}
	var err error
	if binding.Status.Message != v.message {
		// Once the status is written, the Event would not be tried again.
		if err = l.env.SetEvents(ctx, bindings.Ref(binding), v.event()); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return errors.Join(err, bindings.WriteStatus(ctx, l.env, binding, updated))
}
