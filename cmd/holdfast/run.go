package main

import (
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/vip"
)

func newRunCommand() *cobra.Command {
	options := daemon.Options{Version: release()}
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon on this node",
		Long:  "Run the daemon on this node. It follows the ClusterConfig named main in Kubernetes, or the file given with --config.",
		Example: "  holdfast run --config cluster.yaml\n" +
			"  holdfast run --config cluster.yaml --key-file key --join node-1,node-2,node-3",
		Args: cobra.NoArgs,
	}
	addDaemonFlags(cmd, &options)
	level := addChoiceFlag(cmd, "log-level", "", "least severe level that is logged", "info", "debug", "warn", "error")
	format := addChoiceFlag(cmd, "log-format", "", "format of the log, on standard error", "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if options.Log, err = newLogger(cmd.ErrOrStderr(), level.value, format.value); err != nil {
			return err
		}
		// Files are followed anyway, so a habitual reload must not kill the daemon; nor must a log reader that exits.
		signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
		return daemon.Run(cmd.Context(), options)
	}
	return cmd
}

func addDaemonFlags(cmd *cobra.Command, o *daemon.Options) {
	hostname, _ := os.Hostname() // if it is empty, --node-name is asked for
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.ConfigFile, "config", "", "ClusterConfig `file` in YAML or JSON, followed as it changes; no Kubernetes is needed")
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "kubeconfig `file`; the pod's service account by default")
	flags.StringVar(&o.Namespace, "namespace", daemon.DefaultNamespace, "namespace of the key Secret and the Lease")
	flags.StringVar(&o.DaemonSet, "daemonset", "", "`name` of the DaemonSet that runs this process; deleting it releases the addresses")
	flags.StringSliceVar(&o.Controllers, "controllers", controller.Names(), "workload controllers to run, as `name,...`; empty for none")
	flags.BoolVar(&o.DefaultLoadBalancer, "default-load-balancer", false, "also serve LoadBalancer Services that name no class")
	flags.StringVar(&o.AccessDomain, "access-domain", daemon.DefaultAccessDomain, "`domain` of the AccessBindings' names")
	flags.StringSliceVar(&o.NooBaaNamespaces, "noobaa-namespaces", []string{daemon.DefaultNooBaaNamespace}, "namespaces in which NooBaas are served, as `name,...`")
	flags.StringVar(&o.ClusterID, "cluster-id", "", "this cluster's `id` in its cluster set; ServiceExports need one")
	flags.DurationVar(&o.PeerGrace, "peer-grace", daemon.DefaultPeerGrace, "how long the endpoints of another cluster stay once it is lost")
	flags.StringVar(&o.DNSListen, "dns-listen", "", "answer DNS queries at `host:port`, over UDP and TCP; off unless set")
	flags.StringVar(&o.NodeName, "node-name", strings.ToLower(hostname), "this node's `name`")
	flags.StringToStringVar(&o.NodeLabels, "node-labels", nil, "this node's labels as `k=v,...`, with --config")
	flags.Var((*addressFlag)(&o.BindAddress), "bind-address", "address for gossip, never a virtual IP; by default the Node's InternalIP, or the one towards --join")
	flags.StringSliceVar(&o.Join, "join", nil, "peers as `host[:port],...`, with --config; may list this node and dead ones")
	flags.StringVar(&o.KeyFile, "key-file", "", "`file` of base64 keys, one a line, the first in use; in Kubernetes, a Secret by default")
	flags.StringVar(&o.ClusterName, "cluster-name", vip.DefaultClusterName, "`name` that keeps clusters on one network apart")
	flags.Uint16Var(&o.GossipPort, "gossip-port", vip.DefaultGossipPort, "UDP and TCP `port` for gossip and heartbeats")
	flags.DurationVar(&o.Heartbeat, "heartbeat", vip.DefaultHeartbeat, "time between a holder's heartbeats")
	flags.DurationVar(&o.AddressLifetime, "address-lifetime", vip.DefaultAddressLifetime, "how long the kernel keeps an address that is not renewed")
	flags.DurationVar(&o.RebalanceDelay, "rebalance-delay", vip.DefaultRebalanceDelay, "how long a node that joins or recovers waits for its share")
	flags.BoolVar(&o.ARPArbiter, "arp-arbiter", true, "ask a silent holder's kernel by ARP or neighbour discovery before taking over; turn off only behind a proxy that answers for it")
	flags.IntVar(&o.ARPRate, "arp-rate", vip.DefaultARPRate, "most `frames` of ARP and neighbour discovery sent in a second")
	flags.StringVar(&o.StateDir, "state-dir", daemon.DefaultStateDir, "`directory` of the store, created if missing")
	addSocketFlag(cmd, &o.Socket)
	flags.StringVar(&o.MetricsListen, "metrics-listen", "", "serve Prometheus metrics at `host:port`; off unless set")
	flags.BoolVar(&o.Replace, "replace", false, "take over from a daemon on the same --state-dir, without moving an address")
	flags.StringVar(&o.Instance, "instance", "", "`ID` that survives a restart, such as the pod's UID; an instance never replaces a later one")
	flags.DurationVar(&o.DormantReady, "dormant-ready", 0, "how long a replaced process still passes holdfast probe ready; 0 means for ever")
	flags.StringVar(&o.ProbeSocket, "probe-socket", "", "`path` of a socket of this process alone, for holdfast probe")
	cobra.CheckErr(errors.Join(cmd.MarkFlagFilename("config", "yaml", "yml", "json"), cmd.MarkFlagDirname("state-dir")))
}

func newLogger(out io.Writer, levelName, format string) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(levelName)); err != nil {
		return nil, err
	}
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(out, options)), nil
	}
	return slog.New(slog.NewTextHandler(out, options)), nil
}

type addressFlag netip.Addr

func (*addressFlag) Type() string { return "ip" }

func (a *addressFlag) String() string {
	text, _ := netip.Addr(*a).MarshalText() // it cannot fail, and is empty for no address
	return string(text)
}

func (a *addressFlag) Set(text string) error {
	if (*netip.Addr)(a).UnmarshalText([]byte(text)) != nil {
		return errors.New("must be an IP address, without a port or a prefix length")
	}
	return nil
}
