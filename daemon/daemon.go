// Package daemon runs Holdfast on one node, and has the client of its local API.
package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"holdfast.dev/holdfast/daemon/internal/hostnet"
	"holdfast.dev/holdfast/daemon/internal/store"
	"holdfast.dev/holdfast/daemon/internal/succession"
	"holdfast.dev/holdfast/daemon/internal/unixsock"
	"holdfast.dev/holdfast/vip"
)

const (
	resumeAttempts = 40
	resumePause    = 50 * time.Millisecond
)

// process is what outlives a session. A process has one session for each turn as the active daemon.
type process struct {
	options Options
	log     *slog.Logger
	pid     int
	started time.Time
	metrics *metrics

	session atomic.Pointer[session] // nil unless active
	dormant atomic.Bool
	// dormantAt is when it last went dormant, as the time since it started.
	dormantAt atomic.Int64
	// stragglers may outlive their session, so that a slow API server, resolver or disk cannot delay a successor.
	stragglers sync.WaitGroup

	// previous is the last session's state, and previousSaved whether it reached the store.
	previous      *store.State
	previousSaved bool
}

// Run keeps this node's share of the addresses until ctx ends, then hands them over.
// If another daemon replaces this one, Run stays dormant and resumes when that one is gone.
func Run(ctx context.Context, options Options) error {
	options.Log = cmp.Or(options.Log, slog.Default())
	if err := options.validate(); err != nil {
		return err
	}
	p := &process{options: options, log: options.Log, pid: os.Getpid(), started: time.Now()}
	p.metrics = newMetrics(p)
	dir, err := p.preflight()
	if err != nil {
		return err
	}
	if options.ProbeSocket != "" {
		listener, err := unixsock.Listen(ctx, options.ProbeSocket)
		if err != nil {
			return fmt.Errorf("--probe-socket %s: %w", options.ProbeSocket, err)
		}
		defer p.serve(listener, p.probeHandler())()
	}
	defer waitAtMost(&p.stragglers, 3*time.Second)

	candidate := &succession.Candidate{
		Dir: dir, Instance: cmp.Or(options.Instance, rand.Text()), Replace: options.Replace, OnDormant: p.goDormant,
	}
	return p.takeTurns(ctx, candidate)
}

func (p *process) takeTurns(ctx context.Context, candidate *succession.Candidate) error {
	for failures := 0; ; {
		turn, err := candidate.Await(ctx)
		switch {
		case errors.Is(err, succession.ErrOccupied):
			return fmt.Errorf("--state-dir %s: %w; stop it, or pass --replace to take over from it", p.options.StateDir, err)
		case errors.Is(err, succession.ErrDismissed), err != nil && ctx.Err() != nil:
			p.log.Info("stopped while another daemon was active; the addresses were not touched")
			return nil
		case err != nil:
			return fmt.Errorf("--state-dir: %w", err)
		}
		resuming := p.dormant.Load()
		replaced, err := p.takeTurn(ctx, turn)
		switch {
		case ctx.Err() != nil:
			return err
		case replaced:
			failures = 0
		case err != nil && resuming && failures < resumeAttempts:
			// A process that dies can free its lock a moment before its ports.
			p.log.Warn("cannot resume yet", "reason", err)
			p.dormant.Store(true)
			failures++
			time.Sleep(resumePause)
		default:
			return err
		}
	}
}

// preflight finds what it can of a bad setup before a running daemon is disturbed. It returns the directory to lock.
func (p *process) preflight() (string, error) {
	if missing := hostnet.MissingCapabilities(); len(missing) > 0 {
		return "", fmt.Errorf("this process lacks %s; run it as root, or grant it NET_ADMIN and NET_RAW", strings.Join(missing, " and "))
	}
	if !p.options.fileMode() {
		if _, err := (&session{process: p}).newController(); err != nil {
			return "", fmt.Errorf("%w (to run without Kubernetes, pass --config FILE)", err)
		}
	}
	dir := p.options.StateDir
	err := os.MkdirAll(dir, 0o700)
	if diskRefuses(err) { // the store will warn, and keep trying
		dir = filepath.Dir(p.options.Socket)
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", fmt.Errorf("--state-dir %s: %w", p.options.StateDir, err)
	}
	return dir, nil
}

func diskRefuses(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EROFS)
}

// takeTurn runs one session, and reports whether it ended for a successor.
func (p *process) takeTurn(ctx context.Context, turn *succession.Turn) (replaced bool, err error) {
	switch {
	case p.dormant.Load():
		p.log.Info("resuming", "reason", "the daemon that replaced this one is gone")
	case turn.Inherited != nil:
		p.log.Info("replacing the running daemon", "version", p.options.Version, "node", p.options.NodeName)
	default:
		p.log.Info("starting", "version", p.options.Version, "node", p.options.NodeName)
	}
	s := newSession(p, turn)
	cause, err := s.run(ctx)
	p.previous, p.previousSaved = &s.state, s.saved
	if replaced = err == nil && errors.Is(cause, vip.ErrDetach); replaced && ctx.Err() == nil {
		p.goDormant()
	}
	p.session.Store(nil)
	state, encodeErr := json.Marshal(s.state)
	turn.End(state)
	return replaced, errors.Join(err, encodeErr)
}

func (p *process) goDormant() {
	if !p.dormant.Load() {
		p.dormantAt.Store(int64(time.Since(p.started)))
		p.dormant.Store(true)
		p.log.Info("dormant", "reason", "a newer daemon is active; this one resumes if it goes away")
		time.AfterFunc(time.Second, debug.FreeOSMemory)
	}
}

// waitAtMost reports whether the group ended in time.
func waitAtMost(group *sync.WaitGroup, limit time.Duration) bool {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

// signal wakes one goroutine. Raising it never blocks, and raises that are not yet seen count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
