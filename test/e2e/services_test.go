package e2e

import (
	"fmt"
	"net/netip"
	"strings"

	"holdfast.dev/holdfast/test/e2e/internal/cluster"
	"holdfast.dev/holdfast/test/internal/lab"
)

const witnessManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: witness}
spec:
  selector: {matchLabels: {app: witness}}
  template:
    metadata: {labels: {app: witness}}
    spec:
      nodeName: %s
      containers: [{name: witness, image: %q, args: [peer, "8080"]}]
`

const witnessService = `apiVersion: v1
kind: Service
metadata: {name: witness-%s}
spec:
  type: LoadBalancer
  loadBalancerClass: holdfast.dev/vip
  loadBalancerIP: %s
  externalTrafficPolicy: %s
  selector: {app: witness}
  ports: [{port: 80, targetPort: 8080}]
`

// testLocalService has a pod say whom it sees, through a Local Service and through an ordinary one.
func testLocalService(s *site) {
	s.install()
	local, ordinary := s.lab.LAN.VIP(50), s.lab.LAN.VIP(51)
	s.configure(lab.Config(lab.Pool{
		Name: "default", Addrs: s.usual(), Fields: []string{lab.NoCheck, fmt.Sprintf("serviceAddresses: [%s-%s]", local, ordinary)},
	}))
	s.cluster.Apply(fmt.Sprintf(witnessService, "local", local, "Local"))
	s.cluster.Apply(fmt.Sprintf(witnessService, "cluster", ordinary, "Cluster"))
	seesClient := func(addr netip.Addr, want bool) func() error {
		return func() error {
			body, err := s.client.Get(fmt.Sprintf("http://%s/", addr))
			if err != nil {
				return err
			}
			if peer, err := netip.ParseAddrPort(strings.TrimSpace(body)); err != nil || (peer.Addr() == s.client.Addr) != want {
				return fmt.Errorf("through %s the pod sees %q; the client is %s", addr, body, s.client.Addr)
			}
			return nil
		}
	}
	for _, n := range s.cluster.Nodes[1:] {
		s.cluster.Apply(fmt.Sprintf(witnessManifest, n.Name, cluster.StandinImage))
		s.eventually(s.lab.HeldBy(local, n.Host))
		s.eventually(seesClient(local, true))
		s.eventually(seesClient(ordinary, false))
	}

	s.cluster.Kubectl("delete", "--wait=false", "deployment/witness", "service/witness-local", "service/witness-cluster")
	s.eventually(s.lab.HeldBy(local))
	s.eventually(s.lab.HeldBy(ordinary))
	s.configure(lab.PoolConfig(s.usual()...))
	s.waitServing(s.usual())
	s.must(s.audit.nothingRefused())
}
