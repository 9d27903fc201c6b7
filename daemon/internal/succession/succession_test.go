package succession

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// process is a candidate that waits for its turn in the background.
type process struct {
	t         *testing.T
	candidate *Candidate
	dormant   chan struct{}
	turns     chan *Turn
	failures  chan error
	stop      context.CancelFunc
}

// stateDir is too long for a socket address.
func stateDir(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), strings.Repeat("d", 120))
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	return dir
}

func start(t *testing.T, dir, instance string, replace bool) *process {
	p := &process{t: t, dormant: make(chan struct{}, 10), turns: make(chan *Turn, 1), failures: make(chan error, 1)}
	p.candidate = &Candidate{Dir: dir, Instance: instance, Replace: replace, OnDormant: func() { p.dormant <- struct{}{} }}
	p.await()
	return p
}

func (p *process) await() {
	ctx, stop := context.WithCancel(p.t.Context())
	p.stop = stop
	go func() {
		if turn, err := p.candidate.Await(ctx); err != nil {
			p.failures <- err
		} else {
			p.turns <- turn
		}
	}()
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(30 * time.Second):
		t.Fatalf("timed out waiting for %s", what)
		panic("unreachable")
	}
}

func (p *process) active(inherited string) *Turn {
	p.t.Helper()
	turn := receive(p.t, p.candidate.Instance+"'s turn", p.turns)
	if string(turn.Inherited) != inherited || turn.Unreachable != nil {
		p.t.Fatalf("%s inherited %q, want %q; unreachable: %v", p.candidate.Instance, turn.Inherited, inherited, turn.Unreachable)
	}
	return turn
}

func (p *process) yield(turn *Turn, state string) {
	p.t.Helper()
	receive(p.t, "a successor", turn.Replaced())
	turn.End([]byte(state))
	p.await()
	receive(p.t, "dormancy", p.dormant)
}

func (p *process) fails(want error) {
	p.t.Helper()
	if err := receive(p.t, want.Error(), p.failures); !errors.Is(err, want) {
		p.t.Fatalf("got %v, want %v", err, want)
	}
}

func TestReplaceAndResume(t *testing.T) {
	dir := stateDir(t)
	old := start(t, dir, "old", false)
	turn := old.active("")
	start(t, dir, "second", false).fails(ErrOccupied)

	for range 3 { // the successor keeps crashing
		successor := start(t, dir, "new", true)
		old.yield(turn, `"state"`)
		successor.active(`"state"`).End(nil)
		turn = old.active("")
	}

	successor := start(t, dir, "new", true)
	old.yield(turn, "1")
	turn = successor.active("1")
	if !turn.Offer() {
		t.Fatal("the dormant daemon declined")
	}
	turn.End([]byte("2"))
	turn = old.active("2")
	if turn.Offer() {
		t.Error("an offer was accepted by nobody")
	}
	turn.End(nil)
}

func TestOldInstanceNeverReplacesItsSuccessor(t *testing.T) {
	dir := stateDir(t)
	old := start(t, dir, "old", true)
	turn := old.active("")
	successor := start(t, dir, "new", true)
	old.yield(turn, "1")
	turn = successor.active("1")
	old.stop()
	old.fails(context.Canceled)
	if turn.Offer() {
		t.Error("a stopped daemon accepted")
	}

	turn.End(nil) // both restart, as after a reboot
	turn = start(t, dir, "new", true).active("")
	old = start(t, dir, "old", true)
	receive(t, "dormancy", old.dormant)
	select {
	case <-turn.Replaced():
		t.Fatal("the old instance replaced the new one")
	default:
	}
	turn.Dismiss()
	turn.End(nil)
	old.fails(ErrDismissed)
}
