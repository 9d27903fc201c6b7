package peers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

const (
	// A watch cannot tell a quiet peer from a hung one or a revoked token, so the peer's Lease is read this often.
	probeEvery   = 2 * time.Second
	probeTimeout = 4 * time.Second
	retryEvery   = time.Second
	// idleLimit is how long a peer's Lease may go unrenewed. It is enough for a change of holder.
	idleLimit = 20 * time.Second
)

// reader follows one peer with one kubeconfig.
type reader struct {
	term      *Term
	peer      *peer // guarded by term.mu
	cluster   string
	client    *kubeapi.Client
	namespace string

	// renewal is the Lease's last, by the peer's clock, and alive is when it was seen, by ours.
	renewal, alive time.Time
	// good and faulty have each ConfigMap, by name.
	good   map[string]offer.ID
	faulty map[string]error
}

// fault is why a peer is not followed, in our own words: what a peer says may hold anything, the token included.
type fault struct {
	state   State
	message string
}

func (f *fault) Error() string { return f.message }

func (r *reader) run(ctx context.Context) {
	for ctx.Err() == nil {
		if err := r.follow(ctx); err != nil {
			f := r.explain(err)
			r.term.update(ctx, func() { r.term.setState(r.peer, f.state, f.message) })
			r.client.Disconnect() // a connection that hangs would be used again
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryEvery):
		}
	}
	r.client.Disconnect()
}

// follow lists the offers and applies their changes. It returns nil if they only need to be listed again.
func (r *reader) follow(ctx context.Context) error {
	first, err := r.probe(ctx)
	if err != nil {
		return err
	}
	session, end := context.WithCancelCause(ctx)
	probed := make(chan struct{})
	go func() {
		defer close(probed)
		end(r.keepProbing(session, first))
	}()
	end(r.read(session, first))
	<-probed
	if err := context.Cause(session); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// keepProbing returns when the peer fails, or has another card.
func (r *reader) keepProbing(ctx context.Context, first card) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(probeEvery):
		}
		if c, err := r.probe(ctx); err != nil || !reflect.DeepEqual(c, first) {
			return err
		}
	}
}

func (r *reader) probe(ctx context.Context) (card, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	lease := &coordinationv1.Lease{}
	err := r.client.Coordination.Get().Namespace(r.namespace).Resource("leases").Name(r.term.set.options.Lease).MaxRetries(0).Do(ctx).Into(lease)
	if err != nil {
		return card{}, err
	}
	if renewal := lease.Spec.RenewTime; renewal != nil && !renewal.Time.Equal(r.renewal) {
		// The first one proves nothing unless it is recent. If the clocks differ, the next will do.
		if !r.renewal.IsZero() || time.Since(renewal.Time).Abs() < idleLimit {
			r.alive = time.Now()
		}
		r.renewal = renewal.Time
	}
	c := readCard(lease.Annotations)
	switch {
	case time.Since(r.alive) > idleLimit:
		return c, &fault{Inactive, "its Holdfast has stopped renewing its Lease, so nothing keeps its endpoints current"}
	case c.ID == "":
		return c, &fault{Inactive, "its Holdfast has no --cluster-id, or runs neither of the controllers mcs and kubeslice"}
	case c.ID != r.cluster:
		return c, &fault{Invalid, fmt.Sprintf("the kubeconfig leads to the cluster %s; correct it, or the label %s", c.ID, Label)}
	case c.Paused:
		return c, &fault{Inactive, "its Holdfast is in safe mode"}
	}
	return c, nil
}

func (r *reader) read(ctx context.Context, c card) error {
	source := kubeapi.Source{Client: r.client.Core, Resource: "configmaps", Namespace: r.namespace, Labels: offer.Label}
	result, err := source.List(ctx)
	if err != nil {
		return err
	}
	list, ok := result.(*corev1.ConfigMapList)
	if !ok {
		return errors.New("not a list of ConfigMaps")
	}
	watcher, err := source.Watch(ctx, list.ResourceVersion)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	r.replaceAll(ctx, c, list.Items)
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*corev1.ConfigMap)
		if !ok {
			break // an error, such as a resource version that is too old
		}
		r.replaceOne(ctx, c, object, event.Type == watch.Deleted)
	}
	return nil
}

