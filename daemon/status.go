package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/healthcheck"
	"holdfast.dev/holdfast/vip"
)

// Status is what `holdfast status -o json` prints. Later releases only add to it. Its lists are never null.
type Status struct {
	Node string `json:"node"`
	// Version, PID and Started describe the active daemon.
	Version   string              `json:"version"`
	PID       int                 `json:"pid"`
	Started   time.Time           `json:"started"`
	Config    ConfigStatus        `json:"config"`
	Gossip    GossipStatus        `json:"gossip"`
	Drain     Drain               `json:"drain"`
	Addresses []vip.AddressStatus `json:"addresses"`
	Checks    []CheckStatus       `json:"checks"`
	Members   []vip.Member        `json:"members"`
	Warnings  []vip.Warning       `json:"warnings"`
	Counters  vip.Counters        `json:"counters"`
	// ClusterID and Peers describe the cluster set.
	ClusterID string            `json:"clusterID,omitempty"`
	Peers     []controller.Peer `json:"peers"`
}

// ConfigSource is where the config in force came from.
type ConfigSource string

// The sources of a config.
const (
	SourceNone       ConfigSource = "none"
	SourceFile       ConfigSource = "file"
	SourceKubernetes ConfigSource = "kubernetes"
	SourceStore      ConfigSource = "store"
	SourcePeer       ConfigSource = "peer"
)

// ConfigStatus describes the config in force.
type ConfigStatus struct {
	Source ConfigSource `json:"source"`
	// File is set in file mode.
	File string `json:"file,omitempty"`
	// Version is for people to read and compare.
	Version string `json:"version,omitempty"`
	// Applied is when this node first put this version in force.
	Applied time.Time `json:"applied,omitzero"`
	// Confirmed means that the file or the API server is readable, and says the same.
	Confirmed bool `json:"confirmed"`
}

// GossipStatus says how this node reaches its peers.
type GossipStatus struct {
	// Address is absent while the node does not gossip.
	Address netip.AddrPort   `json:"address,omitzero"`
	Seeds   []netip.AddrPort `json:"seeds"`
	// Keys is how many are loaded, which shows how far a rotation has come.
	Keys       int  `json:"keys"`
	ARPArbiter bool `json:"arpArbiter"`
}

// CheckStatus is a health check's verdict on this node, and its last probe.
type CheckStatus struct {
	Target string   `json:"target"`
	Pools  []string `json:"pools"`
	// Implicit means that none of the pools asked for this check.
	Implicit  bool                `json:"implicit"`
	Verdict   healthcheck.Verdict `json:"verdict"`
	Since     time.Time           `json:"since,omitzero"`
	LastProbe time.Time           `json:"lastProbe,omitzero"`
	Latency   time.Duration       `json:"latencyNanoseconds"`
	// Error is why the last probe failed.
	Error string `json:"error,omitempty"`
}

func describeVersion(v vip.Version) string {
	switch {
	case v.Digest != "":
		return fmt.Sprintf("digest %.12s", v.Digest)
	case v.Deleted:
		return "absent"
	case v.UID != "":
		return fmt.Sprintf("generation %d of %.8s", v.Generation, v.UID)
	}
	return ""
}

// status may be called from any goroutine but the loop.
func (s *session) status(ctx context.Context) (Status, error) {
	var status Status
	var document clusterconfig.Document
	if err := s.inspect(ctx, func() { status, document = s.ownStatus(), s.document }); err != nil {
		return Status{}, err
	}
	view, err := s.keeperStatus(ctx)
	switch {
	case err == nil:
		status.Addresses = append([]vip.AddressStatus{}, view.Addresses...)
		status.Members = append([]vip.Member{}, view.Members...)
		status.Warnings = append(status.Warnings, view.Warnings...)
		status.Counters = view.Counters
	case !errors.Is(err, errWaiting):
		return Status{}, err
	}
	if s.options.fileMode() { // there are no Nodes, so the members are all that is known of the cluster
		var names []string
		for _, member := range status.Members {
			names = append(names, member.Name)
		}
		status.Warnings = append(status.Warnings, preferredWarnings(document, names)...)
	}
	return status, nil
}

// ownStatus is the status without the keeper's view.
func (s *session) ownStatus() Status {
	status := Status{
		Node: s.options.NodeName, Version: s.options.Version, PID: s.pid, Started: s.started, Drain: s.drain(),
		Config: ConfigStatus{
			Source: s.source, File: s.options.ConfigFile, Version: describeVersion(s.document.Version),
			Confirmed: s.configError == nil && (s.source == SourceFile || s.source == SourceKubernetes && s.cluster.APIError == nil),
		},
		Gossip:    GossipStatus{Seeds: append([]netip.AddrPort{}, s.seeds()...), Keys: len(s.keys), ARPArbiter: s.options.ARPArbiter},
		Addresses: []vip.AddressStatus{},
		Checks:    s.checkStatuses(),
		Members:   []vip.Member{{Name: s.options.NodeName, State: vip.MemberSelf}},
		Warnings:  append([]vip.Warning{}, s.warnings...),
		Counters:  vip.Counters{Dropped: map[vip.DropCause]uint64{}},
		ClusterID: s.options.ClusterID,
		Peers:     s.peerClusters(),
	}
	if s.source != SourceNone {
		status.Config.Applied = s.state.Config.Applied
	}
	if s.keeper != nil && !s.options.alone() {
		status.Gossip.Address = netip.AddrPortFrom(s.keeper.bind, s.options.GossipPort)
	}
	if s.keeper == nil {
		for _, plan := range s.plan {
			for _, address := range plan.Pool.Addresses {
				status.Addresses = append(status.Addresses, vip.AddressStatus{
					Address: address, Pool: plan.Pool.Name, State: vip.StatePending,
					Detail: "this node has not joined its peers", Eligibility: errWaiting.Error(),
				})
			}
		}
	}
	return status
}

func (s *session) checkStatuses() []CheckStatus {
	targets := s.targets()
	checks := make([]CheckStatus, len(targets))
	for i, target := range targets {
		result := s.checker.Result(target)
		checks[i] = CheckStatus{
			Target: target.String(), Implicit: true,
			Verdict: result.Verdict, Since: result.Since, LastProbe: result.Time, Latency: result.Latency,
		}
		if result.Err != nil {
			checks[i].Error = result.Err.Error()
		}
	}
	for _, plan := range s.plan {
		if i := slices.Index(targets, plan.Check); i >= 0 {
			checks[i].Pools = append(checks[i].Pools, plan.Pool.Name)
			checks[i].Implicit = checks[i].Implicit && plan.Implicit
		}
	}
	return checks
}
