package loadbalancer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/vip"
)

const (
	writers      = 8
	writeTimeout = 10 * time.Second
	// auditEvery is how often the assigned addresses are looked over for any that no node can take.
	auditEvery = 2 * time.Second
)

// leader decides for all Services at once, and writes for each by itself, so that one's trouble holds up no other.
type leader struct {
	*Balancer
	env   *frame.Env
	queue *frame.Queue

	// blocked says why no node can take an address. It belongs to the deciding goroutine.
	blocked map[netip.Addr]string

	jobsMu sync.Mutex
	jobs   map[frame.Key]*job
}

// job is what is to be done about one resource version of a Service. It stays until the cache has another.
type job struct {
	step
	config *config
	write  bool
	events []frame.Event
	// written is the worker's own.
	written bool
}

func (b *Balancer) lead(ctx context.Context, env *frame.Env) error {
	changed := newSignal()
	view := services.Watch(ctx, env, frame.Scope{}, func(s *corev1.Service) {
		if matters(s) {
			changed.raise()
		}
	})
	if !frame.WaitSynced(ctx, view) {
		return nil
	}
	l := &leader{Balancer: b, env: env, queue: frame.NewQueue(ctx, env)}
	env.Go(func() error {
		l.queue.Run(ctx, writers, l.work)
		return nil
	})
	audit := time.NewTicker(auditEvery)
	defer audit.Stop()
	for again := true; ; {
		if c := b.currentConfig(); c != nil && again {
			start := time.Now()
			l.decide(c, readServices(view.All(), b.options.Default))
			pause(ctx, restPerWork*time.Since(start))
		}
		again = true
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-b.configChanged:
		case <-audit.C:
			again = l.audit(ctx)
		}
	}
}

// audit reports whether blocked has changed.
func (l *leader) audit(ctx context.Context) bool {
	if len(l.Loans()) == 0 {
		return false
	}
	status, err := l.options.Status(ctx)
	if err != nil {
		return false // this node has not joined its peers, and says so
	}
	before := l.blocked
	l.blocked = map[netip.Addr]string{}
	for _, a := range status.Addresses {
		if a.State == vip.StateInUse || a.State == vip.StateRefused {
			l.blocked[a.Address] = a.Detail
		}
	}
	return !maps.Equal(before, l.blocked)
}

func (l *leader) decide(c *config, all []*service) {
	before := l.jobs // only this goroutine changes it
	underWay := map[*service]outcome{}
	for _, s := range all {
		if j := before[frame.KeyOf(s)]; j != nil && j.write && j.config == c && j.ResourceVersion == s.ResourceVersion {
			underWay[s] = j.outcome
		}
	}
	jobs := make(map[frame.Key]*job, len(all))
	var fresh []frame.Key
	for _, next := range allocate(c, l.options.NodeAddresses(), all, underWay) {
		key := frame.KeyOf(next)
		if _, ok := underWay[next.service]; ok {
			jobs[key] = before[key]
			continue
		}
		j := &job{step: next, config: c, write: !next.outcome.reachedBy(next.service), events: l.warnings(next)}
		old := before[key]
		if old == nil || old.UID != next.UID {
			old = &job{}
		}
		if jobs[key] = j; j.write || !slices.Equal(j.events, old.events) || old.write && len(j.events) > 0 {
			fresh = append(fresh, key)
		}
	}
	l.jobsMu.Lock()
	l.jobs = jobs
	l.jobsMu.Unlock()
	for _, key := range fresh {
		l.queue.Add(key)
	}
}

func (l *leader) warnings(next step) (events []frame.Event) {
	if next.outcome.refuses() {
		events = append(events, frame.Event{Warning: true, Reason: string(next.outcome.reason), Message: next.outcome.message})
	}
	if next.outcome.reason == assigned && next.requiresBoth() && !dualStack(next.outcome.addresses) {
		events = append(events, frame.Event{Warning: true, Reason: "SingleFamily", Message: "The Service requires both families, but no pool lends IPv6 addresses."})
	}
	for _, address := range next.outcome.addresses {
		if why, ok := l.blocked[address]; ok {
			events = append(events, frame.Event{Warning: true, Reason: "AddressNotHeld", Message: fmt.Sprintf("No node takes %s: %s.", address, why)})
		}
	}
	return events
}

func (l *leader) work(ctx context.Context, key frame.Key) error {
	l.jobsMu.Lock()
	j := l.jobs[key]
	l.jobsMu.Unlock()
	if j == nil {
		return nil
	}
	events := j.events
	if j.write && !j.written {
		if err := l.writeStatus(ctx, j); apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return nil // the cache is about to say why
		} else if err != nil {
			return fmt.Errorf("writing the Service's status: %w", err)
		}
		j.written = true
		if !slices.Equal(j.has, j.outcome.addresses) {
			l.env.Log.Info("service addresses changed", "service", key.String(), "from", join(j.has), "to", join(j.outcome.addresses))
		}
	}
	if j.write && j.outcome.reason == assigned {
		events = append(slices.Clone(events), frame.Event{Reason: string(assigned), Message: j.outcome.message})
	}
	return l.env.SetEvents(ctx, services.Ref(j.Service), events...)
}

func (l *leader) writeStatus(ctx context.Context, j *job) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if j.revokes { // the last holder of the Lease may have lent from a config that this node has yet to see
		latest, err := l.options.Latest(ctx)
		if err != nil {
			return err
		}
		if known := j.config.version; !known.Deleted && (latest.UID != known.UID || latest.Generation != known.Generation) {
			return errors.New("waiting for the latest ClusterConfig")
		}
	}
	type object = map[string]any // unlike the API's types, it spells out the null that clears a list
	status := j.outcome.status(j.service)
	body, err := json.Marshal(object{
		"metadata": object{"resourceVersion": j.ResourceVersion},
		"status":   object{"conditions": status.Conditions, "loadBalancer": object{"ingress": status.LoadBalancer.Ingress}},
	})
	if err != nil {
		return err
	}
	return services.Client(l.env).Patch(types.MergePatchType).Namespace(j.Namespace).Resource(services.Plural).Name(j.Name).
		SubResource("status").Body(body).Do(ctx).Error()
}
