package daemon

import (
	"errors"
	"fmt"
	"slices"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/daemon/internal/store"
	"holdfast.dev/holdfast/healthcheck"
	"holdfast.dev/holdfast/vip"
)

// The daemon's warnings. Package vip has more.
const (
	WarningConfigUnusable     vip.WarningCode = "config-unusable"
	WarningConfigInvalid      vip.WarningCode = "config-invalid"
	WarningConfigMissing      vip.WarningCode = "config-missing"
	WarningPreferredUnknown   vip.WarningCode = "preferred-unknown"
	WarningAPIUnavailable     vip.WarningCode = "api-unavailable"
	WarningNodeUnknown        vip.WarningCode = "node-unknown"
	WarningKeyUnusable        vip.WarningCode = "key-unusable"
	WarningKeyMissing         vip.WarningCode = "key-missing"
	WarningBindVirtual        vip.WarningCode = "bind-virtual"
	WarningBindMissing        vip.WarningCode = "bind-missing"
	WarningGossipFamily       vip.WarningCode = "gossip-family"
	WarningJoinUnresolved     vip.WarningCode = "join-unresolved"
	WarningCheckFailing       vip.WarningCode = "check-failing"
	WarningStoreDamaged       vip.WarningCode = "store-damaged"
	WarningStoreNewer         vip.WarningCode = "store-newer"
	WarningStoreUnwritable    vip.WarningCode = "store-unwritable"
	WarningReplaceUnavailable vip.WarningCode = "replace-unavailable"
	WarningControllerBlocked  vip.WarningCode = "controller-blocked"
	WarningPeerTrouble        vip.WarningCode = "peer-trouble"
	WarningSafeMode           vip.WarningCode = "safe-mode"
)

// maxProblems bounds the warnings about one config.
const maxProblems = 20

func warning(code vip.WarningCode, format string, arguments ...any) vip.Warning {
	return vip.Warning{Code: code, Message: fmt.Sprintf(format, arguments...)}
}

// refreshWarnings logs each warning when it appears, and each code when it clears.
func (s *session) refreshWarnings() {
	warnings := slices.Concat(s.configWarnings(), s.peeringWarnings(), s.checkWarnings(), s.storeWarnings(), s.controllerWarnings(), s.clusterSetWarnings())
	present := map[vip.WarningCode]bool{}
	for _, w := range warnings {
		present[w.Code] = true
		if !slices.Contains(s.warnings, w) {
			s.log.Warn("warning raised", "code", w.Code, "reason", w.Message)
		}
	}
	for _, w := range s.warnings {
		if !present[w.Code] {
			present[w.Code] = true
			s.log.Info("warning cleared", "code", w.Code)
		}
	}
	s.warnings = warnings
}

func (s *session) configWarnings() (warnings []vip.Warning) {
	kept := "the last good config stays in force"
	if s.source == SourceNone {
		kept = "there is no earlier config to fall back on"
	}
	switch {
	case s.configError != nil:
		warnings = append(warnings, warning(WarningConfigUnusable, "%v; %s", s.configError, kept))
	case s.document.Version.Deleted:
		warnings = append(warnings, warning(WarningConfigMissing, "there is no ClusterConfig named main; create one to get addresses"))
	case s.source == SourceNone && s.cluster.APIError == nil:
		warnings = append(warnings, warning(WarningConfigMissing, "waiting for the ClusterConfig named main from the API server"))
	}
	if s.cluster.APIError != nil {
		warnings = append(warnings, warning(WarningAPIUnavailable, "%v; %s", s.cluster.APIError, kept))
	}
	problems := s.document.Problems
	for _, problem := range problems[:min(maxProblems, len(problems))] {
		warnings = append(warnings, warning(WarningConfigInvalid, "%s", problem))
	}
	if len(problems) > maxProblems {
		warnings = append(warnings, warning(WarningConfigInvalid, "%d more problems; `holdfast validate` lists them all", len(problems)-maxProblems))
	}
	if s.cluster.Nodes != nil {
		warnings = append(warnings, preferredWarnings(s.document, clusterconfig.Names(s.cluster.Nodes))...)
	}
	return warnings
}

func preferredWarnings(document clusterconfig.Document, nodes []string) (warnings []vip.Warning) {
	lines := document.UnknownPreferred(nodes)
	for _, line := range lines[:min(maxProblems, len(lines))] {
		warnings = append(warnings, warning(WarningPreferredUnknown, "%s; correct the name, or add the node", line))
	}
	return warnings
}

func (s *session) peeringWarnings() (warnings []vip.Warning) {
	switch {
	case s.cluster.Nodes != nil && s.cluster.Node == nil:
		warnings = append(warnings, warning(WarningNodeUnknown, "there is no Node named %q; set --node-name to this node's name in Kubernetes", s.options.NodeName))
	case s.node.Name == "" && s.cluster.APIError == nil:
		warnings = append(warnings, warning(WarningNodeUnknown, "waiting for Node %q from the API server", s.options.NodeName))
	}
	switch {
	case s.keyError != nil && len(s.keys) > 0:
		warnings = append(warnings, warning(WarningKeyUnusable, "%v; the last good keys stay in use", s.keyError))
	case s.keyError != nil:
		warnings = append(warnings, warning(WarningKeyMissing, "%v; this node holds nothing until it has a key", s.keyError))
	case len(s.keys) == 0 && !s.options.alone():
		warnings = append(warnings, warning(WarningKeyMissing, "waiting for the key Secret in namespace %q; this node holds nothing until it has a key", s.options.Namespace))
	}
	if s.binding.warning.Code != "" {
		warnings = append(warnings, s.binding.warning)
	}
	for _, host := range s.join {
		if host.err != nil {
			warnings = append(warnings, warning(WarningJoinUnresolved, "--join: %v; correct the name, or give the peer's address", host.err))
		}
	}
	return append(warnings, familyWarnings(familyOf(s.binding.address), s.peerHosts())...)
}

// checkWarnings leaves out the implicit check, which fails on every node of a cluster without that ingress.
func (s *session) checkWarnings() (warnings []vip.Warning) {
	for _, plan := range s.plan {
		if result := s.checker.Result(plan.Check); result.Verdict == healthcheck.Unhealthy && !plan.Implicit && !plan.Local && plan.Pool.Fit != vip.Excluded {
			effect := "holds its addresses only while no node passes"
			if plan.Pool.HealthRequired {
				effect = "holds none of its addresses, since the check is required"
			}
			warnings = append(warnings, warning(WarningCheckFailing,
				"pool %q: %s fails on this node, which %s; repair the service or the pool's healthcheck", plan.Pool.Name, plan.Check, effect))
		}
	}
	return warnings
}

func (s *session) storeWarnings() (warnings []vip.Warning) {
	switch {
	case errors.Is(s.storeSetAside, store.ErrNewer):
		warnings = append(warnings, warning(WarningStoreNewer, "%v. A new store is in use; drain this node again if it was drained", s.storeSetAside))
	case s.storeSetAside != nil:
		warnings = append(warnings, warning(WarningStoreDamaged, "%v. A new store is in use; check the disk", s.storeSetAside))
	}
	if s.storeError != nil {
		warnings = append(warnings, warning(WarningStoreUnwritable,
			"%v; addresses are kept as usual, but a restart forgets recent changes until the store can be written", s.storeError))
	}
	if s.turn.Unreachable != nil {
		warnings = append(warnings, warning(WarningReplaceUnavailable,
			"cannot make a socket in --state-dir: %v; `run --replace` will wait until this daemon is stopped", s.turn.Unreachable))
	}
	return warnings
}
