package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/e2e/internal/cluster"
	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

const (
	namespace  = "holdfast-system"
	crdName    = "clusterconfigs.metalk8s.scality.com"
	crdPath    = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + crdName
	mainPath   = "/apis/metalk8s.scality.com/v1alpha1/clusterconfigs/main"
	socketPath = "/run/holdfast/holdfast.sock"

	// rebalanceDelay is the one departure from the chart's defaults. It saves time, and lets a wrong move come sooner.
	rebalanceDelay = 2 * time.Second
	// aWhile is long enough for a rebalance that should not happen.
	aWhile = rebalanceDelay + time.Second
)

// usual are the addresses of most steps, one for each node.
func (s *site) usual() []netip.Addr { return s.lab.LAN.VIPs(len(s.cluster.Nodes)) }

func (s *site) helm(verb string, args ...string) {
	s.Helper()
	s.cluster.Helm(append([]string{verb, "holdfast", "--namespace", namespace}, args...)...)
}

func (s *site) helmInstall(args ...string) {
	s.Helper()
	s.audit.reset()
	s.helm("install", append(args, lab.RepoPath(s, "deploy/chart"), "--create-namespace", "--set=flags.rebalance-delay="+rebalanceDelay.String())...)
}

func (s *site) helmUpgrade(args ...string) {
	s.Helper()
	s.helm("upgrade", append(args, lab.RepoPath(s, "deploy/chart"), "--reset-then-reuse-values")...)
}

// install brings the usual addresses up with the chart, unless an earlier step has.
func (s *site) install() {
	s.Helper()
	if !s.installed {
		s.helmInstall()
		s.configure(lab.PoolConfig(s.usual()...))
		s.installed = true
	}
	s.eventually(s.podsReady)
	s.waitServing(s.usual())
}

func (s *site) configure(config string) {
	s.Helper()
	// A new CRD is served a moment after it is stored.
	s.eventually(func() error { return s.cluster.Get("/apis/metalk8s.scality.com/v1alpha1/clusterconfigs", nil) })
	s.cluster.Apply(config)
}

func (s *site) kubectl(args ...string) string {
	s.Helper()
	return s.cluster.Kubectl(append([]string{"--namespace", namespace}, args...)...)
}

func (s *site) pods() ([]corev1.Pod, error) {
	return s.cluster.Pods(namespace, "app.kubernetes.io/name=holdfast")
}

// podsReady is a check: each node has one pod, which is ready.
func (s *site) podsReady() error {
	pods, err := s.pods()
	if err != nil {
		return err
	}
	return onEach(s.cluster.Nodes, func(n *cluster.Node) error {
		own := podsOn(n, pods)
		if len(own) != 1 {
			return fmt.Errorf("has %d pods, want one", len(own))
		}
		if !cluster.PodReady(own[0]) {
			return fmt.Errorf("%s is not ready", own[0].Name)
		}
		return nil
	})()
}

func podsOn(n *cluster.Node, pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Spec.NodeName != n.Name })
}

func (s *site) podOn(n *cluster.Node) corev1.Pod {
	s.Helper()
	s.eventually(s.podsReady)
	pods, err := s.pods()
	s.must(err)
	return podsOn(n, pods)[0]
}

// replacePod deletes a node's pod, and waits for the next.
func (s *site) replacePod(n *cluster.Node) {
	s.Helper()
	s.kubectl("delete", "pod", s.podOn(n).Name)
	s.eventually(s.podsReady)
}

func (s *site) tryStatus(n *cluster.Node) (daemon.Status, error) {
	return daemon.Client{Socket: n.Path(socketPath)}.Status(s.Context())
}

// statusIs is a check of the status on each of the nodes.
func (s *site) statusIs(nodes []*cluster.Node, check func(daemon.Status) error) func() error {
	return onEach(nodes, func(n *cluster.Node) error {
		status, err := s.tryStatus(n)
		if err != nil {
			return err
		}
		return check(status)
	})
}

func (s *site) status(n *cluster.Node) daemon.Status {
	s.Helper()
	status, err := s.tryStatus(n)
	s.must(err)
	return status
}

// sameProcesses is a check: the nodes' active daemons are those that are active at this call.
func (s *site) sameProcesses(nodes []*cluster.Node) func() error {
	s.Helper()
	started := map[string]time.Time{}
	for _, n := range nodes {
		started[n.Name] = s.status(n).Started
	}
	return s.statusIs(nodes, func(status daemon.Status) error {
		if !status.Started.Equal(started[status.Node]) {
			return fmt.Errorf("the daemon started at %s, want the one of %s", status.Started, started[status.Node])
		}
		return nil
	})
}

