package noobaa

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/controller/api/noobaa/v1alpha1"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

const (
	// syncPatience is how long a namespace may stay unread before its NooBaa says so.
	syncPatience = 10 * time.Second
	// classCheck is how often to look whether a pool has begun to lend.
	classCheck = time.Second
)

// system serves the NooBaa of one namespace. Its queue has one worker, which owns the fields below the views.
type system struct {
	env       *frame.Env
	options   Options
	namespace string
	queue     *frame.Queue

	// The views are nil until the namespace has had a NooBaa.
	statefulSets *frame.View[*appsv1.StatefulSet]
	services     *frame.View[*corev1.Service]
	claims       *frame.View[*corev1.PersistentVolumeClaim]
	pods         *frame.View[*corev1.Pod]
	secrets      map[string]*frame.View[*corev1.Secret]

	setup   *setup
	written *appsv1.StatefulSet
	// refusal is the API server's verdict on the refused attempt, kept so that it is not asked again and again.
	refused attempt
	refusal error
}

// attempt is a spec, applied over a version of the StatefulSet.
type attempt struct {
	object     types.UID
	generation int64
	over       string
}

func (s *system) wake() { s.queue.Add(frame.Key{Namespace: s.namespace, Name: systemName}) }

func wakeFor[T kubeapi.Object](s *system, names ...string) func(T) {
	return func(object T) {
		if slices.Contains(names, object.GetName()) {
			s.wake()
		}
	}
}

// watch reports whether the namespace's objects are in the cache.
func (s *system) watch(ctx context.Context) bool {
	if s.secrets == nil {
		scope := frame.Scope{Namespace: s.namespace}
		s.statefulSets = statefulSets.Watch(ctx, s.env, scope, wakeFor[*appsv1.StatefulSet](s, coreName))
		s.services = frame.Services.Watch(ctx, s.env, scope, wakeFor[*corev1.Service](s, mgmtName, s3Name))
		s.claims = volumeClaims.Watch(ctx, s.env, scope, wakeFor[*corev1.PersistentVolumeClaim](s, claimNames...))
		s.pods = frame.Pods.Watch(ctx, s.env, frame.Scope{Namespace: s.namespace, Labels: "noobaa-mgmt=" + systemName}, func(*corev1.Pod) { s.wake() })
		s.secrets = map[string]*frame.View[*corev1.Secret]{}
		for _, name := range secretNames {
			scope.Fields = kubeapi.Named(name)
			s.secrets[name] = frame.Secrets.Watch(ctx, s.env, scope, wakeFor[*corev1.Secret](s, name))
		}
		s.env.Go(func() error { s.followPools(ctx); return nil })
	}
	patience, cancel := context.WithTimeout(ctx, syncPatience)
	defer cancel()
	return frame.WaitSynced(patience, s.statefulSets, s.services, s.claims, s.pods, s.secrets[serverSecret], s.secrets[operatorSecret], s.secrets[adminSecret])
}

func (s *system) followPools(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(classCheck):
		}
		if s.lacksClass(s.services.Get(s.namespace, mgmtName)) || s.lacksClass(s.services.Get(s.namespace, s3Name)) {
			s.wake()
		}
	}
}

// reconcile takes nil for a NooBaa that is gone. Owner references clean up after it.
func (s *system) reconcile(ctx context.Context, object *v1alpha1.NooBaa) error {
	if object == nil || object.DeletionTimestamp != nil {
		s.hangUp()
		return nil
	}
	if !s.watch(ctx) {
		s.wake()
		return report(ctx, s.env, object, object.Status, stoppedBy(v1alpha1.PhaseVerifying, fmt.Errorf(
			"cannot read the objects of the namespace %s; `holdfast status` on the Lease's holder names the missing right", s.namespace)))
	}
	if gone, err := s.beingRemoved(ctx, object); gone || err != nil {
		return err
	}
	var now state
	spec, err := readSpec(object.Spec)
	if err == nil {
		now, err = s.converge(ctx, object, spec)
	}
	switch _, rejected := errors.AsType[rejection](err); {
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || ctx.Err() != nil:
		return err // the cache is behind, which is no news for the user
	case errors.Is(err, errReplacing):
		now, err = waiting(v1alpha1.PhaseCreating, err.Error()), nil
	case rejected:
		s.hangUp()
		now, err = stoppedBy(v1alpha1.PhaseRejected, err), nil
	case err != nil:
		now = stoppedBy(now.phase, err)
	}
	var events []frame.Event
	if spec.customImage && now.phase != v1alpha1.PhaseRejected {
		events = append(events, frame.Event{Reason: "CustomImage", Message: "spec.image: using " + spec.coreImage + ", whose version is not checked"})
	}
	return errors.Join(err, report(ctx, s.env, object, s.observe(noobaas.Ref(object)), now, events...))
}

// beingRemoved looks past the cache when a part is missing, so as not to bring back what is deleted right after the NooBaa.
func (s *system) beingRemoved(ctx context.Context, object *v1alpha1.NooBaa) (bool, error) {
	lost := func(name string) bool { return s.secrets[name].Get(s.namespace, name) == nil }
	if s.statefulSet() != nil && s.services.Get(s.namespace, mgmtName) != nil && s.services.Get(s.namespace, s3Name) != nil &&
		!slices.ContainsFunc(secretNames, lost) {
		return false, nil
	}
	source := kubeapi.Source{Client: noobaas.Client(s.env), Resource: noobaas.Plural, Namespace: s.namespace, Fields: kubeapi.Named(systemName)}
	result, err := source.List(ctx)
	live, ok := result.(*v1alpha1.NooBaaList)
	return ok && (len(live.Items) == 0 || live.Items[0].UID != object.UID || live.Items[0].DeletionTimestamp != nil), err
}

