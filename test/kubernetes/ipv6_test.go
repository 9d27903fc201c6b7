package kubernetes

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"holdfast.dev/holdfast/test/internal/lab"
)

const (
	preferBoth  = `"ipFamilyPolicy":"PreferDualStack"`
	requireBoth = `"ipFamilyPolicy":"RequireDualStack"`
)

func (c *cluster) together(addrs ...netip.Addr) func() error {
	return func() error {
		first := c.Holders(addrs[0])
		for _, addr := range addrs {
			if holders := c.Holders(addr); len(holders) != 1 || !slices.Equal(holders, first) {
				return fmt.Errorf("%s is held by %v, and %s by %v", addrs[0], first, addr, holders)
			}
		}
		return nil
	}
}

// gossipOver checks that each daemon uses an address of the family, and hears all others.
func (c *cluster) gossipOver(inFamily func(netip.Addr) bool) func() error {
	return func() error {
		for _, d := range c.Daemons {
			status := d.Status()
			for _, member := range status.Members {
				if !inFamily(member.Address.Addr()) || status.Alive() != len(c.nodes) {
					return fmt.Errorf("%s has the members %v", d.Host, status.Members)
				}
			}
		}
		return nil
	}
}

func (c *cluster) publishAddresses(node *lab.Host, addrs ...netip.Addr) {
	c.t.Helper()
	var entries []string
	for _, addr := range addrs {
		entries = append(entries, fmt.Sprintf(`{"type":"InternalIP","address":"%s"}`, addr))
	}
	c.patch("/api/v1/nodes/"+node.Name+"/status", `{"status":{"addresses":[`+strings.Join(entries, ",")+`]}}`)
}

func TestIPv6OnlyNodes(t *testing.T) {
	c := newClusterWith(t, lab.IPv6, lab.RepoPath(t, configCRD))
	c.step("the API server and holdfast validate judge alike")
	c.judgeSchema()

	c.step("pools, the implicit check and the bootstrap node's address")
	b := balancing{c}
	for _, d := range c.Daemons {
		d.Args = append(d.Args, "--metrics-listen=:7949")
		d.Host.ServeHTTP(80)
	}
	c.nodes[1].ServeHTTPS(443)
	c.label(c.nodes[0], role+"bootstrap")
	c.Start()
	vips := c.LAN.VIPs(4)
	pools := fmt.Sprintf(`workloadPlane: {virtualIPPools: {web: {addresses: ["%s"], serviceAddresses: ["%s"], preferredNodes: [node-9]}}}`,
		strings.ToUpper(vips[0].StringExpanded()), span(vips[2:]))
	c.apply(lab.ConfigHeader + "spec: {" + pools + "}\n")
	c.eventually(c.gossipOver(netip.Addr.Is6), c.HeldBy(vips[0], c.nodes[1]), c.statusMatchesKernels, c.ingressIs(c.nodes[0].Addr),
		c.warns("web.preferredNodes[0]", "node-9"), c.condition("WorkloadPlaneVirtualIPPoolConfigured", "True", "Configured", "node-9"))
	if metrics, err := c.client.Get("http://" + netip.AddrPortFrom(c.nodes[1].Addr, 7949).String() + "/metrics"); !strings.Contains(metrics, vips[0].String()) {
		t.Errorf("the metrics lack %s: %v", vips[0], err)
	}

	c.step("a managed address, in any spelling")
	c.label(c.nodes[2], role+"control-plane")
	c.apply(lab.ConfigHeader + fmt.Sprintf(`spec: {%s, controlPlane: {ingress: {managedVirtualIP: {address: "%s"}}}}`, pools, vips[1].StringExpanded()))
	c.eventually(c.HeldBy(vips[1], c.nodes[2]), c.ingressIs(vips[1]))

	c.step("the status is still written where it has no room for IPv6, as under the original CRD")
	c.api.Kubectl("patch", "-f", lab.RepoPath(t, configCRD), "--type=json", "-p", `[{"op":"add","value":"ipv4",
		"path":"/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/controlPlane/properties/ingress/properties/ip/format"}]`)
	c.eventually(func() error {
		patch := json.RawMessage(`{"status":{"controlPlane":{"ingress":{"ip":"fd00::1"}}}}`)
		if c.api.Request(http.MethodPatch, configsPath+"main/status?dryRun=All", patch, nil) == nil {
			return errors.New("the changed CRD is not in force yet")
		}
		return nil
	})
	c.apply(lab.ConfigHeader + "spec: {" + pools + "}\n")
	c.eventually(c.condition("ControlPlaneIngressConfigured", "Unknown", "BootstrapIPRetrievingError"))

	c.step("a Service, and a failover")
	b.create("web", 80, nil, ourClass)
	c.eventually(b.serves("web", vips[2]))
	c.nodes[1].PowerOff()
	c.eventually(b.reached(vips[0], vips[2]))
	c.nothingForbidden()
}

