package frame

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func wantProblems(t *testing.T, f *Frame, want ...string) {
	t.Helper()
	synctest.Wait()
	if got := f.Problems(); !slices.EqualFunc(got, want, func(p Problem, text string) bool { return strings.Contains(p.Controller+": "+p.Message, text) }) {
		t.Errorf("the problems are %v, want %q", got, want)
	}
}

func TestAPanicStopsOnlyItsKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := New(nil, "node", slog.New(slog.DiscardHandler), func() {})
		var shaky, steady atomic.Int32
		go f.Lead(t.Context(), []Kind{
			{Name: "shaky", Lead: func(ctx context.Context, env *Env) error {
				if shaky.Add(1) == 1 {
					env.Go(func() error { panic("boom") })
				}
				<-ctx.Done()
				return nil
			}},
			{Name: "steady", Lead: func(ctx context.Context, _ *Env) error {
				steady.Add(1)
				<-ctx.Done()
				return nil
			}},
		})
		wantProblems(t, f, "shaky: stopped, and will start again: internal error: boom")
		time.Sleep(time.Minute)
		wantProblems(t, f)
		if shaky.Load() != 2 || steady.Load() != 1 {
			t.Errorf("the kinds started %d and %d times, want 2 and 1", shaky.Load(), steady.Load())
		}
	})
}

func TestAPanicStopsOnlyItsObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := New(nil, "node", slog.New(slog.DiscardHandler), func() {})
		var cured, served atomic.Bool
		go f.Lead(t.Context(), []Kind{{Name: "kind", Lead: func(ctx context.Context, env *Env) error {
			queue := NewQueue(ctx, env)
			queue.Add(Key{Namespace: "a", Name: "poison"})
			queue.Add(Key{Namespace: "a", Name: "good"})
			queue.Run(ctx, 1, func(_ context.Context, key Key) error {
				if key.Name == "poison" && !cured.Load() {
					panic("boom")
				}
				served.Store(true)
				return nil
			})
			return nil
		}}})
		time.Sleep(time.Hour)
		if wantProblems(t, f, "kind: a/poison: internal error: boom"); !served.Load() {
			t.Error("the good object was not served")
		}
		cured.Store(true)
		time.Sleep(lastRetry)
		wantProblems(t, f)
	})
}

func TestSecretsAreNeverWatchedClusterWide(t *testing.T) {
	env := &Env{Log: slog.New(slog.DiscardHandler)}
	err := env.contain(func() error { Secrets.Watch(t.Context(), env, Scope{Labels: "app"}, nil); return nil })
	if err == nil || !strings.Contains(err.Error(), "cluster-wide") {
		t.Errorf("got %v", err)
	}
}

func TestStrayPorts(t *testing.T) {
	live := corev1.ServicePort{Name: "http", Port: 80, Protocol: corev1.ProtocolTCP}
	for wanted, stray := range map[corev1.ServicePort]bool{
		{Name: "http", Port: 80}: false,
		{Name: "web", Port: 80}:  false,
		{Port: 80}:               true,
		{Name: "http", Port: 81}: true,
		{Name: "http", Port: 80, Protocol: corev1.ProtocolUDP}: true,
	} {
		if got := isStray(live, []corev1.ServicePort{wanted}); got != stray {
			t.Errorf("beside %+v: %t", wanted, got)
		}
	}
}

func TestCovers(t *testing.T) {
	for _, test := range []struct {
		have, want string
		covered    bool
	}{
		{`{"a":{"b":1,"default":2}}`, `{"a":{"b":1}}`, true},
		{`{"a":[{"b":1,"default":2}]}`, `{"a":[{"b":1}]}`, true},
		{`{"a":{"b":2}}`, `{"a":{"b":1}}`, false},
		{`{}`, `{"a":{"b":false}}`, false},
		{`{"a":[1,2]}`, `{"a":[1]}`, false},
		{`{"a":{"b":1}}`, `{"a":1}`, false},
		{`{"selector":{"a":"1","b":"2"}}`, `{"selector":{"a":"1"}}`, false},
	} {
		var both [2]any
		if err := json.Unmarshal([]byte("["+test.have+","+test.want+"]"), &both); err != nil {
			t.Fatal(err)
		}
		if got := covers(both[0], both[1]); got != test.covered {
			t.Errorf("covers(%s, %s) = %t", test.have, test.want, got)
		}
	}
}
