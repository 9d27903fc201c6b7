package controller

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
)

// subject is a kind of request. They are in the order in which their errors best explain an outage.
type subject int

const (
	aboutLease subject = iota
	aboutMain
	aboutNodes
	aboutSecret
	aboutDaemonSet
	subjects
)

// trouble keeps the latest outcome of each kind of request, and logs when the first fails and the last recovers.
type trouble struct {
	log      *slog.Logger
	onChange func()

	mu     sync.Mutex
	errors [subjects]error
}

func (t *trouble) set(about subject, err error) {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("no answer from the API server: %w", request.Err) // whatever was asked
	}
	t.mu.Lock()
	flipped, before := (t.errors[about] == nil) != (err == nil), cmp.Or(t.errors[:]...)
	t.errors[about] = err
	after := cmp.Or(t.errors[:]...)
	t.mu.Unlock()

	switch {
	case before == nil && after != nil:
		t.log.Warn("trouble with the API server; addresses stay as they are", "error", after)
	case before != nil && after == nil:
		t.log.Info("the API server answers again")
	}
	if flipped || fmt.Sprint(before) != fmt.Sprint(after) {
		t.onChange()
	}
}

func (t *trouble) get(about subject) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.errors[about]
}

func (t *trouble) first() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.errors[:]...)
}
