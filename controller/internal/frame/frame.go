// Package frame is what the workload controllers share: one cache, work queues, and writers that
// keep quiet when nothing differs. It keeps each controller's trouble to that controller.
package frame

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"

	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

const (
	firstRestart = time.Second
	lastRestart  = time.Minute
	// remembered bounds each record of past writes. Forgetting one costs a write that changes nothing.
	remembered = 20000
)

// Kind is one controller. Both functions are optional, and block until their context ends.
// One that returns early or panics is reported and started again.
type Kind struct {
	// Name is the controller's name in --controllers, or the names of several joined by "+".
	Name string
	// Follow runs on every node. It must watch little and write nothing.
	Follow func(context.Context, *Env) error
	// Lead runs while this node holds the Lease.
	Lead func(context.Context, *Env) error
}

// Frame runs the kinds of one process.
type Frame struct {
	client   *kubeapi.Client
	node     string
	log      *slog.Logger
	onChange func()

	mu       sync.Mutex
	clients  map[schema.GroupVersionKind]rest.Interface
	watches  map[watchKey]*sharedWatch
	problems map[problemKey]Problem
}

// New starts nothing. onChange says that Problems has news, and must not block.
func New(client *kubeapi.Client, node string, log *slog.Logger, onChange func()) *Frame {
	return &Frame{
		client: client, node: node, log: log, onChange: onChange,
		clients: map[schema.GroupVersionKind]rest.Interface{}, watches: map[watchKey]*sharedWatch{}, problems: map[problemKey]Problem{},
	}
}

// Env is one run of one kind's Follow or Lead.
type Env struct {
	Client *kubeapi.Client
	Node   string
	Log    *slog.Logger

	frame  *Frame
	kind   string
	fail   context.CancelCauseFunc
	tasks  sync.WaitGroup
	writes *lru.Cache // writeKey to write
	events *lru.Cache // an object's UID to the []Event last declared
}

// Follow runs every kind's Follow until ctx ends.
func (f *Frame) Follow(ctx context.Context, kinds []Kind) {
	f.runAll(ctx, kinds, func(kind Kind) func(context.Context, *Env) error { return kind.Follow })
}

// Lead runs every kind's Lead until ctx ends.
func (f *Frame) Lead(ctx context.Context, kinds []Kind) {
	f.runAll(ctx, kinds, func(kind Kind) func(context.Context, *Env) error { return kind.Lead })
}

func (f *Frame) runAll(ctx context.Context, kinds []Kind, part func(Kind) func(context.Context, *Env) error) {
	var group sync.WaitGroup
	for _, kind := range kinds {
		if run := part(kind); run != nil {
			group.Go(func() { f.supervise(ctx, kind.Name, run) })
		}
	}
	group.Wait()
}

func (f *Frame) supervise(ctx context.Context, kind string, run func(context.Context, *Env) error) {
	for pause := firstRestart; ctx.Err() == nil; pause = min(2*pause, lastRestart) {
		env := &Env{
			Client: f.client, Node: f.node, Log: f.log.With("controller", kind),
			frame: f, kind: kind, writes: lru.New(remembered), events: lru.New(remembered),
		}
		if err := env.run(ctx, run); ctx.Err() == nil {
			env.Report("run", fmt.Errorf("stopped, and will start again: %w", err))
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
		f.forget(env)
	}
}

func (e *Env) run(ctx context.Context, run func(context.Context, *Env) error) error {
	ctx, e.fail = context.WithCancelCause(ctx)
	e.fail(cmp.Or(e.contain(func() error { return run(ctx, e) }), errors.New("it ended early")))
	e.tasks.Wait()
	return context.Cause(ctx)
}

// Go runs a task that ends with the kind's context. If it fails or panics, the kind is started again.
func (e *Env) Go(task func() error) {
	e.tasks.Go(func() {
		if err := e.contain(task); err != nil {
			e.fail(err)
		}
	})
}

var errPanic = errors.New("internal error")

// contain turns a panic into an error.
func (e *Env) contain(task func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%w: %v", errPanic, value)
			e.Log.Error("a controller panicked", "error", err, "stack", string(debug.Stack()))
		}
	}()
	return task()
}

// Problem is why a controller is not doing all of its work.
type Problem struct {
	Controller string
	Message    string
}

type problemKey struct {
	env     *Env
	subject string
}

// Report shows err as a warning in this node's status, until the same subject is reported with nil or the run ends.
func (e *Env) Report(subject string, err error) {
	f, key := e.frame, problemKey{e, subject}
	f.mu.Lock()
	before, had := f.problems[key]
	if err == nil {
		delete(f.problems, key)
	} else {
		f.problems[key] = Problem{e.kind, err.Error()}
	}
	f.mu.Unlock()
	if had != (err != nil) || had && before.Message != err.Error() {
		f.onChange()
	}
}

func (f *Frame) forget(env *Env) {
	f.mu.Lock()
	for key := range f.problems {
		if key.env == env {
			delete(f.problems, key)
		}
	}
	f.mu.Unlock()
	f.onChange()
}

// Problems returns the current problems, sorted and without repeats.
func (f *Frame) Problems() []Problem {
	f.mu.Lock()
	var problems []Problem
	for _, problem := range f.problems {
		problems = append(problems, problem)
	}
	f.mu.Unlock()
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Controller, b.Controller), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(problems)
}
