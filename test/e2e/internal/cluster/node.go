package cluster

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/test/internal/lab"
)

// KubeletPort serves a node's read-only API, such as /metrics/probes.
const KubeletPort = 10255

// Node is a host that runs containerd, kubelet and kube-proxy.
type Node struct {
	*lab.Host
	PodRange netip.Prefix

	cluster     *Cluster
	cgroup      cgroup
	init, proxy *lab.Process
}

const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
# Lowering the score takes CAP_SYS_RESOURCE, which root in a container may lack.
restrict_oom_score_adj = true
# Profiles are machine-wide.
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = %q
conf_dir = %q
`

// networkConfig has no bridge, on which the answers from a Service's pods would bypass kube-proxy's rules.
const networkConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
	"type": "ptp", "ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}]}
`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: %q}}
authorization: {mode: AlwaysAllow}
readOnlyPort: %d
resolvConf: %q
clusterDomain: cluster.local
clusterDNS: [%s]
cgroupDriver: cgroupfs
# Fail rather than write a machine-wide sysctl.
protectKernelDefaults: true
oomScoreAdj: 0
failSwapOn: false
makeIPTablesUtilChains: false
# The machine's disk may be nearly full.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
volumePluginDir: /var/lib/kubelet/volumeplugins
`

func (c *Cluster) newNode(number int) *Node {
	t := c.t
	t.Helper()
	h := c.options.Network.AddHost(fmt.Sprintf("%snode-%d", c.options.Prefix, number))
	pods := c.options.PodRange.Addr().As4()
	pods[2] = byte(number)
	n := &Node{Host: h, PodRange: netip.PrefixFrom(netip.AddrFrom4(pods), 24), cluster: c}

	var err error
	n.cgroup, err = findCgroup(filepath.Join(os.Getenv(cgroupEnv), filepath.Base(c.lab.Dir)+"-"+h.Name))
	must(t, "find the cgroups", err)
	t.Cleanup(func() { must(t, "remove the cgroups of "+h.Name, n.cgroup.remove()) })

	write := func(name, format string, args ...any) string {
		return c.lab.WriteFile(filepath.Join(h.Name, name), fmt.Sprintf(format, args...))
	}
	lab.Program(t, "runc")
	networks := filepath.Join(h.Dir, "cni")
	must(t, "make a folder", os.Mkdir(networks, 0o700))
	write("cni/pods.conflist", networkConfig, n.PodRange)
	plugins := filepath.Dir(lab.Program(t, "/usr/lib/cni/ptp"))
	// If the file were empty, pods would get the machine's name servers.
	resolver := write("resolv.conf", "options attempts:1\n")
	b, err := json.Marshal(boot{
		Hostname: h.Name, Cgroup: n.cgroup.name, Images: c.options.Images,
		Containerd: []string{lab.Program(t, "containerd"), "--log-level=warn", "--config", write("containerd.toml", containerdConfig, pauseImage, plugins, networks)},
		Import:     []string{lab.Program(t, "ctr"), "--namespace=k8s.io", "images", "import"},
		Kubelet: []string{
			lab.Program(t, "kubelet"), "--kubeconfig", c.Kubeconfig, "--node-ip", h.Addr.String(),
			"--config", write("kubelet.yaml", kubeletConfig, c.CertFile, KubeletPort, resolver, dnsAddr),
		},
	})
	must(t, "describe a node", err)
	write(bootFile, "%s", b)
	n.init = h.NewProcess(executable(), h.Dir)
	n.init.Env = []string{roleEnv + "=" + roleLauncher}
	// A zero leaves the size of the machine's connection table alone.
	n.proxy = h.NewProcess("kube-proxy", "--kubeconfig", c.Kubeconfig, "--hostname-override", h.Name, "--proxy-mode=nftables",
		"--cluster-cidr", c.options.PodRange.String(), "--conntrack-max-per-core=0", "--oom-score-adj=0")
	return n
}

func (n *Node) start() {
	n.cluster.t.Helper()
	must(n.cluster.t, "forget the last boot", os.RemoveAll(filepath.Join(n.Dir, pidFile)))
	n.init.Start()
}

// WaitReady waits until kubelet answers, and its Node is ready and without the taints of one that is not.
func (n *Node) WaitReady() {
	t := n.cluster.t
	t.Helper()
	lab.EventuallyWithin(t, 3*lab.Patience, func() error {
		if !n.init.Running() {
			t.Fatalf("%s failed to boot", n)
		}
		if _, err := n.Get(fmt.Sprintf("http://127.0.0.1:%d/healthz", KubeletPort)); err != nil {
			return err
		}
		var node corev1.Node
		if err := n.cluster.Get("/api/v1/nodes/"+n.Name, &node); err != nil {
			return err
		}
		for _, taint := range node.Spec.Taints {
			if taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable {
				return fmt.Errorf("%s has the taint %s: %v", n, taint.Key, node.Status.Conditions)
			}
		}
		return nil
	})
}

// PowerOff silences the node at once. Its pods and /run are lost; /var/lib and /var/log are kept.
func (n *Node) PowerOff() {
	n.cluster.t.Helper()
	n.Host.PowerOff()
	must(n.cluster.t, "remove the cgroups of "+n.Name, n.cgroup.remove())
	// Pods outlive the first process by a moment, in which one could have added an address.
	n.Host.PowerOff()
}

// PowerOn boots the node again, and does not wait for it.
func (n *Node) PowerOn() {
	n.cluster.t.Helper()
	n.Host.PowerOn()
	n.start()
	n.StartKubeProxy()
}

// StartKubeProxy undoes StopKubeProxy.
func (n *Node) StartKubeProxy() { n.proxy.Start() }

// StopKubeProxy stops kube-proxy and removes its rules, so that no Service works on the node.
func (n *Node) StopKubeProxy() {
	n.cluster.t.Helper()
	n.proxy.Kill()
	// Adding the table first makes this work even if kube-proxy had not got so far.
	n.Nft("add table ip kube-proxy\ndelete table ip kube-proxy\n")
}

func (n *Node) pid() string {
	n.cluster.t.Helper()
	pid, err := os.ReadFile(filepath.Join(n.Dir, pidFile))
	must(n.cluster.t, "find the first process of "+n.Name, err)
	return string(pid)
}

// Path returns where the test finds a file of the running node, such as a host path of a pod.
func (n *Node) Path(path string) string { return filepath.Join("/proc", n.pid(), "root", path) }

// Exec runs a program as root would after logging in to the node, and returns its standard output.
func (n *Node) Exec(program string, args ...string) (string, error) {
	t := n.cluster.t
	t.Helper()
	enter := []string{"--target", n.pid(), "--mount", "--uts", "--ipc", "--pid", "--", lab.Program(t, program)}
	return n.Output(exec.Command(lab.Program(t, "nsenter"), append(enter, args...)...))
}

// PodLogs returns the output of a namespace's containers on this node, by file. It needs no API server.
func (n *Node) PodLogs(namespace string) map[string]string {
	root := filepath.Join(n.Dir, "var/log/pods") + "/"
	paths, _ := filepath.Glob(root + namespace + "_*/*/*.log") // the pattern is well formed
	logs := map[string]string{}
	for _, path := range paths {
		if text, err := os.ReadFile(path); err == nil { // kubelet may have just removed it
			logs[strings.TrimPrefix(path, root)] = string(text)
		}
	}
	return logs
}
