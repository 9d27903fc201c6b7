package kubernetes

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"holdfast.dev/holdfast/test/internal/lab"
)

func TestMetalK8sScenariosWithOurCRD(t *testing.T) {
	c := startCluster(t, ourCRD(t))
	runScenarios(c)
	c.eventually(c.statusMatchesKernels)
}

func TestMetalK8sScenariosWithOriginalCRD(t *testing.T) {
	runScenarios(startCluster(t, originalCRD(t)))
}

// runScenarios plays the seven behaviour tests that MetalK8s has for this resource.
// Scenario 5 needs the address that 7 sets, so it comes last.
func runScenarios(c *cluster) {
	const workloadURL, loginURL = "http://%s/", "https://%s:8443/"
	checked := map[*lab.Host]*lab.Server{}
	for i, node := range c.nodes {
		node.ServeHTTP(80)
		node.ServeHTTPS(8443)
		checked[node] = node.ServeHTTPS(443)
		c.label(node, role+[]string{"master", "control-plane", "node"}[i])
	}
	c.taint(c.nodes[0], role+"master:NoSchedule", role+"bootstrap:NoSchedule")
	c.taint(c.nodes[1], role+"control-plane:NoSchedule")
	const tolerateRoles = "tolerations: [{operator: Exists, effect: NoSchedule}]"
	vips := c.LAN.VIPs(11)
	old, first, second, managed := vips[:3], vips[3:7], vips[7:10], vips[10]

	c.step("1: add a pool")
	c.apply(lab.Config(pool("first", old, tolerateRoles)))
	c.api.Kubectl("wait", "--for=condition=Ready", "clusterconfig", "main")
	c.eventually(c.Spread(old, c.nodes...), c.answer(workloadURL, old...),
		c.condition("WorkloadPlaneVirtualIPPoolConfigured", "True", "Configured"),
		c.condition("WorkloadPlaneVirtualIPPoolReady", "True", "Ready"),
		c.condition("ControlPlaneIngressVirtualIPConfigured", "False", "NoVIP"),
		c.condition("ControlPlaneIngressVirtualIPReady", "False", "NoVIP"),
		c.condition("ControlPlaneIngressConfigured", "Unknown", "BootstrapRetrievingError"))
	if _, path := checked[c.nodes[0]].Requests(); path != "/healthz" {
		c.t.Errorf("the implicit check asked for %q", path)
	}
	c.label(c.nodes[0], role+"bootstrap")
	c.eventually(c.ingressIs(c.nodes[0].Addr))

	c.step("2: replace its addresses")
	c.apply(lab.Config(pool("first", first, tolerateRoles)))
	c.eventually(c.Spread(first, c.nodes...), c.answer(workloadURL, first...), c.released(old...))

	c.step("3: add a second pool, which moves nothing of the first")
	untouched := c.Watch(first...)
	pools := lab.Config(pool("first", first, tolerateRoles), pool("second", second, tolerateRoles))
	c.apply(pools)
	both := slices.Concat(first, second)
	c.eventually(c.Spread(first, c.nodes...), c.Spread(second, c.nodes...), c.answer(workloadURL, both...))
	c.must(untouched.Unchanged())

	c.step("4: a node's ingress goes away; its taint is tolerated, so only the check can move its addresses")
	sick := c.nodes[2]
	c.taint(sick, "maintenance:NoSchedule")
	checked[sick].Refuse()
	c.eventually(c.Spread(first, c.Except(sick)...), c.Spread(second, c.Except(sick)...), c.answer(workloadURL, both...),
		c.event("AddressMoved", "from "+sick.Name, "unhealthy"))

	c.step("6: set externalIP")
	withIngress := func(field string, addr netip.Addr) string {
		return pools + fmt.Sprintf("  controlPlane: {ingress: {%s: {address: %s}}}\n", field, addr)
	}
	c.apply(withIngress("externalIP", c.nodes[1].Addr))
	c.must(c.ingressIs(c.nodes[1].Addr)())

	c.step("7: set managedVirtualIP")
	c.apply(withIngress("managedVirtualIP", managed))
	c.must(c.ingressIs(managed)())
	c.eventually(c.answer(loginURL, managed), c.Spread([]netip.Addr{managed}, c.nodes[:2]...),
		c.condition("ControlPlaneIngressVirtualIPReady", "True", "Ready"), c.event("ControlPlaneIngressVirtualIPReady"))
	if table := c.api.Kubectl("get", "cc"); !strings.Contains(table, fmt.Sprintf("https://%s:8443", managed)) {
		c.t.Errorf("kubectl get cc lacks the URL:\n%s", table)
	}

	c.step("5: taint that address's holder and stop its daemon")
	holder := c.WaitHolder(managed)
	c.taint(holder, "maintenance:NoSchedule")
	c.On(holder).Stop()
	c.eventually(c.HeldBy(managed, c.Except(holder, sick)...), c.answer(loginURL, managed), c.answer(workloadURL, both...))

	c.step("a steady cluster writes only its Lease")
	c.eventually(c.ready, c.ingressIs(managed), c.onlyLeaseWritten)
	c.nothingForbidden()
}

func TestMetalK8sSamplesSurviveANodesDeath(t *testing.T) {
	poolSample, err := os.ReadFile(upstream(t, "sample-workload-pools.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	c := newCluster(t, ourCRD(t))
	controlPlane := c.AddNetwork(lab.SecondSubnet)
	c.client.AddLeg(controlPlane)
	for _, node := range c.nodes {
		node.AddLeg(controlPlane)
		node.ServeHTTPS(443)
		node.ServeHTTPS(8443)
		c.label(node, role+"master")
	}
	c.Start()

	c.step("the pool sample; the node that dies also holds the Lease")
	addrs := []netip.Addr{c.LAN.Addr(200), c.LAN.Addr(201), c.LAN.Addr(202)}
	c.apply(strings.Replace(string(poolSample), "tolerations: {}", "tolerations: []", 1))
	c.eventually(c.Spread(addrs, c.nodes...), c.answer("https://%s/", addrs...), c.statusMatchesKernels)
	c.WaitSettled()
	dead := c.leaseHolder()
	dead.PowerOff()
	c.eventually(c.Spread(addrs, c.Except(dead)...), c.answer("https://%s/", addrs...))
	c.eventually(c.statusMatchesKernels, c.ready, c.event("AddressMoved", "from "+dead.Name, "failover"))

	c.step("the control-plane sample")
	managed := controlPlane.Addr(200)
	c.api.Kubectl("apply", "-f", upstream(t, "sample-control-plane-vip.yaml"))
	c.eventually(c.ready, c.ingressIs(managed), c.answer("https://%s:8443/", managed), c.released(addrs...))
	c.WaitSettled()
	holder := c.WaitHolder(managed)
	holder.PowerOff()
	c.eventually(c.HeldBy(managed, c.Except(dead, holder)...), c.answer("https://%s:8443/", managed))
}
