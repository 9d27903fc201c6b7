package daemon

import (
	"time"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/vip"
)

// peerClusters is never nil.
func (s *session) peerClusters() []controller.Peer {
	if s.controller == nil {
		return []controller.Peer{}
	}
	return append([]controller.Peer{}, s.controller.Peers()...)
}

func (s *session) clusterSetWarnings() (warnings []vip.Warning) {
	for _, peer := range s.peerClusters() {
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
