// Package noobaa runs an S3 object store for each NooBaa: a StatefulSet, two Services, three Secrets and an admin account.
package noobaa

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/api/noobaa/v1alpha1"
	"holdfast.dev/holdfast/controller/internal/frame"
)

var (
	noobaas = &frame.Resource[*v1alpha1.NooBaa]{
		Kind: v1alpha1.GroupVersion.WithKind("NooBaa"), Plural: "noobaas", List: &v1alpha1.NooBaaList{},
	}
	statefulSets = &frame.Resource[*appsv1.StatefulSet]{
		Kind: appsv1.SchemeGroupVersion.WithKind("StatefulSet"), Plural: "statefulsets", List: &appsv1.StatefulSetList{},
	}
	volumeClaims = &frame.Resource[*corev1.PersistentVolumeClaim]{
		Kind: corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), Plural: "persistentvolumeclaims", List: &corev1.PersistentVolumeClaimList{},
	}
)

// Options configure the controller.
type Options struct {
	// Namespaces are those in which we have rights over StatefulSets and Secrets.
	Namespaces []string
	// NeedsClass says that a Service would get a virtual IP now, but only with our loadBalancerClass.
	NeedsClass func() bool
}

// Lead serves every NooBaa until ctx ends. Each namespace has its own worker, so none waits for another.
func (o Options) Lead(ctx context.Context, env *frame.Env) error {
	systems := map[frame.Key]*system{}
	for _, namespace := range o.Namespaces {
		systems[frame.Key{Namespace: namespace, Name: systemName}] = &system{env: env, options: o, namespace: namespace, queue: frame.NewQueue(ctx, env)}
	}
	misplaced := frame.NewQueue(ctx, env)
	objects := noobaas.Watch(ctx, env, frame.Scope{}, func(object *v1alpha1.NooBaa) {
		if s := systems[frame.KeyOf(object)]; s != nil {
			s.wake()
		} else {
			misplaced.Add(frame.KeyOf(object))
		}
	})
	if !frame.WaitSynced(ctx, objects) {
		return nil
	}
	for key, s := range systems {
		env.Go(func() error {
			s.queue.Run(ctx, 1, func(ctx context.Context, _ frame.Key) error {
				return s.reconcile(ctx, objects.Get(key.Namespace, key.Name))
			})
			return nil
		})
	}
	misplaced.Run(ctx, 1, func(ctx context.Context, key frame.Key) error {
		object := objects.Get(key.Namespace, key.Name)
		if object == nil || object.DeletionTimestamp != nil {
			return nil
		}
		return report(ctx, env, object, v1alpha1.NooBaaStatus{}, stoppedBy(v1alpha1.PhaseRejected, whyMisplaced(key)))
	})
	return nil
}

func whyMisplaced(key frame.Key) error {
	if key.Name != systemName {
		return reject(reasonInvalidName, "metadata.name: must be %q, since a namespace has room for one system", systemName)
	}
	return reject(reasonNamespaceNotServed, "metadata.namespace: Holdfast serves no NooBaa in %q; "+
		"add it to --noobaa-namespaces, which the chart does together with the rights", key.Namespace)
}

// report completes what was observed with the state, and writes whatever is news.
func report(ctx context.Context, env *frame.Env, object *v1alpha1.NooBaa, status v1alpha1.NooBaaStatus, now state, events ...frame.Event) error {
	status.ObservedGeneration, status.Phase = object.Generation, now.phase
	status.Conditions = now.conditions(object.Status.Conditions, metav1.NewTime(time.Now().Truncate(time.Second)))
	status.Readme = readme(now.phase, object.Namespace, object.Name)
	updated := *object
	updated.Status = status
	if err := noobaas.WriteStatus(ctx, env, object, &updated); err != nil {
		return err
	}
	if now.warning || now == ready {
		events = append(events, frame.Event{Warning: now.warning, Reason: string(now.reason), Message: now.message})
	}
	return env.SetEvents(ctx, noobaas.Ref(object), events...)
}
