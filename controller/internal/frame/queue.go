package frame

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
)

const (
	firstRetry = 20 * time.Millisecond
	lastRetry  = 15 * time.Second
	// patience is how many failures in a row earn a warning.
	patience = 8
)

// Key names an object.
type Key = types.NamespacedName

// KeyOf returns an object's key.
func KeyOf(object metav1.Object) Key {
	return Key{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Queue holds the objects that need a look. No key is worked on twice at once.
type Queue struct {
	env   *Env
	items workqueue.TypedRateLimitingInterface[Key]
}

// NewQueue returns a queue that lasts until ctx ends.
func NewQueue(ctx context.Context, env *Env) *Queue {
	items := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[Key](firstRetry, lastRetry))
	context.AfterFunc(ctx, items.ShutDown)
	return &Queue{env, items}
}

// Add never blocks.
func (q *Queue) Add(key Key) { q.items.Add(key) }

// AddAfter adds the key once the delay has passed.
func (q *Queue) AddAfter(key Key, delay time.Duration) { q.items.AddAfter(key, delay) }

// Run works until the queue's context ends. A key whose reconcile fails or panics is tried again, ever more
// slowly, and holds up no other. A panic, a missing right or a lasting failure shows as a warning.
func (q *Queue) Run(ctx context.Context, workers int, reconcile func(context.Context, Key) error) {
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for {
				key, closed := q.items.Get()
				if closed || ctx.Err() != nil {
					return
				}
				if err := q.env.contain(func() error { return reconcile(ctx, key) }); ctx.Err() == nil {
					q.settle(key, err)
				}
				q.items.Done(key)
			}
		})
	}
	group.Wait()
}

func (q *Queue) settle(key Key, err error) {
	subject := fmt.Sprintf("object %s in queue %p", key, q) // a kind may have several
	if err == nil {
		q.items.Forget(key)
		q.env.Report(subject, nil)
		return
	}
	q.env.Log.Debug("will try again", "object", key.String(), "reason", err)
	if MissingRight(err) || errors.Is(err, errPanic) || q.items.NumRequeues(key) >= patience {
		q.env.Report(subject, fmt.Errorf("%s: %w", key, err))
	}
	q.items.AddRateLimited(key)
}

var rbacRefusal = regexp.MustCompile(`cannot \w+ resource`)

// MissingRight tells a refusal by RBAC from one by a quota or a policy, which concerns only one object.
// The API server gives both the same code and reason.
func MissingRight(err error) bool {
	return apierrors.IsForbidden(err) && rbacRefusal.MatchString(err.Error())
}
