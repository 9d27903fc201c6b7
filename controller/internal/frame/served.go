package frame

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

// servedPoll spaces the questions whether a CRD has come, or gained a better version.
const servedPoll = 2 * time.Second

// Served is a cluster-wide view of a custom resource that a controller can do without, in the best version there is.
type Served[T kubeapi.Object] struct {
	env      *Env
	versions []*Resource[T]
	onChange func(T)
	onSwitch func(installed bool)

	current atomic.Pointer[version[T]]
	synced  chan struct{}
}

// version is zero while the CRD is absent.
type version[T kubeapi.Object] struct {
	resource *Resource[T]
	view     *View[T]
	stop     func()
}

// WatchServed is Watch for the first of the versions that the API server serves. While it serves none, the view is
// empty and the kind has a warning. onSwitch follows each change of version, the first too, and must not block.
func WatchServed[T kubeapi.Object](ctx context.Context, env *Env, onChange func(T), onSwitch func(installed bool), versions ...*Resource[T]) *Served[T] {
	s := &Served[T]{env: env, versions: versions, onChange: onChange, onSwitch: onSwitch, synced: make(chan struct{})}
	settle := sync.OnceFunc(func() { close(s.synced) })
	env.Go(func() error {
		for {
			if s.review(ctx); s.current.Load() != nil {
				settle()
			}
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(servedPoll):
			}
		}
	})
	return s
}

func (s *Served[T]) review(ctx context.Context) {
	before := s.current.Load()
	if before != nil && before.resource == s.versions[0] && before.view.failure() == nil {
		return
	}
	best, err := s.best(ctx)
	if _, outage := errors.AsType[*url.Error](err); outage || ctx.Err() != nil {
		return // it has one warning for the whole daemon
	}
	s.env.Report(fmt.Sprint("served ", s.versions[0].Kind), err)
	if err != nil && !errors.Is(err, kubeapi.ErrNotServed) || before != nil && before.resource == best {
		return
	}
	next := &version[T]{resource: best}
	if best != nil {
		watching, stop := context.WithCancel(ctx)
		next.view, next.stop = best.Watch(watching, s.env, Scope{}, s.onChange), stop
		patience, cancel := context.WithTimeout(ctx, time.Minute) // the version may have gone again
		defer cancel()
		if !WaitSynced(patience, next.view) {
			stop()
			return
		}
	}
	s.current.Store(next)
	for _, v := range []*version[T]{before, next} {
		if v != nil && v.view != nil {
			for _, object := range v.view.All() {
				s.onChange(object)
			}
		}
	}
	if before != nil && before.view != nil {
		before.stop()
	}
	s.onSwitch(best != nil)
}

func (s *Served[T]) best(ctx context.Context) (*Resource[T], error) {
	name := s.versions[0].Plural + "." + s.versions[0].Kind.Group
	for _, r := range s.versions {
		err := r.Client(s.env).Get().Resource(r.Plural).Param("limit", "1").Timeout(requestTimeout).Do(ctx).Error()
		if err == nil {
			return r, nil
		}
		if !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("listing %s: %w", name, err)
		}
	}
	return nil, fmt.Errorf("the API server does not serve %s; %w", name, kubeapi.ErrNotServed)
}

// Synced is closed once the objects are in the cache, or the CRD is known to be absent.
func (s *Served[T]) Synced() <-chan struct{} { return s.synced }

// Get returns the cached object or nil, and the version to write it in, which is nil while the CRD is absent.
func (s *Served[T]) Get(key Key) (object T, resource *Resource[T]) {
	if v := s.current.Load(); v != nil && v.view != nil {
		return v.view.Get(key.Namespace, key.Name), v.resource
	}
	return object, nil
}
