package daemon

import (
	"context"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/healthcheck"
	"holdfast.dev/holdfast/vip"
)

// keeperRun is a running Keeper and what it was last told.
type keeperRun struct {
	*vip.Keeper
	stop context.CancelCauseFunc
	done chan struct{}
	err  error // set before done is closed

	bind   netip.Addr
	config *vip.Config
	seeds  []netip.AddrPort
	keys   []vip.Key
}

// ended blocks for ever while there is no keeper.
func (k *keeperRun) ended() <-chan struct{} {
	if k == nil {
		return nil
	}
	return k.done
}

// reconcile brings the checker and the keeper in line with what the session knows.
func (s *session) reconcile(ctx context.Context) error {
	defer s.refreshWarnings()
	if s.bindStale && s.node.Name != "" {
		binding, err := s.chooseBinding()
		if err != nil && s.keeper == nil {
			return err
		}
		if err == nil {
			s.binding, s.bindStale = binding, false
		}
	}
	if s.source == SourceKubernetes { // a stored config may be long out of date
		s.controller.LendFrom(s.document)
	}
	config := s.planPools()

	bind := s.binding.address
	if s.keeper != nil && !s.options.alone() && bind.IsValid() && bind != s.keeper.bind {
		s.log.Info("moving gossip", "from", s.keeper.bind, "to", bind, "reason", "the node's address changed")
		if err := s.stopKeeper(ctx, vip.ErrDetach); err != nil {
			return err
		}
	}
	if s.keeper == nil {
		if s.options.alone() || bind.IsValid() && len(s.keys) > 0 {
			s.startKeeper(ctx, config)
		}
		return nil
	}
	if config != nil && !reflect.DeepEqual(config, s.keeper.config) {
		s.keeper.config = config
		s.keeper.Configure(*config)
	}
	if seeds := s.seeds(); !slices.Equal(seeds, s.keeper.seeds) {
		s.keeper.seeds = seeds
		s.keeper.SetSeeds(seeds)
	}
	if !slices.Equal(s.keys, s.keeper.keys) {
		s.keeper.keys = s.keys
		s.keeper.SetKeys(s.keys)
	}
	return nil
}

// planPools starts the checks that this node needs. It returns nil until both the config and the node are known.
func (s *session) planPools() *vip.Config {
	s.replan.Stop()
	if s.binding.provisional {
		s.replan.Reset(bindRetry)
	}
	if s.source == SourceNone || s.node.Name == "" {
		return nil
	}
	node := s.node
	node.IP = s.binding.address
	node.Drain = s.drain().annotation()
	previous := s.targets()
	var again time.Time
	s.plan, again = clusterconfig.Plan(s.document, node, time.Now(), s.loans()...)
	if !again.IsZero() && !s.binding.provisional {
		s.replan.Reset(time.Until(again))
	}
	if targets := s.targets(); !slices.Equal(targets, previous) {
		s.checker.SetTargets(targets)
		s.metrics.forgetTargets(slices.DeleteFunc(previous, func(t healthcheck.Target) bool { return slices.Contains(targets, t) }))
	}

	config := &vip.Config{Version: s.document.Version, Document: s.state.Config.Document, NodeAddresses: s.cluster.NodeAddresses}
	for _, plan := range s.plan {
		plan.Pool.Health = vip.Healthy
		if plan.Check != (healthcheck.Target{}) {
			plan.Pool.Health = health(s.checker.Result(plan.Check).Verdict)
		}
		config.Pools = append(config.Pools, plan.Pool)
	}
	return config
}

// targets returns the distinct checks of the plan.
func (s *session) targets() []healthcheck.Target {
	var targets []healthcheck.Target
	for _, plan := range s.plan {
		if plan.Check != (healthcheck.Target{}) && !slices.Contains(targets, plan.Check) {
			targets = append(targets, plan.Check)
		}
	}
	return targets
}

func health(verdict healthcheck.Verdict) vip.Health {
	switch verdict {
	case healthcheck.Healthy:
		return vip.Healthy
	case healthcheck.Unhealthy:
		return vip.Unhealthy
	default:
		return vip.Checking
	}
}

func (s *session) startKeeper(ctx context.Context, config *vip.Config) {
	k := &keeperRun{done: make(chan struct{}), bind: s.binding.address, config: config, seeds: s.seeds(), keys: s.keys}
	options := s.options.keeperOptions()
	options.Bind = netip.AddrPortFrom(k.bind, s.options.GossipPort)
	options.Keys, options.Seeds, options.Memory = k.keys, k.seeds, s.state.Memory
	options.OnChange = func() {
		s.saver.soon.raise()
		if s.controller != nil {
			s.controller.StatusChanged()
		}
	}
	options.OnMove = func(move vip.Move) {
		s.history.add(move)
		s.saver.soon.raise()
		if move.To == s.options.NodeName {
			s.metrics.observeMove(move)
		}
		if s.controller != nil {
			s.controller.RecordMove(move)
		}
	}
	options.OnNewerConfig = func(_ vip.Version, document []byte) {
		s.peerConfig.Store(&document)
		s.peerSpoke.raise()
	}
	k.Keeper = vip.New(options)
	if config != nil {
		k.Configure(*config)
	}
	ctx, k.stop = context.WithCancelCause(ctx)
	go func() {
		defer close(k.done)
		k.err = k.Run(ctx)
	}()
	s.keeper, s.state.Bind = k, k.bind
	s.running.Store(k.Keeper)
	s.saver.now.raise()
}

func (s *session) stopKeeper(ctx context.Context, cause error) error {
	k := s.keeper
	if k == nil {
		return nil
	}
	s.keeper = nil
	s.running.Store(nil)
	k.stop(cause)
	<-k.done
	if k.err != nil {
		return k.err // it may have ended before it read its memory
	}
	memory, err := k.Memory(ctx)
	if err == nil {
		s.state.Memory = memory
	}
	return err
}

var errWaiting = errors.New("the daemon is still waiting for a key or an address")

// keeperStatus may be called from any goroutine.
func (s *session) keeperStatus(ctx context.Context) (vip.Status, error) {
	if keeper := s.running.Load(); keeper != nil {
		return keeper.Status(ctx)
	}
	return vip.Status{}, errWaiting
}
