package noobaa

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/loadbalancer"
)

// errReplacing means that an object is on its way out. Its deletion prompts the next pass.
var errReplacing = errors.New("is being replaced")

// lacksClass says that a Service is to be given our class. One with source ranges is not: it would lose them on the way.
func (s *system) lacksClass(live *corev1.Service) bool {
	return live != nil && ptr.Deref(live.Spec.LoadBalancerClass, "") != loadbalancer.Class && len(live.Spec.LoadBalancerSourceRanges) == 0 && s.options.NeedsClass()
}

// applyService leaves a Service to the cluster's default load balancer until a pool lends addresses.
func (s *system) applyService(ctx context.Context, owner corev1.ObjectReference, desired *corev1.Service) (*corev1.Service, error) {
	live := s.services.Get(s.namespace, desired.Name)
	switch lacksClass := s.lacksClass(live); {
	case live != nil && live.DeletionTimestamp != nil:
		return nil, fmt.Errorf("the Service %s %w", live.Name, errReplacing)
	case lacksClass && live.Spec.Type == corev1.ServiceTypeLoadBalancer:
		// The class can change only together with the type. This detour keeps the cluster IP and the node ports.
		var err error
		if live, err = frame.Services.Patch(ctx, s.env, live, map[string]any{"spec": map[string]any{
			"type": corev1.ServiceTypeNodePort, "loadBalancerClass": nil,
		}}); err != nil {
			return nil, fmt.Errorf("changing the class of the Service %s: %w", desired.Name, err)
		}
		desired.Spec.LoadBalancerClass = new(loadbalancer.Class)
	case lacksClass || live == nil && s.options.NeedsClass():
		desired.Spec.LoadBalancerClass = new(loadbalancer.Class)
	case live != nil:
		desired.Spec.LoadBalancerClass = live.Spec.LoadBalancerClass
	}
	return frame.Services.Apply(ctx, s.env, owner, desired, live)
}

func (s *system) existingClaims() (existing []*corev1.PersistentVolumeClaim) {
	for _, name := range claimNames {
		if claim := s.claims.Get(s.namespace, name); claim != nil {
			existing = append(existing, claim)
		}
	}
	return existing
}

// checkClaims refuses a class that could be had only by giving up the data.
func checkClaims(class *string, claims []*corev1.PersistentVolumeClaim) error {
	for _, claim := range claims {
		if has := ptr.Deref(claim.Spec.StorageClassName, ""); class != nil && has != *class {
			return reject(reasonStorageClassInUse, "spec.storageClassName: the volume claim %s has the class %q, not %q, and is never replaced; "+
				"undo the change, or give up the data by deleting the NooBaa and its volume claims", claim.Name, has, *class)
		}
	}
	return nil
}

// statefulSet is the cached one, unless the cache has yet to see our last write.
func (s *system) statefulSet() *appsv1.StatefulSet {
	cached := s.statefulSets.Get(s.namespace, coreName)
	if cached != nil && s.written != nil && s.written.UID == cached.UID && s.written.Generation > cached.Generation {
		return s.written
	}
	return cached
}

func (s *system) applyStatefulSet(ctx context.Context, owner corev1.ObjectReference, spec settings) (*appsv1.StatefulSet, error) {
	desired, live := desiredStatefulSet(s.namespace, spec), s.statefulSet()
	if live != nil && live.DeletionTimestamp != nil {
		return nil, fmt.Errorf("the StatefulSet %s %w", coreName, errReplacing)
	}
	otherClass := live != nil && slices.ContainsFunc(live.Spec.VolumeClaimTemplates, func(template corev1.PersistentVolumeClaim) bool {
		return !ptr.Equal(template.Spec.StorageClassName, spec.storageClass)
	})
	// These cannot be updated. Another policy means that the original operator made the StatefulSet.
	if otherClass || live != nil && live.Spec.PodManagementPolicy != desired.Spec.PodManagementPolicy {
		desired.Spec.VolumeClaimTemplates, desired.Spec.PodManagementPolicy = live.Spec.VolumeClaimTemplates, live.Spec.PodManagementPolicy
	}
	applied, err := s.writeStatefulSet(ctx, owner, desired, live)
	if err != nil || !otherClass {
		return applied, err
	}
	// A claim with an owner might go with it. The policy just applied has Kubernetes drop such references.
	for _, claim := range s.existingClaims() {
		if len(claim.OwnerReferences) > 0 {
			return nil, reject(reasonStorageClassInUse, "spec.storageClassName: a change replaces the StatefulSet, "+
				"which is not safe while the volume claim %s has an owner reference", claim.Name)
		}
	}
	if err := statefulSets.Delete(ctx, s.env, applied); err != nil {
		return nil, fmt.Errorf("deleting the StatefulSet %s for its new storage class: %w", coreName, err)
	}
	return nil, fmt.Errorf("the StatefulSet %s %w", coreName, errReplacing)
}

// writeStatefulSet also removes what others have added to the pod, which an apply keeps or is refused for.
func (s *system) writeStatefulSet(ctx context.Context, owner corev1.ObjectReference, desired, live *appsv1.StatefulSet) (*appsv1.StatefulSet, error) {
	applied, err := statefulSets.Apply(ctx, s.env, owner, desired, live)
	pod := desired.Spec.Template.Spec
	if refused := apierrors.IsInvalid(err) && live != nil; refused || err == nil && s.hasStrays(applied, pod) {
		if refused {
			applied = live
		}
		applied, err = statefulSets.Patch(ctx, s.env, applied, map[string]any{"spec": map[string]any{"template": map[string]any{"spec": map[string]any{
			"initContainers": pod.InitContainers, "containers": pod.Containers, "tolerations": pod.Tolerations, "imagePullSecrets": pod.ImagePullSecrets,
		}}}})
	}
	if apierrors.IsInvalid(err) {
		return nil, reject(reasonInvalidSpec, "spec: the API server refuses the pod that it describes: %.600s", err)
	}
	if err == nil {
		s.written = applied
	}
	return applied, err
}

// hasStrays overlooks what has survived our last write, since a webhook would only add it again.
func (s *system) hasStrays(set *appsv1.StatefulSet, want corev1.PodSpec) bool {
	if s.written != nil && s.written.UID == set.UID && s.written.Generation == set.Generation {
		return false
	}
	same := equality.Semantic.DeepEqual
	sameContainer := func(a, b corev1.Container) bool {
		return same(a.Resources, b.Resources) && same(a.Env, b.Env) && same(a.Command, b.Command) && same(a.Args, b.Args)
	}
	have := set.Spec.Template.Spec
	return !same(have.Tolerations, want.Tolerations) || !same(have.ImagePullSecrets, want.ImagePullSecrets) ||
		!slices.EqualFunc(have.InitContainers, want.InitContainers, sameContainer) || !slices.EqualFunc(have.Containers, want.Containers, sameContainer)
}

// servingPod returns a ready pod of the StatefulSet's latest revision, or nil.
func servingPod(set *appsv1.StatefulSet, pods []*corev1.Pod) *corev1.Pod {
	if seen := set.Status.ObservedGeneration; seen != 0 && seen < set.Generation {
		return nil
	}
	for _, pod := range pods {
		if latest := set.Status.UpdateRevision; frame.PodReady(pod) && (latest == "" || pod.Labels[appsv1.StatefulSetRevisionLabel] == latest) {
			return pod
		}
	}
	return nil
}