func TestDualStack(t *testing.T) {
	c := newClusterWith(t, lab.DualStack, lab.RepoPath(t, configCRD))
	c.api.InstallCRDs(lab.RepoPath(t, webCRD))
	b, s := balancing{c}, bindingStory{c}
	checked := map[*lab.Host]*lab.Server{}
	for _, d := range c.Daemons {
		d.Args = append(d.Args, fmt.Sprint("--dns-listen=:", dnsPort))
		d.Host.ServeHTTP(80)
		checked[d.Host] = d.Host.ServeHTTP(8080)
	}
	c.Start()
	v4, v6 := c.LAN.VIPs(12), c.LAN.V6.VIPs(12)
	lend := func(fields string, ranges ...string) {
		c.apply(lendingConfig(fmt.Sprintf(`apps: {serviceAddresses: ["%s"], %s}`, strings.Join(ranges, `","`), fields)))
	}

	c.step("while no pool lends IPv6, a dual-stack Service gets IPv4")
	lend("", span(v4))
	b.create("both", 80, nil, ourClass, requireBoth)
	b.create("six", 80, nil, ourClass, `"ipFamilies":["IPv6"]`)
	c.eventually(b.serves("both", v4[0]), b.told("both", "SingleFamily", "IPv6"), b.refuses("six", "NoPool", "IPv6"), c.gossipOver(netip.Addr.Is4))
	if c.event("ControlPlaneIngressBootstrapRetrievingError")() == nil {
		t.Error("there is an Event about a bootstrap node, though nothing was asked of the control plane")
	}

	c.step("then both families, on one node")
	watcher := c.Watch(v4[0])
	lend("", span(v4), span(v6))
	c.eventually(b.serves("both", v4[0], v6[0]), c.together(v4[0], v6[0]), b.serves("six", v6[1]))
	c.must(watcher.Unchanged())
	b.create("named", 80, asks("addresses", v6[5].StringExpanded()), ourClass, preferBoth, `"ipFamilies":["IPv6","IPv4"]`)
	c.eventually(b.serves("named", v6[5], v4[1]), c.together(v4[1], v6[5]))

	c.step("an upgrade, a shared address and a downgrade")
	b.create("mail", 25, asks("share-key", "post"), ourClass)
	b.create("pop", 110, asks("share-key", "post"), ourClass)
	c.eventually(b.serves("mail", v4[2]), b.serves("pop", v4[2]))
	c.patch(balancedPath+"pop", `{"spec":{`+requireBoth+`}}`)
	c.eventually(b.serves("pop", v4[2], v6[2]), b.serves("mail", v4[2]), c.together(v4[2], v6[2]))
	c.patch(balancedPath+"pop", `{"spec":{"ipFamilyPolicy":"SingleStack"}}`)
	c.eventually(b.serves("pop", v4[2]), c.released(v6[2]))

	c.step("a Local Service goes where both families have an endpoint")
	b.create("local", 80, nil, ourClass, requireBoth, localPolicy)
	b.endpoints("local", c.nodes[0], c.nodes[2])
	b.endpointsIn("IPv6", "local", c.nodes[1], c.nodes[2])
	c.eventually(b.serves("local", v4[3], v6[2]), c.HeldBy(v4[3], c.nodes[2]), c.HeldBy(v6[2], c.nodes[2]))

	c.step("an AccessBinding has both records, and endpoints of both families")
	s.create(s.path("api/v1", "serviceaccounts", "default/default"), "{metadata: {name: %s}}")
	s.deploy("default/shop", "matchExpressions: [{key: app, operator: Exists}]", "{containerPort: 80}")
	s.runPod("default/shop-1", "shop", "10.244.0.7")
	s.runPod("default/shop-2", "shop", "fd00:244::7")
	// An earlier release made its Services IPv4 only.
	_, err := c.api.TryKubectl(`apiVersion: v1
kind: Service
metadata: {name: access-shop, annotations: {holdfast.dev/owner: AccessBinding/default/shop}}
spec: {type: LoadBalancer, loadBalancerClass: holdfast.dev/vip, ipFamilies: [IPv4], ports: [{name: tcp-80, port: 80}]}`,
		"apply", "--server-side", "--field-manager=holdfast", "-f", "-")
	c.must(err)
	c.eventually(b.serves("access-shop", v4[4]))
	s.bind("default/shop", "")
	c.eventually(s.endpointsAre("default/shop", "10.244.0.7:80 true", "fd00:244::7:80 true"), s.resolves("shop.default.access.internal", v4[4]), func() error {
		if got, err := c.client.Resolve6("udp", netip.AddrPortFrom(c.nodes[0].Addr6, dnsPort), "shop.default.access.internal"); got != v6[3] {
			return fmt.Errorf("the AAAA record is %v, want %v (%w)", got, v6[3], err)
		}
		return nil
	})

	c.step("the pool's settings apply to what it lends, but endpoints outrank them")
	anywhere := []netip.Addr{v4[0], v4[1], v4[2], v4[4], v6[0], v6[1], v6[3], v6[5]}
	lend("keepTogether: true, preferredNodes: [node-2, node-1], healthcheck: {httpGet: {scheme: HTTP, port: 8080}, required: true}", span(v4), span(v6))
	c.eventually(c.HeldBy(v4[0], c.nodes[1]), c.together(anywhere...), c.HeldBy(v4[3], c.nodes[2]))
	checked[c.nodes[1]].Respond(503)
	checked[c.nodes[2]].Respond(503)
	c.eventually(c.HeldBy(v4[0], c.nodes[0]), c.together(anywhere...), c.released(v4[3], v6[2]))

	c.step("a node's second address is refused like its first")
	c.api.Apply(lendingConfig(fmt.Sprintf(`apps: {addresses: ["%s"], serviceAddresses: ["%s", "%s", "%s"]}`, c.nodes[0].Addr6, span(v4), span(v6), c.nodes[1].Addr6)))
	c.eventually(c.condition("WorkloadPlaneVirtualIPPoolConfigured", "False", "InvalidSpec", "the address of node node-2", c.nodes[0].Addr6.String()+`" is not held (refused)`))
	lend("", span(v4), span(v6))

	c.step("gossip turns to IPv6 for a node that has nothing else, and names one that it cannot reach")
	c.publishAddresses(c.nodes[2], c.nodes[2].Addr6)
	c.eventually(c.gossipOver(netip.Addr.Is6), b.reached(anywhere...))
	c.publishAddresses(c.nodes[0], c.nodes[0].Addr)
	c.eventually(func() error { return warning(c.Daemons[1], "gossips over IPv4", "node-3") })
	c.publishAddresses(c.nodes[2], c.nodes[2].Addr6, c.nodes[2].Addr)
	c.eventually(c.gossipOver(netip.Addr.Is4), b.reached(anywhere...))

	c.step("the families fail over together")
	c.WaitHolder(v4[0]).PowerOff()
	c.eventually(b.reached(anywhere...), c.together(v4[0], v6[0]), c.together(v4[1], v6[5]))
	c.nothingForbidden()
}
