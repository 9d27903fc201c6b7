package lab

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// TB is the part of testing.TB that a lab needs. [Run] provides one outside tests.
type TB interface {
	Helper()
	Name() string
	Cleanup(f func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Skip ends a test that this machine cannot run. With CI=true that is a failure.
func Skip(t TB, format string, args ...any) {
	t.Helper()
	why := fmt.Sprintf(format, args...)
	if os.Getenv("CI") == "true" {
		t.Fatalf("cannot run here, which CI does not accept: %s", why)
	}
	// go test hides the output of a package that passes, so the Makefile prints this list.
	if list, err := os.OpenFile(os.Getenv("LAB_SKIPPED"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		fmt.Fprintf(list, "SKIPPED %s: %s\n", t.Name(), why)
		list.Close()
	}
	t.Skipf("%s", why)
}

// Must ends the test on an error.
func Must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Patience is the deadline of [Eventually] and of every Wait method.
const Patience = 45 * time.Second

// Eventually waits until check returns nil, and otherwise ends the test with its last error.
func Eventually(t TB, check func() error) {
	t.Helper()
	EventuallyWithin(t, Patience, check)
}

// EventuallyWithin is [Eventually] with another deadline.
func EventuallyWithin(t TB, limit time.Duration, check func() error) {
	t.Helper()
	if err := Poll(limit, check); err != nil {
		t.Fatalf("still after %s: %v", limit, err)
	}
}

// Poll calls check until it returns nil or the limit passes, and returns its last result.
func Poll(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// Consistently ends the test if check returns an error at any time during the period.
func Consistently(t TB, period time.Duration, check func() error) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		elapsed := time.Since(start)
		if err := check(); err != nil {
			t.Fatalf("after %s of %s: %v", elapsed.Round(time.Millisecond), period, err)
		}
		if elapsed >= period {
			return
		}
	}
}

// Run calls f as a test would be called, cleanups included. The error's first line is the first
// failure, or the reason for a skip; further failures and the logs follow.
func Run(name string, f func(t TB)) error {
	r := &run{name: name}
	step := func(f func()) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			f()
		}()
		<-done
	}
	step(func() { f(r) })
	for _, cleanup := range slices.Backward(r.cleanups) {
		step(cleanup)
	}
	if !r.Failed() {
		return nil
	}
	return errors.New(strings.Join(append(r.failures, r.logs...), "\n"))
}

type run struct {
	name           string
	mu             sync.Mutex
	cleanups       []func()
	failures, logs []string
}

func (*run) Helper()        {}
func (r *run) Name() string { return r.name }

func (r *run) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

func (r *run) Failed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.failures) > 0
}

func (r *run) Logf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logs = append(r.logs, fmt.Sprintf(format, args...))
}

func (r *run) Errorf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func (r *run) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func (r *run) Skipf(format string, args ...any) { r.Fatalf(format, args...) }