// converge takes the system as far as it can go now. With an error, only the state's phase is set.
func (s *system) converge(ctx context.Context, object *v1alpha1.NooBaa, spec settings) (state, error) {
	creating, owner := state{phase: v1alpha1.PhaseCreating}, noobaas.Ref(object)
	this := attempt{object: object.UID, generation: object.Generation}
	if set := s.statefulSet(); set != nil {
		this.over = set.ResourceVersion
	}
	if this == s.refused {
		return creating, s.refusal
	}
	claims := s.existingClaims()
	if err := errors.Join(s.checkNames(owner), checkClaims(spec.storageClass, claims)); err != nil {
		return creating, err
	}
	stored, err := s.readSecrets(ctx)
	if err != nil {
		return creating, err
	}
	credentials, err := stored.credentials(len(claims) > 0 || s.statefulSet() != nil)
	if err == nil {
		err = s.storeCredentials(ctx, stored, credentials)
	}
	if err != nil {
		return creating, err
	}
	services := map[string]*corev1.Service{}
	for _, desired := range desiredServices(s.namespace) {
		if services[desired.Name], err = s.applyService(ctx, owner, desired); err != nil {
			return creating, err
		}
	}
	set, err := s.applyStatefulSet(ctx, owner, spec)
	if r, _ := errors.AsType[rejection](err); r.reason == reasonInvalidSpec {
		s.refused, s.refusal = this, err
	}
	if err != nil {
		return creating, err
	}
	// The status describes the cached one, whose arrival wakes us.
	if cached := s.statefulSet(); cached == nil || cached.UID != set.UID {
		return waiting(v1alpha1.PhaseCreating, "the StatefulSet "+coreName+" is being created"), nil
	}

	pod := servingPod(set, runningPods(services[mgmtName], s.pods.In(s.namespace)))
	if pod == nil {
		s.hangUp()
		return waitingForPod(claims), nil
	}
	news := s.contact(ctx, pod.UID, managementAddresses(services[mgmtName], pod), credentials.login)
	if err := s.storeAdmin(ctx, stored, credentials.login, news.admin); err != nil {
		return state{phase: v1alpha1.PhaseConfiguring}, err
	}
	hasAdmin := s.secrets[adminSecret].Get(s.namespace, adminSecret) != nil
	if news.state == ready && !hasAdmin {
		return configuring, nil // Ready always comes with its secretRef
	}
	if !news.settled && object.Status.Phase == v1alpha1.PhaseReady && hasAdmin {
		return ready, nil // a new holder of the Lease has no reason yet to say otherwise
	}
	return news.state, nil
}

func waitingForPod(claims []*corev1.PersistentVolumeClaim) state {
	message := "waiting for the pod " + coreName + "-0 to be up to date and ready"
	if at := slices.IndexFunc(claims, func(c *corev1.PersistentVolumeClaim) bool { return c.Status.Phase != corev1.ClaimBound }); at >= 0 {
		message += "; its claim " + claims[at].Name + " has no volume"
	}
	return waiting(v1alpha1.PhaseConnecting, message)
}

// checkNames makes nothing while any name is somebody else's.
func (s *system) checkNames(owner corev1.ObjectReference) error {
	const message = "the %s %s exists and does not belong to this NooBaa; remove it, or use another namespace"
	if set := s.statefulSet(); set != nil && !frame.Owns(owner, set) {
		return reject(reasonNameTaken, message, "StatefulSet", set.Name)
	}
	for _, name := range []string{mgmtName, s3Name} {
		if service := s.services.Get(s.namespace, name); service != nil && !frame.Owns(owner, service) {
			return reject(reasonNameTaken, message, "Service", name)
		}
	}
	return nil
}

// observe describes what exists, in whatever phase: a system keeps running while an edit to it is rejected.
func (s *system) observe(owner corev1.ObjectReference) (status v1alpha1.NooBaaStatus) {
	relate := func(ref corev1.ObjectReference) { status.RelatedObjects = append(status.RelatedObjects, ref) }
	if set := s.statefulSet(); set != nil && frame.Owns(owner, set) {
		relate(statefulSets.Ref(set))
		for _, container := range set.Spec.Template.Spec.Containers {
			if container.Name == serverContainer {
				status.ActualImage = container.Image
			}
		}
	}
	addresses := func(name string) v1alpha1.Addresses {
		service := s.services.Get(s.namespace, name)
		if service == nil || !frame.Owns(owner, service) {
			return v1alpha1.Addresses{}
		}
		relate(frame.Services.Ref(service))
		return addressesOf(service, s.pods.In(s.namespace))
	}
	status.Services = v1alpha1.Services{ServiceMgmt: addresses(mgmtName), ServiceS3: addresses(s3Name)}
	for _, name := range secretNames {
		if secret := s.secrets[name].Get(s.namespace, name); secret != nil {
			relate(frame.Secrets.Ref(secret))
			if name == adminSecret {
				status.Accounts.Admin.SecretRef = corev1.SecretReference{Namespace: s.namespace, Name: name}
			}
		}
	}
	for _, claim := range s.existingClaims() {
		relate(volumeClaims.Ref(claim))
	}
	return status
}
