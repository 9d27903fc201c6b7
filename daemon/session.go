package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/daemon/internal/nameserver"
	"holdfast.dev/holdfast/daemon/internal/store"
	"holdfast.dev/holdfast/daemon/internal/succession"
	"holdfast.dev/holdfast/healthcheck"
	"holdfast.dev/holdfast/vip"
)

var errStopping = errors.New("the daemon is stopping")

// session is one turn as the active daemon. Its loop never waits for the disk or the network.
type session struct {
	*process
	turn       *succession.Turn
	checker    *healthcheck.Checker
	controller *controller.Controller // nil in file mode
	saver      *saver
	names      *nameserver.Server
	safeUntil  time.Time // when the workload controllers may start; fixed before they exist
	history    history
	running    atomic.Pointer[vip.Keeper] // nil while there is none

	calls          chan call
	verdictChanged signal
	clusterChanged signal
	release        signal
	peerSpoke      signal
	peerConfig     atomic.Pointer[[]byte]
	stopping       chan struct{} // closed when the loop takes no more calls
	stopped        chan struct{} // closed when the keeper has ended too
	released       bool          // the addresses were released; set before stopped is closed

	// The rest belongs to the loop. Others reach it through inspect and update.

	state       store.State
	saved       bool // the final state reached the store
	storedPeers []netip.AddrPort

	document    clusterconfig.Document
	source      ConfigSource
	configError error
	order       order
	cluster     controller.Snapshot
	node        clusterconfig.Node // without a name while unknown
	keys        []vip.Key
	keyError    error
	join        []peerHost

	binding   binding
	bindStale bool
	plan      []clusterconfig.PoolPlan
	replan    *time.Timer
	keeper    *keeperRun

	storeError, storeSetAside error
	warnings                  []vip.Warning
}

// call is a function to run on the loop.
type call struct {
	run     func()
	changes bool
	done    chan struct{}
}

func newSession(p *process, turn *succession.Turn) *session {
	s := &session{
		process: p, turn: turn, source: SourceNone, bindStale: true, replan: time.NewTimer(0),
		calls: make(chan call), stopping: make(chan struct{}), stopped: make(chan struct{}),
		verdictChanged: newSignal(), clusterChanged: newSignal(), release: newSignal(), peerSpoke: newSignal(),
	}
	s.saver, s.names = newSaver(s), nameserver.New(p.log)
	s.join, _ = parseJoin(p.options.Join, p.options.GossipPort) // validated
	s.checker = healthcheck.New(healthcheck.Options{
		OnProbe: p.metrics.observeProbe,
		OnVerdict: func(result healthcheck.Result) {
			s.verdictChanged.raise()
			if result.Err != nil {
				s.log.Info("check is failing", "target", result.Target.String(), "reason", result.Err)
			} else {
				s.log.Info("check is passing", "target", result.Target.String())
			}
		},
	})
	return s
}

// run returns the cause that the keeper was stopped with. By then the listeners and the store are free.
func (s *session) run(ctx context.Context) (cause, err error) {
	// The helpers go on while the addresses are handed over.
	helpers, stopHelpers := context.WithCancel(context.WithoutCancel(ctx))
	defer stopHelpers()
	s.restore()
	s.countDeaths()
	s.names.SetZones(s.state.Zones)
	closeListeners, err := s.listen(helpers)
	if err != nil {
		return nil, err
	}
	defer closeListeners()
	if err := s.startSources(helpers); err != nil {
		return nil, err
	}
	s.readZones()
	s.stragglers.Go(func() { s.checker.Run(helpers) })
	s.saver.start(helpers)
	s.session.Store(s)
	s.dormant.Store(false)

	cause, err = s.loop(ctx, helpers)
	close(s.stopping)
	if errors.Is(cause, vip.ErrRelease) {
		s.turn.Dismiss() // or a dormant daemon would take the addresses back
	}
	err = errors.Join(err, s.stopKeeper(helpers, cause))
	s.released = err == nil && errors.Is(cause, vip.ErrRelease)
	close(s.stopped)
	stopHelpers()

	s.state.History, s.state.Deaths = s.history.list(), store.Deaths{}
	if errors.Is(cause, vip.ErrDetach) && err == nil {
		s.state.Memory.Setbacks = 0 // giving way to another process is a planned stop
	}
	if s.released && s.cluster.Uninstalling {
		s.state = store.State{History: s.state.History} // a later install starts afresh
	}
	s.saved = s.saver.finish(s.state)
	return cause, err
}

