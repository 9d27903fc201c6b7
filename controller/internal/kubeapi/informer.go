package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Source is a set of objects to list and watch.
type Source struct {
	Client   rest.Interface
	Resource string
	// Namespace is empty for a cluster-scoped resource.
	Namespace string
	// Fields and Labels are selectors, or empty.
	Fields, Labels string
}

// ErrNotServed means that a resource's CRD is not installed.
var ErrNotServed = errors.New("install the CRD")

// refusalPause spaces the lists that fail until somebody installs a CRD or grants a right.
const refusalPause = 3 * time.Second

// Named selects one object, which is all that an RBAC rule with resourceNames allows.
func Named(name string) string { return "metadata.name=" + name }

func (s Source) request(options metav1.ListOptions) *rest.Request {
	options.FieldSelector, options.LabelSelector = s.Fields, s.Labels
	return s.Client.Get().NamespaceIfScoped(s.Namespace, s.Namespace != "").Resource(s.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// List reads the objects as they are now, never from a lagging cache, so an empty list proves absence.
func (s Source) List(ctx context.Context) (runtime.Object, error) {
	list, err := s.request(metav1.ListOptions{}).Timeout(30 * time.Second).Do(ctx).Get()
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the API server does not serve %s; %w", s.Resource, ErrNotServed)
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", s.Resource, err)
	}
	return list, nil
}

// Watch follows the changes since a list's resource version.
func (s Source) Watch(ctx context.Context, since string) (watch.Interface, error) {
	return s.request(metav1.ListOptions{Watch: true, ResourceVersion: since}).Watch(ctx)
}

// Object is a pointer to an API type.
type Object interface {
	runtime.Object
	metav1.Object
}

// Hooks adapt an Informer. All are optional, and none may block.
type Hooks[T Object] struct {
	// Trim drops what need not be cached.
	Trim func(T) T
	// Same says that an update is of no interest.
	Same func(before, after T) bool
	// OnChange follows each change, and the first complete list.
	OnChange func()
	// OnResult gets each failure to read, and nil on success.
	OnResult func(error)
}

// Informer is a typed client-go informer that recovers from an outage within seconds.
type Informer[T Object] struct {
	informer cache.SharedIndexInformer
	hooks    Hooks[T]
}

// NewInformer starts nothing. The example is an empty object of the source's type.
func NewInformer[T Object](source Source, example T, hooks Hooks[T]) *Informer[T] {
	if hooks.OnChange == nil {
		hooks.OnChange = func() {}
	}
	if hooks.OnResult == nil {
		hooks.OnResult = func(error) {}
	}
	indexers := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
	informer := cache.NewSharedIndexInformer(&listWatcher{source: source, onResult: hooks.OnResult}, example, 0, indexers)
	return &Informer[T]{informer, hooks}
}

// Run keeps the cache current until ctx ends.
func (i *Informer[T]) Run(ctx context.Context) error {
	_, err := i.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { i.hooks.OnChange() },
		DeleteFunc: func(any) { i.hooks.OnChange() },
		UpdateFunc: func(before, after any) {
			a, aOK := before.(T)
			b, bOK := after.(T)
			if !aOK || !bOK || i.hooks.Same == nil || !i.hooks.Same(a, b) {
				i.hooks.OnChange()
			}
		},
	})
	err = errors.Join(err,
		i.informer.SetTransform(i.trim),
		i.informer.SetWatchErrorHandler(func(*cache.Reflector, error) {}), // OnResult has seen it
	)
	if err != nil {
		return err
	}
	var group wait.Group
	defer group.Wait()
	group.Start(func() {
		select {
		case <-i.informer.HasSyncedChecker().Done():
			i.hooks.OnChange()
		case <-ctx.Done():
		}
	})
	i.informer.RunWithContext(klog.NewContext(ctx, klog.Logger{}))
	return nil
}

func (i *Informer[T]) trim(item any) (any, error) {
	object, ok := item.(T)
	if !ok {
		return item, nil
	}
	object.SetManagedFields(nil)
	if i.hooks.Trim != nil {
		object = i.hooks.Trim(object)
	}
	return object, nil
}

// Items returns the cached objects, which must not be changed. Until the first complete list, synced is false.
func (i *Informer[T]) Items() (items []T, synced bool) {
	if !i.informer.HasSynced() {
		return nil, false
	}
	for _, item := range i.informer.GetStore().List() {
		if object, ok := item.(T); ok {
			items = append(items, object)
		}
	}
	return items, true
}

// Shared is the informer underneath, for lookups by key and further handlers.
func (i *Informer[T]) Shared() cache.SharedIndexInformer { return i.informer }

type listWatcher struct {
	source   Source
	onResult func(error)
	// watchEnds is when the server was told to end the last watch, and zero after a list.
	watchEnds time.Time
}

// IsWatchListSemanticsUnSupported keeps the informer to plain lists, which every server version answers alike.
func (*listWatcher) IsWatchListSemanticsUnSupported() bool { return true }

// ListWithContext retries by itself, because the informer's own backoff grows to a minute.
func (l *listWatcher) ListWithContext(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	backoff := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.25, Steps: 10, Cap: 1600 * time.Millisecond}
	for {
		list, err := l.source.List(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if l.onResult(err); err == nil {
			l.watchEnds = time.Time{}
			return list, nil
		}
		pause := backoff.Step()
		if pause >= backoff.Cap && (errors.Is(err, ErrNotServed) || apierrors.IsForbidden(err)) {
			pause = refusalPause
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// WatchWithContext asks for a new list after any failure: a server restored from backup would leave a watch
// from the old resource version silent. client-go hides a lost connection, so an early end counts as a failure.
func (l *listWatcher) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if time.Now().Before(l.watchEnds) {
		return nil, apierrors.NewResourceExpired("the last watch ended early")
	}
	if options.TimeoutSeconds != nil {
		l.watchEnds = time.Now().Add(time.Duration(*options.TimeoutSeconds-1) * time.Second)
	}
	options.Watch = true
	watcher, err := l.source.request(options).Watch(ctx)
	if err != nil && ctx.Err() == nil {
		l.onResult(fmt.Errorf("watching %s: %w", l.source.Resource, err))
		return nil, apierrors.NewResourceExpired(err.Error())
	}
	return watcher, err
}

func (l *listWatcher) List(options metav1.ListOptions) (runtime.Object, error) {
	return l.ListWithContext(context.Background(), options)
}

func (l *listWatcher) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return l.WatchWithContext(context.Background(), options)
}
