package succession

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"holdfast.dev/holdfast/daemon/internal/unixsock"
)

// Turn is one daemon's time as the active one.
type Turn struct {
	// Inherited is the state that the predecessor passed to End, or nil.
	Inherited json.RawMessage
	// Unreachable is why no other daemon can ask to replace this one, or nil.
	Unreachable error

	candidate *Candidate
	lock      *os.File
	listener  net.Listener
	replaced  chan struct{}
	group     sync.WaitGroup

	mu        sync.Mutex // guards the rest, and the candidate's lineage
	callers   []*caller
	successor *caller
	ended     bool
}

// caller is another daemon that has connected.
type caller struct {
	*peer
	instance string // set once it has been told to wait
	accepted chan struct{}
	gone     chan struct{}
}

func newTurn(ctx context.Context, candidate *Candidate, lock *os.File, inherited json.RawMessage) *Turn {
	t := &Turn{Inherited: inherited, candidate: candidate, lock: lock, replaced: make(chan struct{})}
	t.listener, t.Unreachable = unixsock.Listen(ctx, filepath.Join(candidate.Dir, socketFile))
	lineage := candidate.lineage
	t.group.Go(func() { lineage.write(candidate.Dir) })
	if t.Unreachable == nil {
		t.group.Go(t.accept)
	}
	return t
}

// Replaced is closed when a newer daemon waits for End.
func (t *Turn) Replaced() <-chan struct{} { return t.replaced }

func (t *Turn) accept() {
	for {
		conn, err := t.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors
			continue
		}
		c := &caller{peer: newPeer(conn), accepted: make(chan struct{}), gone: make(chan struct{})}
		t.mu.Lock()
		if t.ended {
			_ = c.Close()
		}
		t.callers = append(t.callers, c)
		t.mu.Unlock()
		t.group.Go(func() { t.serve(c) })
	}
}

func (t *Turn) serve(c *caller) {
	accept := sync.OnceFunc(func() { close(c.accepted) })
	for {
		m, err := c.receive()
		if err != nil {
			break
		}
		switch m.Verb {
		case verbHello:
			t.greet(c, m)
		case verbAccept:
			accept()
		default: // from a later release
		}
	}
	_ = c.Close()
	close(c.gone)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.callers = slices.DeleteFunc(t.callers, func(other *caller) bool { return other == c })
}

func (t *Turn) greet(c *caller, hello message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.successor != nil || t.ended {
		return // it will ask the next daemon
	}
	self := t.candidate
	if hello.Lineage.older(hello.Instance, self.Instance) {
		self.lineage = hello.Lineage.with(self.lineage...)
	}
	self.lineage = self.lineage.with(hello.Instance)
	if hello.Instance == self.Instance || self.lineage.older(hello.Instance, self.Instance) {
		c.instance = hello.Instance
		_ = c.send(message{Verb: verbWait, Lineage: self.lineage}) // serve notices a dead caller
		return
	}
	t.successor = c
	close(t.replaced)
}

// Offer asks the dormant daemons, newest first, to resume. It reports whether anyone now waits for End.
func (t *Turn) Offer() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.successor != nil {
		return true
	}
	for _, instance := range slices.Backward(t.candidate.lineage) {
		for _, c := range t.callers {
			if c.instance != instance || c.send(message{Verb: verbOffer}) != nil {
				continue
			}
			select {
			case <-c.accepted:
				t.successor = c
				return true
			case <-c.gone:
			case <-time.After(patience):
			}
		}
	}
	return false
}

// Dismiss tells the other daemons to exit instead of resuming.
func (t *Turn) Dismiss() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.successor = nil
	for _, c := range t.callers {
		_ = c.send(message{Verb: verbDismiss}) // a dead caller needs no telling
	}
}

// End frees the directory. If there is a successor, End gives it the state and lets it take the lock first.
func (t *Turn) End(state json.RawMessage) {
	if t.listener != nil {
		_ = t.listener.Close()
	}
	t.mu.Lock()
	t.ended = true
	successor, callers := t.successor, slices.Clone(t.callers)
	t.mu.Unlock()

	_ = t.lock.Close()
	if successor != nil && successor.send(message{Verb: verbYield, Lineage: t.candidate.lineage, State: state}) == nil {
		select {
		case <-successor.gone:
		case <-time.After(patience):
		}
	}
	for _, c := range callers {
		_ = c.Close()
	}
	t.group.Wait()
}
