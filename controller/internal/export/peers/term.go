package peers

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/frame"
)

const firstReading = 15 * time.Second

// Hooks hear of changes to the peers' offers. Neither may block.
type Hooks struct {
	OnOffer func(offer.ID)
	// OnAll says that any service may be concerned.
	OnAll func()
}

// Term follows the peers while this node holds the Lease.
type Term struct {
	set    *Set
	env    *frame.Env
	hooks  Hooks
	queue  *frame.Queue
	synced chan struct{}
	// inherited is the roster of the last holder. It is dropped after the first review.
	inherited []Status

	mu      sync.Mutex
	peers   map[string]*peer // by cluster id
	refused []Status         // the Secrets that stand for no peer
}

// peer outlives changes to its Secret, so that a mistake there loses nothing for a while.
type peer struct {
	Status
	secret *corev1.Secret
	stop   context.CancelFunc
	// offers is nil until the peer has been read in this term, and after it has expired.
	offers  map[offer.ID]*offer.Offer
	expired bool
}

// Lead follows the peers until ctx ends.
func (s *Set) Lead(ctx context.Context, env *frame.Env, hooks Hooks) *Term {
	t := &Term{
		set: s, env: env, hooks: hooks, queue: frame.NewQueue(ctx, env), synced: make(chan struct{}),
		inherited: s.Statuses(), peers: map[string]*peer{},
	}
	secrets := frame.Secrets.Watch(ctx, env, frame.Scope{Namespace: s.options.Namespace, Labels: Label}, func(*corev1.Secret) { t.queue.Add(frame.Key{}) })
	settle := sync.OnceFunc(func() { close(t.synced) })
	env.Go(func() error {
		defer s.follow()
		if frame.WaitSynced(ctx, secrets) {
			t.queue.Add(frame.Key{})
			t.queue.Run(ctx, 1, func(ctx context.Context, _ frame.Key) error {
				if t.review(ctx, secrets.All()) {
					hooks.OnAll()
				}
				settle()
				return nil
			})
		}
		return nil
	})
	return t
}

// Synced is closed once it is known who the peers are, though not what they offer.
func (t *Term) Synced() <-chan struct{} { return t.synced }

// Offers returns the peers' offers for a service, and the peers whose earlier offer must stand in, as they are not read yet.
func (t *Term) Offers(id offer.ID) (offers []*offer.Offer, unread []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for cluster, p := range t.peers {
		if o := p.offers[id]; o != nil {
			offers = append(offers, o)
		} else if p.offers == nil && !p.expired {
			unread = append(unread, cluster)
		}
	}
	return offers, unread
}

// IDs lists the services that peers offer, with repeats.
func (t *Term) IDs() (ids []offer.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.peers {
		for id := range p.offers {
			ids = append(ids, id)
		}
	}
	return ids
}

// review brings the peers in line with the Secrets and the clock, and reports whether any offers went.
func (t *Term) review(ctx context.Context, secrets []*corev1.Secret) (lost bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	chosen := t.choose(secrets)
	for id, p := range t.peers {
		if chosen[id] == nil {
			p.stop()
			delete(t.peers, id)
			t.env.Log.Info("peer removed", "peer", id)
			lost = true
		}
	}
	for id, secret := range chosen {
		p := t.peers[id]
		if p == nil {
			p = t.newPeer(id)
			t.peers[id] = p
		}
		if p.Secret = secret.Name; p.secret == nil || !sameAccess(p.secret, secret) {
			t.start(ctx, p, secret)
		}
		if left := time.Until(p.Expires); left > 0 {
			t.queue.AddAfter(frame.Key{}, left)
		} else if !p.Expires.IsZero() && !p.expired {
			t.env.Log.Info("a peer's grace period is over", "peer", id)
			p.offers, p.expired, lost = nil, true, true
		}
	}
	t.inherited = nil
	roster := slices.Clone(t.refused)
	for _, p := range t.peers {
		roster = append(roster, p.Status)
	}
	slices.SortFunc(roster, func(a, b Status) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Secret, b.Secret)) })
	t.set.lead(roster)
	return lost
}