// onNode runs the holdfast command on the node, outside any pod.
func (s *site) onNode(n *cluster.Node, args ...string) string {
	s.Helper()
	out, err := n.Exec(lab.Binary(s), args...)
	s.must(err)
	return out
}

func (s *site) others(except *cluster.Node) (nodes []*cluster.Node, hosts []*lab.Host) {
	for _, n := range s.cluster.Nodes {
		if n != except {
			nodes, hosts = append(nodes, n), append(hosts, n.Host)
		}
	}
	return nodes, hosts
}

// serving is a check: the kernels have these addresses and no others, evenly spread, and every
// daemon hears all others, knows each holder and warns of nothing.
func (s *site) serving(addrs []netip.Addr) error {
	if err := s.lab.Spread(addrs, s.cluster.Hosts()...)(); err != nil {
		return err
	}
	placement := s.lab.Placement()
	if len(placement) != len(addrs) {
		return fmt.Errorf("the kernels have %v, want only %v", placement, addrs)
	}
	return s.statusIs(s.cluster.Nodes, func(status daemon.Status) error {
		if (lab.Status{Status: vip.Status{Members: status.Members}}).Alive() != len(s.cluster.Nodes) {
			return fmt.Errorf("the members are %v", status.Members)
		}
		if len(status.Warnings) > 0 || !status.Config.Confirmed || len(status.Addresses) != len(addrs) {
			return fmt.Errorf("%d addresses from %+v, with the warnings %v", len(status.Addresses), status.Config, status.Warnings)
		}
		for _, a := range status.Addresses {
			if holders := placement[a.Address]; len(holders) != 1 || holders[0].Name != a.Holder {
				return fmt.Errorf("says that %q holds %s, which the kernels of %v have", a.Holder, a.Address, holders)
			}
		}
		return nil
	})()
}

// reportedReady is a check: the ClusterConfig, as it now is, is Ready.
func (s *site) reportedReady() error {
	var main v1alpha1.ClusterConfig
	if err := s.cluster.Get(mainPath, &main); err != nil {
		return err
	}
	ready := meta.FindStatusCondition(main.Status.Conditions, "Ready")
	if ready == nil || ready.Status != "True" || ready.ObservedGeneration != main.Generation {
		return fmt.Errorf("generation %d of the ClusterConfig has the conditions %+v", main.Generation, main.Status.Conditions)
	}
	return nil
}

// reportedHolders is a check: the ClusterConfig's status names the holders that the kernels show.
func (s *site) reportedHolders() error {
	var main v1alpha1.ClusterConfig
	if err := s.cluster.Get(mainPath, &main); err != nil {
		return err
	}
	reported := map[string]string{}
	for _, pool := range main.Status.Pools {
		for _, a := range pool.Addresses {
			reported[a.Address] = a.Holder
		}
	}
	for addr, holders := range s.lab.Placement() {
		if reported[addr.String()] != holders[0].Name {
			return fmt.Errorf("the ClusterConfig reports %v, but %v holds %s", reported, holders, addr)
		}
	}
	return nil
}

// waitServing waits until daemons, kernels and the API agree, and the client reaches every address.
func (s *site) waitServing(addrs []netip.Addr) {
	s.Helper()
	s.eventually(func() error { return s.serving(addrs) })
	s.eventually(s.reportedReady)
	s.reach(addrs)
}

func (s *site) reach(addrs []netip.Addr) {
	s.Helper()
	for _, addr := range addrs {
		s.client.Stream(addr).Close() // it returns once datagrams arrive
	}
}

// waitGone waits for the last pod to end, by when no address may be left: one that merely expires has been left behind.
func (s *site) waitGone() {
	s.Helper()
	s.eventually(onEach(s.cluster.Nodes, func(n *cluster.Node) error {
		if status, err := s.tryStatus(n); err == nil {
			return fmt.Errorf("the daemon of %s still answers", status.Started)
		}
		return nil
	}))
	s.eventually(func() error {
		pods, err := s.pods()
		if err == nil && len(pods) > 0 {
			err = fmt.Errorf("%s is still there", pods[0].Name)
		}
		return err
	})
	if left := s.lab.Placement(); len(left) > 0 {
		s.Fatalf("the pods are gone, and have left %v", left)
	}
}