// parse returns nil for an offer that is faulty, or of a front that does not run on both sides.
func (r *reader) parse(c card, object *corev1.ConfigMap) *offer.Offer {
	front := offer.Front(object.Labels[offer.Label])
	if !slices.Contains(c.Fronts, front) || !slices.Contains(r.term.set.options.Fronts, front) {
		return nil
	}
	o, err := offer.FromConfigMap(r.cluster, object)
	if err == nil && o.Front != front {
		err = errors.New("its label names another controller")
	}
	if err != nil {
		r.faulty[object.Name] = err
		return nil
	}
	r.good[object.Name] = o.ID
	return o
}

func (r *reader) replaceAll(ctx context.Context, c card, objects []corev1.ConfigMap) {
	r.good, r.faulty = map[string]offer.ID{}, map[string]error{}
	offers := map[offer.ID]*offer.Offer{}
	for i := range objects {
		if o := r.parse(c, &objects[i]); o != nil {
			offers[o.ID] = o
		}
	}
	changed := false
	r.term.update(ctx, func() {
		changed, r.peer.offers = !reflect.DeepEqual(r.peer.offers, offers), offers
		r.setFollowed(c)
	})
	if changed {
		r.term.hooks.OnAll()
	}
}

func (r *reader) replaceOne(ctx context.Context, c card, object *corev1.ConfigMap, deleted bool) {
	id, known := r.good[object.Name]
	delete(r.good, object.Name)
	delete(r.faulty, object.Name)
	var o *offer.Offer
	if !deleted {
		o = r.parse(c, object)
	}
	r.term.update(ctx, func() {
		if delete(r.peer.offers, id); o != nil {
			id, known, r.peer.offers[o.ID] = o.ID, true, o
		}
		r.setFollowed(c)
	})
	if known {
		r.term.hooks.OnOffer(id)
	}
}

// setFollowed must be called with the lock held.
func (r *reader) setFollowed(c card) {
	var gaps []string
	for _, front := range r.term.set.options.Fronts {
		if !slices.Contains(c.Fronts, front) {
			gaps = append(gaps, fmt.Sprintf("its controller %s is switched off", front))
		} else if slices.Contains(c.NoCRD, front) {
			gaps = append(gaps, fmt.Sprintf("it lacks the ServiceExport CRD of the controller %s", front))
		}
	}
	if len(r.faulty) > 0 {
		name := slices.Min(slices.Collect(maps.Keys(r.faulty)))
		gaps = append(gaps, fmt.Sprintf("%d of its offers cannot be used, such as the ConfigMap %.64q: %v", len(r.faulty), name, r.faulty[name]))
	}
	if len(gaps) == 0 {
		r.term.setState(r.peer, Connected, "")
	} else {
		r.term.setState(r.peer, Partial, strings.Join(gaps, "; "))
	}
}

func (r *reader) explain(err error) *fault {
	if f, ok := errors.AsType[*fault](err); ok {
		return f
	}
	switch {
	case apierrors.IsUnauthorized(err):
		return &fault{Denied, "it refuses the credentials, which were revoked or have expired; run `holdfast peer invite` there again"}
	case apierrors.IsForbidden(err):
		return &fault{Denied, "the credentials lack the rights of the Role holdfast-peer in its namespace " + r.namespace}
	case apierrors.IsNotFound(err):
		return &fault{Inactive, "Holdfast has never run in its namespace " + r.namespace}
	}
	return &fault{Unreachable, describeOutage(err)}
}

// describeOutage gives the same words each time, unlike an error that has a port or an address in it.
func describeOutage(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return fmt.Sprintf("its API server answers with the HTTP status %d", status.ErrStatus.Code)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate has expired, is not signed by the kubeconfig's authority, or does not cover the server's name"
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the name of its API server does not resolve"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return "no answer from its API server: " + errno.Error()
	}
	request, failed := errors.AsType[*url.Error](err)
	switch {
	case errors.Is(err, errRedirect):
		return errRedirect.Error()
	case errors.Is(err, context.DeadlineExceeded) || failed && request.Timeout():
		return "no answer from its API server in time"
	case failed:
		return "the connection to its API server broke, or does not speak TLS"
	}
	return "its answer is not that of a Kubernetes API server"
}