// choose gives each id its oldest Secret, and records why the others are refused.
func (t *Term) choose(secrets []*corev1.Secret) map[string]*corev1.Secret {
	slices.SortFunc(secrets, func(a, b *corev1.Secret) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	chosen, before := map[string]*corev1.Secret{}, t.refused
	t.refused = nil
	for _, secret := range secrets {
		status := Status{ID: secret.Labels[Label], Secret: secret.Name, State: Invalid, Since: now()}
		switch own, err := t.set.options.ClusterID, CheckID(status.ID); {
		case secret.DeletionTimestamp != nil:
			continue
		case own == "":
			status.Message = NoClusterID
		case err != nil:
			status.Message = fmt.Sprintf("the label %s: %v", Label, err)
		case status.ID == own:
			status.Message = "that is this cluster's own id; apply the Secret in the other cluster, or give the clusters different ids"
		case chosen[status.ID] != nil:
			status.Message = fmt.Sprintf("the older Secret %s has the same id, and is the one in use; delete one of them", chosen[status.ID].Name)
		default:
			chosen[status.ID] = secret
			continue
		}
		if i := slices.IndexFunc(before, func(s Status) bool { return s.Secret == status.Secret }); i >= 0 {
			status.Since = before[i].Since
		}
		t.refused = append(t.refused, status)
	}
	return chosen
}

// newPeer goes on with a grace period that the last holder began, or else begins one.
// However short that is, a peer that was not known to be lost gets the time for a first reading.
func (t *Term) newPeer(id string) *peer {
	p := &peer{Status: Status{ID: id, State: Connecting, Since: now(), Expires: now().Add(max(t.set.options.Grace, firstReading))}, stop: func() {}}
	for _, last := range t.inherited {
		if last.ID == id && !last.Expires.IsZero() && last.State != Connecting {
			p.Status, p.Expires = last, t.graceEnd(last.Expires)
		}
	}
	return p
}

// graceEnd is the end of a grace period that begins now, unless one that has begun ends sooner.
func (t *Term) graceEnd(begun time.Time) time.Time {
	if end := now().Add(t.set.options.Grace); begun.IsZero() || end.Before(begun) {
		return end
	}
	return begun
}

// now is as JSON gives it back.
func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

func sameAccess(a, b *corev1.Secret) bool {
	return bytes.Equal(a.Data[kubeconfigField], b.Data[kubeconfigField]) && bytes.Equal(a.Data[namespaceField], b.Data[namespaceField])
}

// start replaces a peer's reader.
func (t *Term) start(ctx context.Context, p *peer, secret *corev1.Secret) {
	p.stop()
	p.secret = secret
	namespace := cmp.Or(string(bytes.TrimSpace(secret.Data[namespaceField])), t.set.options.Namespace)
	client, err := connect(secret.Data[kubeconfigField])
	switch {
	case err != nil:
		t.setState(p, Invalid, fmt.Sprintf("the key %s %v", kubeconfigField, err))
	case !offer.IsLabel(namespace):
		t.setState(p, Invalid, fmt.Sprintf("the key %s is not the name of a namespace", namespaceField))
	default:
		ctx, p.stop = context.WithCancel(ctx)
		r := &reader{term: t, peer: p, cluster: p.ID, client: client, namespace: namespace}
		t.env.Go(func() error {
			r.run(ctx)
			return nil
		})
	}
}

// setState must be called with the lock held.
func (t *Term) setState(p *peer, state State, message string) {
	if state == p.State && message == p.Message {
		return
	}
	if state != p.State {
		p.Since = now()
		t.env.Log.Info("peer changed", "peer", p.ID, "state", state, "reason", message)
	}
	if p.State, p.Message = state, message; p.Followed() {
		p.Expires, p.expired = time.Time{}, false
	} else {
		p.Expires = t.graceEnd(p.Expires)
	}
	t.queue.Add(frame.Key{})
}

// update runs a reader's change under the lock, unless that reader has been stopped.
func (t *Term) update(ctx context.Context, change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if ctx.Err() == nil {
		change()
	}
}
