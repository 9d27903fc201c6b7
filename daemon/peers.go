package daemon

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/vip"
)

// DefaultPeerGrace outlasts a restart of a peer's API server.
const DefaultPeerGrace = time.Minute

// WarningPeerTrouble is about another cluster of the set.
const WarningPeerTrouble vip.WarningCode = "peer-trouble"

var peerMetric = prometheus.NewDesc("holdfast_peers", "1 for the state that each other cluster is in, and 0 for the rest.", []string{"peer", "secret", "state"}, nil)

func (s *session) peers() []controller.Peer {
	if s.controller == nil {
		return []controller.Peer{}
	}
	return append([]controller.Peer{}, s.controller.Peers()...)
}

func (s *session) clusterSetWarnings() (warnings []vip.Warning) {
	for _, peer := range s.peers() {
		if peer.Message == "" {
			continue
		}
		w := warning(WarningPeerTrouble, "peer %q (Secret %s) is %s: %s", peer.ID, peer.Secret, peer.State, peer.Message)
		if !peer.Expires.IsZero() {
			w.Message += "; its endpoints are kept until " + peer.Expires.Format(time.RFC3339)
		}
		warnings = append(warnings, w)
	}
	return warnings
}

func collectPeers(peers []controller.Peer, emit func(*prometheus.Desc, prometheus.ValueType, float64, ...string)) {
	for _, peer := range peers {
		for _, state := range controller.PeerStates() {
			emit(peerMetric, prometheus.GaugeValue, map[bool]float64{true: 1}[state == peer.State], peer.ID, peer.Secret, string(state))
		}
	}
}
