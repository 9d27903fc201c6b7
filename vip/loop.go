package vip

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
	"holdfast.dev/holdfast/vip/internal/gossip"
	"holdfast.dev/holdfast/vip/internal/host"
	"holdfast.dev/holdfast/vip/internal/poll"
)

const (
	// resyncEvery catches changes to the host that send no event.
	resyncEvery = 10 * time.Second
	// minReadGap bounds the work that a storm of netlink events can cause.
	minReadGap = 10 * time.Millisecond
	// finishCheck is how often to look at new addresses of which no event has told.
	finishCheck = 100 * time.Millisecond
)

// loop feeds the election and carries out what it decides. One goroutine runs it.
type loop struct {
	keeper  *Keeper
	options Options
	started time.Time
	machine *election.Machine
	poller  *poll.Poller
	kernel  *host.Kernel
	wire    *host.Wire
	// network is nil for a node that runs alone.
	network *gossip.Network
	journal *journal
	closers []func()

	// config waits here to be applied, and unless hostSuffices for a fresh reading of the host.
	config       *Config
	hostSuffices bool
	// interfaces has the latest config's Pool.Interface for each address that has one.
	interfaces map[netip.Addr]string

	questions []func()
	detached  bool
	changes   uint64

	readAt, resyncAt election.Time
}

func openLoop(k *Keeper) (*loop, error) {
	l := &loop{keeper: k, options: k.options, started: time.Now()}
	if err := l.open(); err != nil {
		l.close()
		return nil, err
	}
	o := l.options
	l.machine = election.New(l.now(),
		election.Identity{Name: o.Node, Addr: o.Bind, Boot: rand.Uint64()>>1 + 1},
		election.Settings{Heartbeat: o.Heartbeat, Lifetime: o.AddressLifetime, RebalanceDelay: o.RebalanceDelay, Arbiter: o.ARPArbiter, ARPRate: o.ARPRate},
		l.recall(o.Memory))
	l.setSeeds(o.Seeds)
	return l, nil
}

func (l *loop) open() (err error) {
	o := l.options
	l.journal = openJournal(o)
	l.closers = append(l.closers, l.journal.close)
	var held []netip.Addr
	for _, c := range o.Memory.Claims {
		held = append(held, c.Address)
	}
	if l.kernel, err = host.OpenKernel(held); err != nil {
		return err
	}
	l.closers = append(l.closers, l.kernel.Close)
	if l.wire, err = host.OpenWire(l.kernel); err != nil {
		return err
	}
	l.closers = append(l.closers, l.wire.Close)
	fds := append(l.wire.FDs(), l.kernel.FD())
	if len(o.Keys) > 0 {
		if !o.Bind.IsValid() || o.Bind.Addr().IsUnspecified() || o.Bind.Port() == 0 {
			return fmt.Errorf("gossip address %s: --bind-address must be one of this node's own addresses, and --gossip-port not 0", o.Bind)
		}
		l.network, err = gossip.Open(gossip.Options{Node: o.Node, Cluster: o.ClusterName, Bind: o.Bind, Keys: secrets(o.Keys), Log: o.Log, Wake: l.keeper.wake})
		if err != nil {
			return err
		}
		l.closers, fds = append(l.closers, l.network.Close), append(fds, l.network.FD())
	}
	if l.poller, err = poll.Open(fds...); err != nil {
		return err
	}
	l.closers = append(l.closers, l.poller.Close)
	return nil
}

func (l *loop) close() {
	for _, closer := range slices.Backward(l.closers) {
		closer()
	}
}

func (l *loop) now() election.Time { return time.Since(l.started) }

func (l *loop) run() error {
	for {
		// The time is taken before the sockets are read. Were it taken after,
		// a pause in between would make an answered probe look unanswered.
		now := l.now()
		l.poller.Look()
		l.takeIn(now)
		actions := l.machine.Tick(now)
		wake, done := actions.Wake, actions.Done || l.detached
		if again := l.carryOut(actions); done {
			return nil
		} else if again {
			continue
		}
		l.spreadChanges()
		if wake = min(wake, l.resyncAt); l.kernel.Stale() {
			wake = min(wake, l.readAt)
		}
		if l.kernel.Finishing() {
			wake = min(wake, now+finishCheck)
		}
		if wait := wake - l.now(); wait > 0 {
			if err := l.poller.Wait(wait); err != nil {
				return err
			}
		}
	}
}