func (s *session) loop(ctx, helpers context.Context) (cause, err error) {
	for changed := true; ; {
		if changed {
			if err := s.reconcile(helpers); err != nil {
				return vip.ErrDetach, err
			}
		}
		changed = true
		select {
		case c := <-s.calls:
			c.run()
			close(c.done)
			changed = c.changes
		case <-s.verdictChanged:
		case <-s.replan.C:
			s.bindStale = s.bindStale || s.binding.provisional
		case <-s.clusterChanged:
			s.readCluster(helpers)
			s.readZones()
		case <-s.peerSpoke:
			s.readPeerConfig(helpers)
		case <-s.keeper.ended():
			return nil, nil // stopKeeper has the error
		case <-s.turn.Replaced():
			return vip.ErrDetach, nil
		case <-s.release:
			s.log.Info("releasing all addresses", "reason", "asked by holdfast release")
			return vip.ErrRelease, nil
		case <-ctx.Done():
			return s.stopCause(), nil
		}
	}
}

// stopCause decides what becomes of the addresses when the process is asked to stop.
func (s *session) stopCause() error {
	if s.uninstalling() {
		s.log.Info("releasing all addresses", "reason", "the DaemonSet was deleted")
		return vip.ErrRelease
	}
	if s.turn.Offer() {
		s.log.Info("stopping", "reason", "asked to; another daemon on this node keeps the addresses")
		return vip.ErrDetach
	}
	s.log.Info("stopping", "reason", "asked to")
	return context.Canceled
}

// restore begins with the freshest state at hand: the predecessor's, the store's, or this process's own.
func (s *session) restore() {
	s.state, s.storeError = s.saver.store.Load()
	s.storeSetAside = s.saver.store.SetAside
	var inherited store.State
	if json.Unmarshal(s.turn.Inherited, &inherited) == nil {
		s.state = inherited
	} else if s.previous != nil && (!s.previousSaved || len(s.state.Config.Document) == 0) {
		s.state = *s.previous
	}
	s.history.add(s.state.History...)
	s.state.History, s.storedPeers = nil, s.state.Memory.Peers
	s.restoreKeys()

	if s.options.fileMode() {
		s.node = clusterconfig.Node{Name: s.options.NodeName, Labels: s.options.NodeLabels}
	} else if s.state.Node.Name == s.options.NodeName {
		s.node = s.state.Node
	}
	if len(s.state.Config.Document) == 0 {
		return
	}
	document, err := clusterconfig.Decode(s.state.Config.Document)
	if err != nil {
		s.log.Warn("ignoring the stored config", "reason", err)
	} else if fromFile := document.Version.Digest != ""; fromFile == s.options.fileMode() {
		s.document, s.source = document, SourceStore
	}
}

func (s *session) startSources(ctx context.Context) error {
	if s.options.KeyFile != "" {
		if err := s.followKeyFile(ctx); err != nil {
			return err
		}
	}
	if !s.options.fileMode() {
		return s.followCluster(ctx)
	}
	s.followConfigFile(ctx)
	for i, host := range s.join {
		if host.name != "" {
			s.stragglers.Go(func() { s.resolve(ctx, i, host.name) })
		}
	}
	return nil
}

// inspect runs f on the loop. f must change nothing.
func (s *session) inspect(ctx context.Context, f func()) error { return s.call(ctx, f, false) }

// update runs f on the loop, which then acts on what changed. Nothing happens if the session is ending.
func (s *session) update(ctx context.Context, f func()) { _ = s.call(ctx, f, true) }

func (s *session) call(ctx context.Context, f func(), changes bool) error {
	c := call{f, changes, make(chan struct{})}
	select {
	case s.calls <- c:
		<-c.done
		return nil
	case <-s.stopping:
		return errStopping
	case <-ctx.Done():
		return ctx.Err()
	}
}
