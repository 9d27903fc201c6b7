package cluster

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/test/internal/lab"
)

// ServiceRange is the same in every cluster. Its first address is the Service "kubernetes".
var ServiceRange = netip.MustParsePrefix("10.96.0.0/24")

// Options describe a cluster. The zero value is three nodes on the lab's LAN.
type Options struct {
	// Prefix begins the names of the hosts, "api", "node-1" and so on. Clusters in one lab need different ones.
	Prefix  string
	Nodes   int
	Network *lab.Network
	// PodRange is a /16 within 10.128.0.0/9, by default 10.244.0.0/16. Each node gets a /24 of it.
	PodRange netip.Prefix
	// Images are tarballs that every node imports.
	Images         []string
	APIServerFlags []string
	// DNS runs CoreDNS for the pods, with MoreZones after the usual server block of its Corefile.
	DNS       bool
	MoreZones string
}

// Cluster is a control plane with its controllers and scheduler, and nodes that run pods.
type Cluster struct {
	*lab.Kubernetes
	Nodes []*Node

	t       lab.TB
	lab     *lab.Lab
	options Options
}

// Start starts a cluster, and waits until it can run pods. It goes away with the lab.
func Start(t lab.TB, l *lab.Lab, o Options) *Cluster {
	t.Helper()
	skipWithoutCgroup(t)
	o.Nodes, o.Network = cmp.Or(o.Nodes, 3), cmp.Or(o.Network, l.LAN)
	o.PodRange = cmp.Or(o.PodRange, netip.MustParsePrefix("10.244.0.0/16"))
	standin := map[string]string{"standin": Standin(t)}
	o.Images = append([]string{
		Image{pauseImage, standin, []string{"/bin/standin", "pause"}}.Write(t, l),
		Image{StandinImage, standin, []string{"/bin/standin"}}.Write(t, l),
	}, o.Images...)

	if o.DNS {
		o.Images = append(o.Images, Image{dnsImage, map[string]string{"coredns": lab.Program(t, "coredns")}, []string{"/bin/coredns"}}.Write(t, l))
	}

	c := &Cluster{t: t, lab: l, options: o}
	c.startControlPlane()
	for i := range o.Nodes {
		c.Nodes = append(c.Nodes, c.newNode(i+1))
	}
	for _, n := range c.Nodes {
		c.addRoutes(n)
		n.start()
	}
	for _, n := range c.Nodes {
		n.WaitReady()
		n.StartKubeProxy() // it wants its Node to exist
	}
	lab.Eventually(t, func() error { return c.Get("/api/v1/namespaces/default/serviceaccounts/default", nil) })
	if o.DNS {
		c.Apply(fmt.Sprintf(dnsManifest, corefile+o.MoreZones, dnsImage, dnsAddr))
	}
	return c
}

func skipWithoutCgroup(t lab.TB) {
	t.Helper()
	if os.Getenv(cgroupEnv) == "" {
		lab.Skip(t, "no cluster: %s", cmp.Or(os.Getenv(refusalEnv), "call cluster.Main from TestMain"))
	}
}

func (c *Cluster) startControlPlane() {
	c.t.Helper()
	h := c.options.Network.AddHost(c.options.Prefix + "api")
	// The server's certificate, its own authority, also identifies it to kubelets.
	cert, key := filepath.Join(h.Dir, "tls.crt"), filepath.Join(h.Dir, "tls.key")
	c.Kubernetes = h.StartKubernetes(append([]string{
		"--allow-privileged", "--kubelet-preferred-address-types=InternalIP",
		"--kubelet-client-certificate=" + cert, "--kubelet-client-key=" + key,
	}, c.options.APIServerFlags...)...)
	common := []string{"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0"}
	h.Start("kube-scheduler", common...)
	h.Start("kube-controller-manager", append(common, "--root-ca-file="+c.CertFile, "--service-account-private-key-file="+c.KeyFile,
		"--flex-volume-plugin-dir="+filepath.Join(h.Dir, "flex"), "--kube-api-qps=200", "--kube-api-burst=400")...)
}

// Hosts returns the nodes' hosts.
func (c *Cluster) Hosts() []*lab.Host {
	hosts := make([]*lab.Host, len(c.Nodes))
	for i, n := range c.Nodes {
		hosts[i] = n.Host
	}
	return hosts
}

// Node returns the node of that name.
func (c *Cluster) Node(name string) *Node {
	c.t.Helper()
	for _, n := range c.Nodes {
		if n.Name == name {
			return n
		}
	}
	c.t.Fatalf("the cluster has no node named %q", name)
	return nil
}

// Helm runs helm as an administrator, which must succeed, and returns its standard output.
func (c *Cluster) Helm(args ...string) string {
	c.t.Helper()
	cmd := exec.Command(lab.Program(c.t, "helm"), args...)
	cmd.Env = c.Env()
	out, err := c.Host.Output(cmd)
	must(c.t, "helm", err)
	return out
}

// Pods lists the pods of a namespace that match a label selector.
func (c *Cluster) Pods(namespace, selector string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := c.Get(fmt.Sprintf("/api/v1/namespaces/%s/pods?labelSelector=%s", namespace, url.QueryEscape(selector)), &list)
	return list.Items, err
}

// PodReady says whether a pod is ready and not being deleted.
func PodReady(pod corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		}
	}
	return false
}

func must(t lab.TB, what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("cluster: %s: %v", what, err)
	}
}
