package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"holdfast.dev/holdfast/vip"
)

// Defaults for Options, beside those of package vip.
const (
	DefaultNamespace = "holdfast-system"
	DefaultStateDir  = "/var/lib/holdfast"
	DefaultSocket    = "/run/holdfast/holdfast.sock"
)

// Options are the flags of `holdfast run`, which docs/reference.md explains.
type Options struct {
	// ConfigFile selects file mode. Without it the config comes from Kubernetes.
	ConfigFile string
	NodeLabels map[string]string
	// Join holds names or IPv4 addresses, each with an optional port.
	Join []string

	Kubeconfig string
	Namespace  string
	DaemonSet  string

	NodeName    string
	ClusterName string
	BindAddress netip.Addr
	GossipPort  uint16
	KeyFile     string

	Heartbeat       time.Duration
	AddressLifetime time.Duration
	RebalanceDelay  time.Duration
	ARPArbiter      bool
	ARPRate         int

	StateDir      string
	Socket        string
	ProbeSocket   string
	MetricsListen string
	Replace       bool
	Instance      string

	// Version is the release, for status and metrics.
	Version string
	Log     *slog.Logger
}

func (o Options) fileMode() bool { return o.ConfigFile != "" }

// alone reports whether the node runs without gossip.
func (o Options) alone() bool { return o.fileMode() && o.KeyFile == "" }

func (o Options) keeperOptions() vip.Options {
	return vip.Options{
		Node: o.NodeName, ClusterName: o.ClusterName, Log: o.Log,
		Heartbeat: o.Heartbeat, AddressLifetime: o.AddressLifetime, RebalanceDelay: o.RebalanceDelay,
		ARPArbiter: o.ARPArbiter, ARPRate: o.ARPRate,
	}
}

// validate names the first setting that cannot work, by its flag.
func (o Options) validate() error {
	switch bind := o.BindAddress; {
	case o.fileMode() && o.Kubeconfig != "":
		return errors.New("--config and --kubeconfig exclude each other: the config comes from a file or from Kubernetes")
	case !o.fileMode() && len(o.Join) > 0:
		return errors.New("--join needs --config: in Kubernetes, peers come from the Nodes")
	case !o.fileMode() && len(o.NodeLabels) > 0:
		return errors.New("--node-labels needs --config: in Kubernetes, labels come from the Node")
	case len(o.Join) > 0 && o.KeyFile == "":
		return errors.New("--join needs --key-file, since gossip is always encrypted: run `holdfast keygen` once and copy its output to every node")
	case bind.IsValid() && (!bind.Is4() || !bind.IsGlobalUnicast() && !bind.IsLoopback() && !bind.IsLinkLocalUnicast()):
		return fmt.Errorf("--bind-address %s: must be one of this node's own IPv4 addresses", bind)
	case o.GossipPort == 0:
		return errors.New("--gossip-port 0: must be between 1 and 65535")
	case o.StateDir == "":
		return errors.New("--state-dir must not be empty")
	case o.Socket == "":
		return errors.New("--socket must not be empty")
	case o.ProbeSocket == o.Socket:
		return errors.New("--probe-socket must differ from --socket: it stays with this process when another replaces it")
	}
	if _, _, err := net.SplitHostPort(o.MetricsListen); err != nil && o.MetricsListen != "" {
		return fmt.Errorf("--metrics-listen %q: must be HOST:PORT or :PORT", o.MetricsListen)
	}
	for key, value := range o.NodeLabels {
		if faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(faults) > 0 {
			return fmt.Errorf("--node-labels %q: %s", key+"="+value, strings.Join(faults, "; "))
		}
	}
	if _, err := parseJoin(o.Join, o.GossipPort); err != nil {
		return err
	}
	return o.keeperOptions().Validate()
}
