// Package lease picks the one process that writes to the API server.
//
// client-go's elector would link every API group into the binary. Less than it promises
// is needed, too: status writes name a resource version, so a brief overlap harms nothing.
package lease

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

const (
	period         = 2 * time.Second
	retryPeriod    = 500 * time.Millisecond
	duration       = 7 * time.Second
	requestTimeout = 3 * time.Second
	releaseTimeout = time.Second

	// reluctantAnnotation names a holder that any willing candidate may replace at once.
	reluctantAnnotation = "holdfast.dev/reluctant-holder"
)

// Candidate competes for a Lease.
type Candidate struct {
	Client          rest.Interface
	Namespace, Name string
	Identity        string
	// Lead runs while the Lease is held. The previous holder was still at work at the time given, which may be zero.
	Lead func(ctx context.Context, previous time.Time)
	// OnResult gets the outcome of each regular request, so it doubles as a probe of the server.
	OnResult func(error)
	// Reluctant, if set, says that this candidate cannot do all the work, and should lead only while no other can.
	Reluctant func() bool
	// Annotate may change the annotations before each write, and OnRead sees them after each read.
	// What travels this way reaches every candidate at no cost in requests.
	Annotate, OnRead func(annotations map[string]string)

	lease *coordinationv1.Lease // as last read or written
	// All times are by the local clock.
	polled    time.Time // the last read
	changed   time.Time // when another's renewal was last seen
	othersRan time.Time // the read before that one
	renewed   time.Time
}

// Run competes until ctx ends, and then gives the Lease up.
func (c *Candidate) Run(ctx context.Context) {
	var stopLeading func()
	for ctx.Err() == nil {
		err := c.step(ctx)
		pause := period
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			c.lease, err = nil, nil // another got there first
			pause = retryPeriod
		} else if err != nil {
			err = fmt.Errorf("lease %s/%s: %w", c.Namespace, c.Name, err)
			pause = 2 * retryPeriod
		}
		if ctx.Err() != nil {
			break
		}
		c.OnResult(err)

		switch leading := time.Since(c.renewed) < duration; {
		case leading && stopLeading == nil:
			stopLeading = c.startLeading(ctx)
		case !leading && stopLeading != nil:
			stopLeading()
			stopLeading = nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	if stopLeading != nil {
		stopLeading()
		c.release(context.WithoutCancel(ctx))
	}
}

func (c *Candidate) startLeading(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done, previous := make(chan struct{}), c.othersRan
	go func() {
		defer close(done)
		c.Lead(ctx, previous)
	}()
	return func() {
		cancel()
		<-done
	}
}

// step renews the Lease, or takes it if it is free.
func (c *Candidate) step(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if holder(c.lease) != c.Identity {
		if err := c.read(ctx); err != nil {
			return err
		}
	}
	previous, reluctant := holder(c.lease), c.Reluctant != nil && c.Reluctant()
	if previous != "" && previous != c.Identity {
		c.renewed = time.Time{}
		offered := !reluctant && c.lease.Annotations[reluctantAnnotation] == previous
		if !offered && time.Since(c.changed) < time.Duration(ptr.Deref(c.lease.Spec.LeaseDurationSeconds, 0))*time.Second {
			return nil
		}
	}

	now := metav1.NowMicro()
	next := c.lease.DeepCopy()
	if previous != c.Identity {
		next.Spec.AcquireTime = &now
		next.Spec.LeaseTransitions = new(ptr.Deref(next.Spec.LeaseTransitions, -1) + 1)
	}
	if delete(next.Annotations, reluctantAnnotation); reluctant {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, reluctantAnnotation, c.Identity)
	}
	if next.Annotations == nil {
		next.Annotations = map[string]string{}
	}
	c.Annotate(next.Annotations)
	next.Spec.HolderIdentity, next.Spec.RenewTime = &c.Identity, &now
	next.Spec.LeaseDurationSeconds = new(int32(duration / time.Second))
	if err := c.write(ctx, next); err != nil {
		if previous == c.Identity {
			c.lease = nil // it may be gone, or the write may have landed
		}
		return err
	}
	c.renewed = now.Time
	return nil
}

func (c *Candidate) read(ctx context.Context) error {
	lease, asked := &coordinationv1.Lease{}, time.Now()
	err := c.request(c.Client.Get()).Name(c.Name).Do(ctx).Into(lease)
	if apierrors.IsNotFound(err) {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name}}
	} else if err != nil {
		return err
	}
	if other := holder(lease); other != "" && other != c.Identity && (c.lease == nil || c.lease.ResourceVersion != lease.ResourceVersion) {
		c.changed, c.othersRan = time.Now(), c.polled
	}
	c.lease, c.polled = lease, asked
	c.OnRead(lease.Annotations)
	return nil
}

func (c *Candidate) write(ctx context.Context, lease *coordinationv1.Lease) error {
	request := c.request(c.Client.Put()).Name(c.Name)
	if lease.ResourceVersion == "" {
		request = c.request(c.Client.Post())
	}
	written := &coordinationv1.Lease{}
	if err := request.Body(lease).Do(ctx).Into(written); err != nil {
		return err
	}
	c.lease = written
	return nil
}

// release spares the next holder its wait. If it fails, the Lease runs out by itself.
func (c *Candidate) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if c.read(ctx) == nil && holder(c.lease) == c.Identity {
		c.lease.Spec.HolderIdentity = nil
		_ = c.write(ctx, c.lease)
	}
}

func (c *Candidate) request(r *rest.Request) *rest.Request {
	return r.Namespace(c.Namespace).Resource("leases")
}

func holder(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}
