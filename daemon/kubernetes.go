package daemon

import (
	"context"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/vip"
)

const (
	// informerLag is how long the informer may disagree with the config in force before the API server is asked.
	informerLag  = 3 * time.Second
	fetchTimeout = 5 * time.Second
	// uninstallLag is how long after SIGTERM the news of the DaemonSet's deletion may still come.
	uninstallLag = time.Second
)

func (s *session) newController() (*controller.Controller, error) {
	return controller.New(controller.Options{
		Kubeconfig: s.options.Kubeconfig, Namespace: s.options.Namespace, DaemonSet: s.options.DaemonSet,
		NodeName: s.options.NodeName, OwnKeys: s.options.KeyFile != "", Keys: s.keys, Loans: s.state.Loans,
		Status: s.keeperStatus, OnChange: s.clusterChanged.raise, Log: s.log, Workloads: s.workloads(),
	})
}

func (s *session) followCluster(ctx context.Context) (err error) {
	if s.controller, err = s.newController(); err != nil {
		return err
	}
	s.readLoans()
	if s.source == SourceStore {
		s.log.Info("config applied", "source", s.source, "version", describeVersion(s.document.Version), "addresses", len(s.document.Addresses()))
	}
	s.stragglers.Go(func() {
		if err := s.controller.Run(ctx); err != nil { // the addresses do not depend on it
			s.update(ctx, func() { s.cluster.APIError = err })
		}
	})
	return nil
}

func (s *session) readCluster(ctx context.Context) {
	before := s.gossipFamily()
	s.cluster = s.controller.Snapshot()
	s.bindStale = s.bindStale || s.gossipFamily() != before
	if s.options.KeyFile == "" {
		if s.keyError = s.cluster.KeyError; len(s.cluster.Keys) > 0 {
			s.setKeys(s.cluster.Keys)
		}
	}
	if s.cluster.Node != nil {
		if node := s.cluster.Node.Following(s.node, time.Now()); !reflect.DeepEqual(node, s.node) {
			s.bindStale = s.bindStale || !slices.Equal(node.IPs(), s.node.IPs()) || s.node.Name == ""
			s.node, s.state.Node = node, node
			s.saver.now.raise()
		}
	}
	s.readLoans()
	s.weighInformer(ctx)
}

// uninstalling waits a moment, since on a busy node the signal can overtake the watch. The addresses are served meanwhile.
func (s *session) uninstalling() bool {
	if s.controller == nil || s.options.DaemonSet == "" {
		return false
	}
	for late := time.After(uninstallLag); ; {
		if s.cluster = s.controller.Snapshot(); s.cluster.Uninstalling {
			return true
		}
		select {
		case <-s.clusterChanged:
		case <-late:
			s.cluster = s.controller.Snapshot()
			return s.cluster.Uninstalling
		}
	}
}

func (s *session) readLoans() {
	if loans := s.controller.Loans(); !slices.Equal(loans, s.state.Loans) {
		s.state.Loans = loans
		s.saver.soon.raise()
	}
}

// loans are Services' addresses. A file has none, whatever an earlier run has stored.
func (s *session) loans() []clusterconfig.Loan {
	if s.controller == nil {
		return nil
	}
	return s.state.Loans
}

// virtualIPs returns every address that is served.
func (s *session) virtualIPs() []netip.Addr {
	addresses, lenders := s.document.Addresses(), s.document.Lenders()
	for _, loan := range s.loans() {
		if lenders.Of(loan.Address) != "" {
			addresses = append(addresses, loan.Address)
		}
	}
	return addresses
}

func (s *session) readPeerConfig(ctx context.Context) {
	document, err := clusterconfig.Decode(*s.peerConfig.Load())
	if err != nil {
		s.log.Warn("ignoring a peer's config", "reason", err)
		return
	}
	if s.controller != nil && document.Version.After(s.document.Version) {
		s.apply(document, SourcePeer)
		s.weighInformer(ctx)
	}
}

// weighInformer applies what the informer has, or has it confirmed first.
func (s *session) weighInformer(ctx context.Context) {
	main := s.cluster.Main
	switch s.order.weigh(s.document.Version, main) {
	case stepApply:
		s.applyMain(main, s.document.Version.Epoch)
	case stepConfirmNow:
		s.confirm(ctx, 0)
	case stepConfirmLater:
		s.confirm(ctx, informerLag)
	case stepNone:
	}
}

func (s *session) applyMain(main controller.Main, epoch uint64) {
	s.order.abandon()
	if main.Absent {
		s.apply(s.document.Deleted(), SourceKubernetes)
		return
	}
	document := *main.Document
	document.Version.Epoch = epoch
	document, err := document.Following(s.document)
	if s.configError = err; err == nil {
		s.apply(document, SourceKubernetes)
	}
}

// confirm reads main from the API server itself after a delay, and puts that in force.
func (s *session) confirm(ctx context.Context, delay time.Duration) {
	if s.order.cancel != nil {
		return
	}
	request, cancel := context.WithCancel(ctx)
	s.order.cancel = cancel
	s.stragglers.Go(func() {
		for pause := delay; ; pause = informerLag {
			select {
			case <-request.Done():
				return
			case <-time.After(pause):
			}
			var before vip.Version
			if s.inspect(request, func() { before = s.document.Version }) != nil {
				return
			}
			fetch, cancel := context.WithTimeout(request, fetchTimeout)
			main, err := s.controller.Fetch(fetch)
			cancel()
			if err != nil {
				s.log.Debug("cannot confirm the config", "reason", err)
				continue
			}
			s.update(request, func() {
				// A config that arrived meanwhile may be newer than this answer.
				if request.Err() == nil && s.document.Version == before {
					s.applyMain(main, confirmedEpoch(before, main))
					s.weighInformer(ctx)
				}
			})
		}
	})
}
