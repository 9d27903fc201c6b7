// Package vip decides which node holds which virtual IP, and makes it so.
//
// A Keeper joins three parts: the election, which is a pure state machine; gossip, which
// carries its messages; and the host, which is netlink, ARP and neighbour discovery.
// docs/ownership.md has the rules.
package vip

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
)

// errStopped is the answer of a Keeper whose Run has returned.
var errStopped = errors.New("the address keeper has stopped")

// Keeper keeps this node's share of the addresses. It runs once.
type Keeper struct {
	options Options
	// done closes when Run returns, after final is set.
	done  chan struct{}
	final Memory

	mu sync.Mutex
	// mail is work for the one goroutine that owns all state, and interrupt wakes it.
	mail      []func(*loop)
	interrupt func()
}

// New starts nothing.
func New(options Options) *Keeper {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	return &Keeper{options: options, done: make(chan struct{}), final: options.Memory}
}

// Run blocks until ctx ends and the addresses are handed over. See ErrDetach and ErrRelease for other endings.
func (k *Keeper) Run(ctx context.Context) error {
	defer close(k.done)
	if err := k.options.Validate(); err != nil {
		return err
	}
	l, err := openLoop(k)
	if err != nil {
		return err
	}
	defer l.close()
	k.setInterrupt(l.poller.Interrupt)
	defer k.setInterrupt(nil)
	defer context.AfterFunc(ctx, func() { k.post(func(l *loop) { l.stop(context.Cause(ctx)) }) })()

	err = l.run()
	k.final = l.memory()
	return err
}

// Configure replaces the config. It never blocks, and may be called before Run.
// Until the first call, addresses left by an earlier process are neither renewed nor removed.
func (k *Keeper) Configure(config Config) {
	config.Pools = slices.Clone(config.Pools)
	k.post(func(l *loop) { l.config = &config })
}

// SetSeeds replaces Options.Seeds. It never blocks.
func (k *Keeper) SetSeeds(seeds []netip.AddrPort) {
	seeds = slices.Clone(seeds)
	k.post(func(l *loop) { l.setSeeds(seeds) })
}

// SetKeys replaces Options.Keys. It never blocks. A Keeper that started without keys stays alone.
func (k *Keeper) SetKeys(keys []Key) {
	raw := secrets(keys)
	k.post(func(l *loop) { l.setKeys(raw) })
}

// Status returns the current view. It fails once Run has returned.
func (k *Keeper) Status(ctx context.Context) (Status, error) {
	// Only the copying is done on the failover path; the wording is done here.
	s, err := ask(ctx, k, (*loop).snapshot)
	if err != nil {
		return Status{}, err
	}
	return s.status(), nil
}

// Memory returns what to store for the next start. After Run has returned, it gives the final state.
func (k *Keeper) Memory(ctx context.Context) (Memory, error) {
	memory, err := ask(ctx, k, (*loop).memory)
	if errors.Is(err, errStopped) {
		return k.final, nil
	}
	return memory, err
}

func ask[T any](ctx context.Context, k *Keeper, question func(*loop) T) (answer T, err error) {
	reply := make(chan T, 1)
	k.post(func(l *loop) { l.questions = append(l.questions, func() { reply <- question(l) }) })
	select {
	case answer = <-reply:
		return answer, nil
	case <-k.done:
	case <-ctx.Done():
	}
	select {
	case <-k.done:
		return answer, errStopped
	default:
		return answer, ctx.Err()
	}
}

func (k *Keeper) post(work func(*loop)) {
	select {
	case <-k.done:
		return
	default:
	}
	k.mu.Lock()
	k.mail = append(k.mail, work)
	k.mu.Unlock()
	k.wake()
}

func (k *Keeper) wake() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.interrupt != nil {
		k.interrupt()
	}
}

func (k *Keeper) setInterrupt(interrupt func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.interrupt = interrupt
}

func (k *Keeper) takeMail() []func(*loop) {
	k.mu.Lock()
	defer k.mu.Unlock()
	mail := k.mail
	k.mail = nil
	return mail
}
