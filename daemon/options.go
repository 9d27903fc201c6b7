package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/vip"
)

// Defaults for Options, beside those of package vip.
const (
	DefaultNamespace = "holdfast-system"
	DefaultStateDir  = "/var/lib/holdfast"
	DefaultSocket    = "/run/holdfast/holdfast.sock"

	DefaultAccessDomain    = "access.internal"
	DefaultNooBaaNamespace = "noobaa"
	// DefaultPeerGrace outlasts a restart of a peer's API server.
	DefaultPeerGrace = time.Minute
)

// Options are the flags of `holdfast run`, which docs/reference.md explains.
type Options struct {
	// ConfigFile selects file mode. Without it the config comes from Kubernetes.
	ConfigFile string
	NodeLabels map[string]string
	// Join holds names or addresses, each with an optional port.
	Join []string

	Kubeconfig string
	Namespace  string
	DaemonSet  string

	// Controllers names the workload controllers that run, out of controller.Names.
	Controllers         []string
	DefaultLoadBalancer bool
	AccessDomain        string
	NooBaaNamespaces    []string
	DNSListen           string
	ClusterID           string
	PeerGrace           time.Duration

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
	// DormantReady is how long a dormant process counts as ready. Zero means for ever.
	DormantReady time.Duration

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
	case bind.IsValid() && (bind.Is4In6() || linkScoped(bind) || !bind.IsGlobalUnicast() && !bind.IsLoopback() && !bind.IsLinkLocalUnicast()):
		return fmt.Errorf("--bind-address %s: must be one of this node's own addresses, and in IPv6 neither link-local nor mapped", bind)
	case o.GossipPort == 0:
		return errors.New("--gossip-port 0: must be between 1 and 65535")
	case o.DormantReady < 0:
		return fmt.Errorf("--dormant-ready %s: must not be negative", o.DormantReady)
	case o.StateDir == "":
		return errors.New("--state-dir must not be empty")
	case o.Socket == "":
		return errors.New("--socket must not be empty")
	case o.ProbeSocket == o.Socket:
		return errors.New("--probe-socket must differ from --socket: it stays with this process when another replaces it")
	}
	if _, _, err := net.SplitHostPort(o.MetricsListen); err != nil && o.MetricsListen != "" {
		return fmt.Errorf("--metrics-listen %q: must be HOST:PORT or :PORT, with an IPv6 host in brackets", o.MetricsListen)
	}
	for key, value := range o.NodeLabels {
		if faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(faults) > 0 {
			return fmt.Errorf("--node-labels %q: %s", key+"="+value, strings.Join(faults, "; "))
		}
	}
	if _, err := parseJoin(o.Join, o.GossipPort); err != nil {
		return err
	}
	if err := o.validateWorkloads(); err != nil {
		return err
	}
	return o.keeperOptions().Validate()
}

func (o Options) accessDomain() string {
	return strings.ToLower(strings.TrimSuffix(o.AccessDomain, "."))
}

func (o Options) validateWorkloads() error {
	for _, name := range o.Controllers {
		if !slices.Contains(controller.Names(), name) {
			return fmt.Errorf("--controllers: there is no controller %q; choose among %s, or pass an empty list", name, strings.Join(controller.Names(), ", "))
		}
	}
	for _, name := range o.NooBaaNamespaces {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("--noobaa-namespaces: %q is not a valid name for a namespace", name)
		}
	}
	switch err := controller.CheckClusterID(o.ClusterID); {
	case o.PeerGrace < 0:
		return fmt.Errorf("--peer-grace %s: must not be negative", o.PeerGrace)
	case o.ClusterID != "" && err != nil:
		return fmt.Errorf("--cluster-id %q: %w", o.ClusterID, err)
	case o.ClusterID != "" && o.fileMode():
		return errors.New("--cluster-id and --config exclude each other: a cluster set is made of Kubernetes clusters")
	}
	invalid := func(label string) bool { return len(validation.IsDNS1123Label(label)) > 0 }
	if domain := o.accessDomain(); slices.Contains(o.Controllers, controller.AccessBinding) &&
		(len(domain) > validation.DNS1123SubdomainMaxLength || slices.ContainsFunc(strings.Split(domain, "."), invalid)) {
		return fmt.Errorf("--access-domain %q: must be a domain name, such as %s", o.AccessDomain, DefaultAccessDomain)
	}
	if domain := o.accessDomain(); domain == "clusterset.local" || domain == "slice.local" {
		return fmt.Errorf("--access-domain %q: that zone is the ServiceExports'; choose another, such as %s", o.AccessDomain, DefaultAccessDomain)
	}
	if o.DNSListen == "" {
		return nil
	}
	if o.fileMode() {
		return errors.New("--dns-listen and --config exclude each other: the names come from Kubernetes")
	}
	_, port, _ := net.SplitHostPort(o.DNSListen) // on failure the port is empty
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return fmt.Errorf("--dns-listen %q: must be HOST:PORT or :PORT, with a port between 1 and 65535 and an IPv6 host in brackets", o.DNSListen)
	}
	return nil
}