func (l *loop) takeIn(now election.Time) {
	for _, work := range l.keeper.takeMail() {
		work(l)
	}
	if l.poller.Readable(l.kernel.FD()) {
		l.kernel.Drain()
	}
	for _, addr := range l.kernel.Finished() {
		l.machine.Applied(now, addr, nil)
	}
	if now >= l.resyncAt {
		l.resyncAt = now + resyncEvery
		l.kernel.Invalidate()
	}
	// The first config adopts what the kernel has, which must not have expired since it was read.
	// A later one may name interfaces that were left out, and only a reading moves a held address to another.
	if l.config != nil && l.prepareFor(l.config) {
		l.hostSuffices = false
	}
	if l.config != nil && !l.hostSuffices && !l.kernel.Stale() {
		l.kernel.Invalidate()
		l.readAt = now
	}
	if l.kernel.Stale() && now >= l.readAt {
		l.readHost(now)
	}
	if l.config != nil && (l.hostSuffices || !l.kernel.Stale()) {
		l.machine.Configure(now, *l.config)
		l.config, l.hostSuffices = nil, true
	}
	if l.network != nil {
		l.network.Drain(l.machine, now, l.poller.Readable(l.network.FD()))
	}
	l.wire.Drain(l.poller.Readable, func(f election.Frame) { l.machine.Hear(now, f) })
	for _, answer := range l.questions {
		answer()
	}
	l.questions = nil
}

// prepareFor sets up the host's side of a config, and reports whether the host must be read again.
func (l *loop) prepareFor(config *Config) bool {
	interfaces := map[netip.Addr]string{}
	for _, p := range config.Pools {
		if p.Interface != "" {
			for _, addr := range p.Addresses {
				interfaces[addr] = p.Interface
			}
		}
		if slices.ContainsFunc(p.Addresses, netip.Addr.Is6) {
			if err := l.wire.HearIPv6(); err != nil {
				l.options.Log.Error("cannot listen for neighbour discovery", "error", err)
			}
		}
	}
	if maps.Equal(interfaces, l.interfaces) {
		return false
	}
	l.interfaces = interfaces
	l.kernel.Want(slices.Compact(slices.Sorted(maps.Values(interfaces))))
	return true
}

func (l *loop) readHost(now election.Time) {
	state, err := l.kernel.Read()
	l.readAt = now + max(minReadGap, 4*(l.now()-now))
	if err != nil {
		l.options.Log.Debug("reading the host again", "error", err)
		return
	}
	l.machine.SetHost(now, state)
}

// carryOut reports whether the election has results to act on at once.
func (l *loop) carryOut(a *election.Actions) (again bool) {
	for _, f := range a.Frames {
		_ = l.wire.Send(f) // Like a frame lost on the wire; the election sees that no answer comes.
	}
	if len(a.Frames) > 0 {
		l.machine.Sent(l.now())
	}
	for _, b := range a.Remove {
		if err := l.kernel.Remove(b); err != nil {
			l.options.Log.Error("cannot remove address; it will expire", "address", b.Addr, "error", err)
		}
	}
	for _, b := range a.Add {
		if finished, err := l.kernel.Add(b); finished {
			l.machine.Applied(l.now(), b.Addr, err)
			again = true
		}
	}
	if l.network != nil {
		for i := range a.Sends {
			l.network.Send(&a.Sends[i])
		}
	}
	for _, b := range a.Renew {
		err := election.ErrLapsed
		if l.now() < b.Deadline {
			err = l.kernel.Renew(b)
		}
		if err != nil {
			l.machine.Applied(l.now(), b.Addr, err)
			again = true
		}
	}
	l.journal.record(a.Decisions)
	if a.NewerConfig != nil && l.options.OnNewerConfig != nil {
		l.options.OnNewerConfig(a.NewerConfig.Version, a.NewerConfig.Text)
	}
	return again
}

func (l *loop) spreadChanges() {
	if l.changes == l.machine.Changes() {
		return
	}
	l.changes = l.machine.Changes()
	if l.network != nil {
		_, reachable := l.machine.Peers()
		l.network.SetReachable(reachable)
	}
	if l.options.OnChange != nil {
		l.options.OnChange()
	}
}

func (l *loop) stop(cause error) {
	if l.detached = errors.Is(cause, ErrDetach); l.detached {
		l.machine.RenewNow()
	} else {
		l.machine.Leave(l.now(), errors.Is(cause, ErrRelease))
	}
}

func (l *loop) setSeeds(seeds []netip.AddrPort) {
	if l.network != nil {
		l.machine.SetSeeds(l.now(), seeds)
	}
}

func (l *loop) setKeys(keys [][]byte) {
	if l.network == nil {
		return
	}
	if err := l.network.SetKeys(keys); err != nil {
		l.options.Log.Error("keeping the old keys", "error", err)
	}
}
