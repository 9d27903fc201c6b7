package export

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/frame"
)

const workers = 4

// Engine is one front's handle, for one term of the Lease.
type Engine struct {
	Env *frame.Env
	// Queue takes a service's namespace and name.
	Queue *frame.Queue
	// ClusterID is empty if the cluster has none. Nothing may be offered then, and an export that
	// has a status is left alone: another implementation may be serving it.
	ClusterID string

	term  *term
	front offer.Front
}

// Run works on the queue until ctx ends. reconcile must call Sync, also for a key that has no export.
func (e *Engine) Run(ctx context.Context, reconcile func(context.Context, frame.Key) error) {
	if t := e.term; frame.WaitSynced(ctx, t.offers, t.services, t.slices, t.peers) {
		e.Queue.Run(ctx, workers, reconcile)
	}
}

// SetInstalled tells the peers whether the front's ServiceExport has its CRD.
func (e *Engine) SetInstalled(installed bool) { e.term.Peers.SetInstalled(e.front, installed) }

// QueueAll brings every service up again.
func (e *Engine) QueueAll() { e.term.queueAll() }

// ID returns that of the front's service with this key.
func (e *Engine) ID(key frame.Key) offer.ID {
	return offer.ID{Front: e.front, Namespace: key.Namespace, Name: key.Name}
}

// Result is what Sync achieved.
type Result struct {
	// Changed says that the offer was written or withdrawn just now, and Omitted is how many endpoints it had no room for.
	Changed bool
	Omitted int
	// Service is nil unless there is an import.
	Service *offer.Service
	// Derived is nil if the service is headless, or if making that Service failed.
	Derived *corev1.Service
	// Unsupported says that this cluster has none of the service's IP families.
	Unsupported bool
	// PublishErr and ImportErr are to be returned by reconcile, so that the key is tried again.
	PublishErr, ImportErr error
}

// Err joins the errors.
func (r Result) Err() error { return errors.Join(r.PublishErr, r.ImportErr) }

// Events returns what there is to warn an export's user of.
func (r Result) Events() []frame.Event {
	if r.Omitted == 0 {
		return nil
	}
	return []frame.Event{{Warning: true, Reason: "TooManyEndpoints", Message: "an offer holds 1 MB, so other clusters get only some of the endpoints"}}
}

// Lasting tells an error that a user must hear of from one that a retry is likely to mend.
func Lasting(err error) bool {
	return errors.Is(err, frame.ErrForeign) || errors.Is(err, errUnfit) || apierrors.IsInvalid(err) || apierrors.IsForbidden(err) ||
		apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		apierrors.IsInternalError(err) // such as a full range of cluster IPs
}

var errUnfit = errors.New("the service cannot be offered")

// Choose narrows the offers, which are in order of precedence, to those that this cluster imports.
type Choose func(namespace *corev1.Namespace, offers []*offer.Offer) []*offer.Offer

// Sync publishes this cluster's offer, or withdraws it if own is nil, and imports the service. choose may be nil.
func (e *Engine) Sync(ctx context.Context, key frame.Key, own *offer.Offer, choose Choose) (r Result) {
	t, id := e.term, e.ID(key)
	if own != nil {
		own.ID, own.Cluster = id, e.ClusterID
		own.Normalize()
		if err := own.Check(); err != nil {
			own, r.PublishErr = nil, fmt.Errorf("%w: %w", errUnfit, err)
		}
	}
	r.PublishErr = errors.Join(r.PublishErr, t.publish(ctx, id, own, &r))

	live := t.slicesOf(id)
	offers, unread := t.peers.Offers(id)
	for _, cluster := range unread {
		if o := recall(id, cluster, live); o != nil {
			offers = append(offers, o)
		}
	}
	if own != nil {
		offers = append(offers, own)
	}
	if t.setOffered(id, len(offers) > 0); len(offers) > 0 {
		if !frame.WaitSynced(ctx, t.namespaces()) {
			r.ImportErr = ctx.Err()
			return r
		}
		slices.SortFunc(offers, offer.Compare)
		if namespace := t.namespaces().Get("", id.Namespace); namespace == nil || namespace.DeletionTimestamp != nil {
			offers = nil
		} else if choose != nil {
			offers = choose(namespace, offers)
		}
	}
	r.Service = offer.Merge(offers)
	r.ImportErr = errors.Join(ApplySlices(ctx, t.env, Owner(id), importedSlices(id, r.Service), live), t.importService(ctx, id, &r))
	return r
}

func (t *term) publish(ctx context.Context, id offer.ID, own *offer.Offer, r *Result) error {
	live := t.offers.Get(t.Namespace, id.ObjectName())
	if own == nil {
		if r.Changed = live != nil; live == nil {
			return nil
		}
		return configMaps.Delete(ctx, t.env, live)
	}
	var desired *corev1.ConfigMap
	desired, r.Omitted = own.ConfigMap(t.Namespace)
	result, err := configMaps.Apply(ctx, t.env, Owner(id), desired, live)
	r.Changed = err == nil && (live == nil || live.ResourceVersion != result.ResourceVersion)
	return err
}

// ApplySlices makes the desired EndpointSlices, and then deletes the other live ones.
func ApplySlices(ctx context.Context, env *frame.Env, owner corev1.ObjectReference, desired, live []*discoveryv1.EndpointSlice) (err error) {
	left := map[string]*discoveryv1.EndpointSlice{}
	for _, slice := range live {
		left[slice.Name] = slice
	}
	// When the slices are split, the new ones get their endpoints before the old ones lose them.
	for _, slice := range slices.Backward(desired) {
		if _, failed := frame.EndpointSlices.Apply(ctx, env, owner, slice, left[slice.Name]); err == nil {
			err = failed
		}
		delete(left, slice.Name)
	}
	for _, slice := range left {
		err = errors.Join(err, frame.EndpointSlices.Delete(ctx, env, slice))
	}
	return err
}
