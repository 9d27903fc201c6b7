package frame

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

// Scope narrows a watch. The zero value is the whole cluster.
type Scope struct {
	Namespace string
	// Labels and Fields are selectors.
	Labels, Fields string
}

type watchKey struct {
	resource any // a *Resource; another for the same kind would trim differently
	scope    Scope
}

// sharedWatch is an informer that runs while anyone uses it.
type sharedWatch struct {
	informer cache.SharedIndexInformer
	stop     func()
	users    int // guarded by Frame.mu

	mu        sync.Mutex
	err       error
	listeners map[*func(error)]bool
}

// View reads the cache. Its objects are shared, and must not be changed.
type View[T kubeapi.Object] struct {
	shared *sharedWatch
	store  cache.Indexer
	synced <-chan struct{}
}

// Watch keeps a resource in the cache until ctx ends. All watches of one resource and scope share an informer.
// While the CRD or the right is missing, the view does not sync and the kind has a warning.
//
// onChange may be nil and must not block. It gets every object at first, and later each one that is added,
// deleted or changed; a change gives both the old object and the new.
func (r *Resource[T]) Watch(ctx context.Context, env *Env, scope Scope, onChange func(T)) *View[T] {
	key := watchKey{r, scope}
	if r.Kind == Secrets.Kind && scope.Namespace == "" {
		panic("Secrets must not be cached cluster-wide")
	}
	source := kubeapi.Source{Client: r.Client(env), Resource: r.Plural, Namespace: scope.Namespace, Labels: scope.Labels, Fields: scope.Fields}
	shared := env.frame.acquire(key, func() *sharedWatch { return r.start(ctx, source) })
	report := func(err error) { env.Report(fmt.Sprint("watch ", r.Plural, scope), err) }
	shared.listen(&report, true)

	notify := func(item any) {
		if gone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = gone.Obj
		}
		if object, ok := item.(T); ok && onChange != nil && ctx.Err() == nil {
			if err := env.contain(func() error { onChange(object); return nil }); err != nil {
				env.fail(err)
			}
		}
	}
	handler, err := shared.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(before, after any) { notify(before); notify(after) },
	})
	env.Go(func() error {
		defer env.frame.release(key)
		defer shared.listen(&report, false)
		if err != nil {
			return err
		}
		<-ctx.Done()
		return shared.informer.RemoveEventHandler(handler)
	})
	return &View[T]{shared: shared, store: shared.informer.GetIndexer(), synced: shared.informer.HasSyncedChecker().Done()}
}

func (r *Resource[T]) start(ctx context.Context, source kubeapi.Source) *sharedWatch {
	shared := &sharedWatch{listeners: map[*func(error)]bool{}}
	informer := kubeapi.NewInformer(source, r.empty(), kubeapi.Hooks[T]{Trim: r.trim, OnResult: shared.setResult})
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // it may outlive its first user
	var running sync.WaitGroup
	running.Go(func() { shared.setResult(informer.Run(ctx)) })
	shared.informer, shared.stop = informer.Shared(), func() { cancel(); running.Wait() }
	return shared
}

// trim leaves an object whole if Trim panics on it: the informer would take the process down.
func (r *Resource[T]) trim(object T) (trimmed T) {
	trimmed = object
	defer func() { _ = recover() }()
	if annotations := object.GetAnnotations(); annotations[corev1.LastAppliedConfigAnnotation] != "" {
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		object.SetAnnotations(annotations)
	}
	if r.Trim != nil {
		trimmed = r.Trim(object)
	}
	return trimmed
}

func (f *Frame) acquire(key watchKey, start func() *sharedWatch) *sharedWatch {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.watches[key] == nil {
		f.watches[key] = start()
	}
	f.watches[key].users++
	return f.watches[key]
}

func (f *Frame) release(key watchKey) {
	f.mu.Lock()
	shared := f.watches[key]
	shared.users--
	unused := shared.users == 0
	if unused {
		delete(f.watches, key)
	}
	f.mu.Unlock()
	if unused {
		shared.stop()
	}
}

func (w *sharedWatch) setResult(err error) {
	if _, outage := errors.AsType[*url.Error](err); outage {
		return // it has one warning for the whole daemon
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = err
	for report := range w.listeners {
		(*report)(err)
	}
}

func (w *sharedWatch) listen(report *func(error), on bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if on {
		w.listeners[report] = true
		(*report)(w.err)
	} else {
		delete(w.listeners, report)
		(*report)(nil)
	}
}

// Synced is closed once the first complete list is in the cache.
func (v *View[T]) Synced() <-chan struct{} { return v.synced }

// WaitSynced reports whether all the views synced before ctx ended.
func WaitSynced(ctx context.Context, views ...interface{ Synced() <-chan struct{} }) bool {
	for _, view := range views {
		select {
		case <-view.Synced():
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// Get returns nil if the cache has no such object.
func (v *View[T]) Get(namespace, name string) T {
	item, _, _ := v.store.GetByKey(cache.NewObjectName(namespace, name).String())
	object, _ := item.(T)
	return object
}

// All returns the objects in no order.
func (v *View[T]) All() []T { return typed[T](v.store.List()) }

// In returns one namespace's objects in no order.
func (v *View[T]) In(namespace string) []T {
	items, _ := v.store.ByIndex(cache.NamespaceIndex, namespace) // every informer has that index
	return typed[T](items)
}

// Index returns a lookup of the objects for which keys gives a key, in no order.
// Views of one informer that use the same name share the index, so they must mean the same by it.
func (v *View[T]) Index(name string, keys func(T) []string) (lookup func(key string) []T) {
	// It fails only if the index is there already, or the informer has stopped.
	_ = v.shared.informer.AddIndexers(cache.Indexers{name: func(item any) ([]string, error) {
		if object, ok := item.(T); ok {
			return keys(object), nil
		}
		return nil, nil
	}})
	return func(key string) []T {
		items, _ := v.store.ByIndex(name, key)
		return typed[T](items)
	}
}

// failure is why the view is not being kept current, or nil.
func (v *View[T]) failure() error {
	v.shared.mu.Lock()
	defer v.shared.mu.Unlock()
	return v.shared.err
}

func typed[T any](items []any) []T {
	objects := make([]T, 0, len(items))
	for _, item := range items {
		if object, ok := item.(T); ok {
			objects = append(objects, object)
		}
	}
	return objects
}
