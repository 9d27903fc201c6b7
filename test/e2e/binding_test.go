package e2e

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/controller/api/devops/v1beta1"
	"holdfast.dev/holdfast/test/e2e/internal/cluster"
	"holdfast.dev/holdfast/test/internal/lab"
)

const (
	dnsPort = 7953

	// Kubernetes takes most of a minute to drop a dead node's pods from a Service, so the pods keep off the holder.
	boundManifest = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: bound}
spec:
  selector: {%[2]s}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      nodeName: %[3]s
      containers: [{name: echo, image: %[4]q, args: [echo, "7002"], ports: [{containerPort: 7002}]}]
---
apiVersion: devops.go17/v1beta1
kind: AccessBinding
metadata: {name: %[1]s, namespace: bound}
`
	lendingPool = "      bound:\n        serviceAddresses: [%s-%s]\n        nodeSelector: {bound: ''}\n"
)

func testAccessBinding(s *site) {
	s.install()
	home := s.cluster.Nodes[0]
	for _, n := range s.cluster.Nodes[1:] {
		s.cluster.Kubectl("label", "node", n.Name, "bound=")
	}
	s.configure(lab.PoolConfig(s.usual()...) + fmt.Sprintf(lendingPool, s.lab.LAN.VIP(70), s.lab.LAN.VIP(71)))
	s.cluster.Kubectl("create", "namespace", "bound")
	s.cluster.Apply(fmt.Sprintf(boundManifest, "labels", "matchLabels: {app: labels}", home.Name, cluster.StandinImage) +
		fmt.Sprintf(boundManifest, "expressions", "matchExpressions: [{key: app, operator: In, values: [expressions]}]", home.Name, cluster.StandinImage))

	var addr netip.Addr
	reachable := func(nodes []*cluster.Node) func() error {
		return onEach(nodes, func(n *cluster.Node) (err error) {
			if _, err = s.echoByName("expressions", n); err == nil {
				addr, err = s.echoByName("labels", n)
			}
			return err
		})
	}
	s.eventually(reachable(s.cluster.Nodes))

	// What CoreDNS would ask.
	var service corev1.Service
	s.must(s.cluster.Get("/api/v1/namespaces/"+namespace+"/services/holdfast-dns", &service))
	for _, network := range []string{"udp", "tcp"} {
		s.eventually(func() error {
			got, err := home.Resolve(network, netip.AddrPortFrom(netip.MustParseAddr(service.Spec.ClusterIP), 53), "labels.bound.access.internal")
			if err == nil && got != addr {
				err = fmt.Errorf("the Service holdfast-dns gives %s, want %s", got, addr)
			}
			return err
		})
	}

	before, dead := addr, s.cluster.Node(s.lab.WaitHolder(addr).Name)
	survivors, _ := s.others(dead)
	dead.PowerOff()
	s.eventually(reachable(survivors))
	if holder := s.lab.WaitHolder(addr, dead.Host); addr != before {
		s.Errorf("the name led to %s, and now leads to %s on %s", before, addr, holder)
	}
	dead.PowerOn()

	s.cluster.Kubectl("delete", "accessbindings,deployments", "--all", "--namespace=bound", "--wait=false")
	s.eventually(s.lab.HeldBy(addr))
	s.configure(lab.PoolConfig(s.usual()...))
	s.cluster.Kubectl("label", "nodes", "--all", "bound-")
	s.waitServing(s.usual())
	s.must(s.audit.nothingRefused())
}

// echoByName follows a binding's access_url from the client, asking one node for the name, and returns the address.
func (s *site) echoByName(name string, server *cluster.Node) (addr netip.Addr, err error) {
	var binding v1beta1.AccessBinding
	if err := s.cluster.Get("/apis/devops.go17/v1beta1/namespaces/bound/accessbindings/"+name, &binding); err != nil {
		return addr, err
	}
	pods, err := s.cluster.Pods("bound", "app="+name)
	if err != nil || binding.Status.Stage != v1beta1.StageReady ||
		!slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.PodIP+":7002" == binding.Status.ServiceURL }) {
		return addr, fmt.Errorf("the binding %s is %+v (%w)", name, binding.Status, err)
	}
	host, port, err := net.SplitHostPort(binding.Status.AccessURL)
	if err != nil {
		return addr, err
	}
	if addr, err = s.client.Resolve("udp", netip.AddrPortFrom(server.Addr, dnsPort), host); err != nil || !addr.IsValid() {
		return addr, fmt.Errorf("%s does not resolve (%w)", host, err)
	}
	ctx, cancel := context.WithTimeout(s.Context(), time.Second)
	defer cancel()
	conn, err := s.client.DialContext(ctx, "tcp4", net.JoinHostPort(addr.String(), port))
	if err != nil {
		return addr, err
	}
	defer conn.Close()
	s.must(conn.SetDeadline(time.Now().Add(time.Second)))
	return addr, (&connection{Conn: conn}).exchange("hello, " + name)
}
