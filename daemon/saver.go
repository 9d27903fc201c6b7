package daemon

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"holdfast.dev/holdfast/daemon/internal/store"
	"holdfast.dev/holdfast/vip"
)

const (
	// saveDelay gathers a failover's changes into one write, after the failover.
	saveDelay = 400 * time.Millisecond
	// slowSaveDelay is for what may change all the time.
	slowSaveDelay = 30 * time.Second
	saveRetry     = 3 * time.Second
	finalSaveWait = 2 * time.Second
	maxHistory    = 2000
)

// saver writes a session's state on a goroutine of its own.
type saver struct {
	session *session
	store   *store.Store
	now     signal
	soon    signal
	later   signal
	flushes chan chan error
	group   sync.WaitGroup
}

func newSaver(s *session) *saver {
	return &saver{session: s, store: store.New(s.options.StateDir), now: newSignal(), soon: newSignal(), later: newSignal(), flushes: make(chan chan error)}
}

func (w *saver) start(ctx context.Context) {
	w.now.raise()
	w.group.Go(func() {
		var due, slowDue <-chan time.Time
		for {
			var reply chan error
			select {
			case <-ctx.Done():
				return
			case <-w.soon:
				if due == nil {
					due = time.After(saveDelay)
				}
				continue
			case <-w.later:
				if slowDue == nil {
					slowDue = time.After(slowSaveDelay)
				}
				continue
			case <-due:
			case <-slowDue:
			case <-w.now:
			case reply = <-w.flushes:
			}
			due, slowDue = nil, nil
			err := w.save(ctx)
			if err != nil {
				due = time.After(saveRetry)
			}
			if reply != nil {
				reply <- err
			}
		}
	})
}

func (w *saver) save(ctx context.Context) error {
	s := w.session
	var (
		state              store.State
		reported, setAside error
	)
	if err := s.inspect(ctx, func() { state, reported, setAside = s.state, s.storeError, s.storeSetAside }); err != nil {
		return err
	}
	state.History = s.history.list()
	if keeper := s.running.Load(); keeper != nil {
		if memory, err := keeper.Memory(ctx); err == nil {
			state.Memory = memory
		}
	}
	err := w.store.Save(state)
	if aside := w.store.SetAside; fmt.Sprint(err, aside) != fmt.Sprint(reported, setAside) {
		s.update(ctx, func() { s.storeError, s.storeSetAside = err, aside })
	}
	return err
}

// flush returns once the current state is on disk.
func (w *saver) flush(ctx context.Context) error {
	reply := make(chan error, 1)
	for flushes := w.flushes; ; flushes = nil {
		select {
		case flushes <- reply:
		case err := <-reply:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// finish writes the final state once start's context has ended, and reports whether that worked in time.
func (w *saver) finish(state store.State) bool {
	result := make(chan error, 1)
	w.session.stragglers.Go(func() {
		w.group.Wait()
		result <- w.store.Save(state)
	})
	var err error
	select {
	case err = <-result:
	case <-time.After(finalSaveWait):
		err = context.DeadlineExceeded
	}
	if err != nil {
		w.session.log.Warn("the final state was not stored", "reason", err)
	}
	return err == nil
}

// history holds the latest moves. It is safe for concurrent use.
type history struct {
	mu    sync.Mutex
	moves []vip.Move
}

func (h *history) add(moves ...vip.Move) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.moves = append(h.moves, moves...)
	h.moves = h.moves[max(0, len(h.moves)-maxHistory):]
}

func (h *history) list() []vip.Move {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.moves)
}

// StoredHistory reads the moves, oldest first, from a state directory. It needs no daemon.
func StoredHistory(stateDir string) ([]vip.Move, error) {
	state, err := store.New(stateDir).Read()
	return state.History, err
}
