package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"holdfast.dev/holdfast/test/internal/lab"
)

const (
	sliceName   = "web.shop.svc.slice.local"
	slicePath   = "/apis/networking.kubeslice.io/v1beta1/namespaces/shop/serviceexports/web"
	sliceExport = `apiVersion: networking.kubeslice.io/v1beta1
kind: ServiceExport
metadata: {name: web, namespace: shop}
spec:
  slice: red
  ingressEnabled: %t
  selector: {matchExpressions: [{key: app, operator: In, values: [web]}]}
  ports: [{name: greeting, containerPort: 7000}]
`
)

// TestKubeSlice exports east's servers to a client in west. West has servers too, which must never answer.
func TestKubeSlice(t *testing.T) {
	s := newClusterSet(t)
	addr := s.lab.LAN.VIP(0)
	s.East.Apply(fmt.Sprintf("%sspec: {workloadPlane: {virtualIPPools: {default: {serviceAddresses: [%s]}}}}", lab.ConfigHeader, addr))
	s.East.Apply(shopManifest)
	s.West.Apply(shopManifest)
	servers := s.waitPods(s.East, "shop", "app=web", 2)
	client := slices.Collect(maps.Values(s.waitPods(s.West, "shop", "app=client", 1)))[0]
	greetings := func(whom string) (all []string) {
		for pod := range servers {
			all = append(all, pod+" greets "+whom)
		}
		return all
	}

	t.Log("directly: the servers see the client's own address")
	s.ConnectPods()
	s.East.Apply(fmt.Sprintf(sliceExport, false))
	lab.Eventually(t, says(s.West, connect(sliceName), greetings(client)...))
	for pod := range servers {
		lab.Eventually(t, says(s.West, connect(pod+".east."+sliceName), pod+" greets "+client))
	}

	t.Log("with no route between the pod networks, the direct path is closed")
	s.DisconnectPods()
	lab.Eventually(t, says(s.West, connect(sliceName), "Network is unreachable", "timed out"))
	s.wantClosed(servers)

	t.Log("through the virtual IP")
	s.East.Apply(fmt.Sprintf(sliceExport, true))
	holder := s.lab.WaitHolder(addr)
	lab.Eventually(t, s.gatewayIsOn(holder))
	lab.Eventually(t, says(s.West, connect(sliceName), fmt.Sprintf("(%s) 7000 port [tcp/*] succeeded", addr)))
	lab.Eventually(t, says(s.West, connect(sliceName), greetings("")...))

	t.Log("the virtual IP moves, and the status follows")
	s.East.Kubectl("annotate", "node", holder.Name, "holdfast.dev/drain=true")
	lab.Eventually(t, s.gatewayIsOn(s.lab.WaitHolder(addr, holder)))
	lab.Eventually(t, says(s.West, connect(sliceName), greetings("")...))
	s.wantClosed(servers)

	t.Log("removal")
	s.East.Kubectl("delete", "serviceexports.networking.kubeslice.io", "web", "--namespace=shop")
	lab.Eventually(t, says(s.West, "nslookup "+sliceName+".", "NXDOMAIN"))
	lab.Eventually(t, s.lab.HeldBy(addr))
}

// wantClosed requires that each of east's servers answers at its own address in east, and not in west.
func (s *clusterSet) wantClosed(servers map[string]string) {
	s.t.Helper()
	for pod, addr := range servers {
		command := connect(addr)
		lab.Eventually(s.t, says(s.East, command, pod+" greets "))
		lab.Must(s.t, says(s.West, command, "Network is unreachable", "timed out")())
	}
}

// gatewayIsOn is a check: the export is ready, and names the Holdfast pod of this node.
func (s *clusterSet) gatewayIsOn(holder *lab.Host) func() error {
	return func() error {
		var export struct {
			Status struct {
				ExportStatus     string
				IngressGwEnabled bool
				IngressGwPod     struct{ Name string }
			}
		}
		if err := s.East.Get(slicePath, &export); err != nil {
			return err
		}
		pods, err := s.East.Pods(namespace, "app.kubernetes.io/name=holdfast")
		if err != nil {
			return err
		}
		want := podsOn(s.East.Node(holder.Name), pods)[0].Name
		if status := export.Status; status.ExportStatus != "READY" || !status.IngressGwEnabled || status.IngressGwPod.Name != want {
			return fmt.Errorf("the status is %+v, want the gateway %s on %s", status, want, holder)
		}
		return nil
	}
}
