package kubernetes

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/test/internal/lab"
)

func TestBadInputLosesNothing(t *testing.T) {
	c := startCluster(t, ourCRD(t))
	web, extra := c.LAN.VIPs(3), c.LAN.VIP(10)
	good := pool("web", web, lab.NoCheck)
	c.apply(lab.Config(good))
	c.eventually(c.Spread(web, c.nodes...))
	watcher := c.Watch(web...)

	withAddress := func(text string) string {
		return lab.Config(good, pool("other", []netip.Addr{extra, netip.MustParseAddr(text)}, lab.NoCheck))
	}
	tooMany := make([]netip.Addr, clusterconfig.MaxAddresses+1)
	for i := range tooMany {
		tooMany[i] = netip.AddrFrom4([4]byte{10, 9, byte(i >> 8), byte(i)})
	}
	for _, bad := range []struct {
		name, config string
		texts        []string
		// others says that the config has a sound new address beside the fault.
		others bool
	}{
		{"multicast", withAddress("224.0.0.18"), []string{"other.addresses[1]", "224.0.0.18", "multicast"}, true},
		{"loopback", withAddress("127.0.0.2"), []string{"other.addresses[1]", "127.0.0.2", "loopback"}, true},
		{"broadcast", withAddress("255.255.255.255"), []string{"other.addresses[1]", "255.255.255.255", "broadcast"}, true},
		{"an address in two pools", withAddress(web[0].String()), []string{web[0].String(), "also in pool"}, true},
		{"a working address mistyped", lab.Config(pool("web", append(slices.Clone(web[:2]), netip.MustParseAddr("0.168.1.102")), lab.NoCheck)),
			[]string{"web.addresses[2]", "0.168.1.102"}, false},
		{"a port out of range", lab.Config(pool("web", web, lab.HTTPCheck(70000))), []string{"httpGet.port", "70000"}, false},
		{"a selector that matches no node", lab.Config(pool("web", web, lab.NoCheck, "nodeSelector: {zone: mars}")), []string{"web.nodeSelector", "zone=mars"}, false},
		{"a misspelt field, pruned", strings.Replace(lab.Config(good), "virtualIPPools", "virtualIPPool", 1), []string{"spec.workloadPlane.virtualIPPool:", "unknown field"}, false},
		{"too many addresses", lab.Config(pool("web", tooMany)), []string{"8193", "limit is 8192"}, false},
	} {
		c.step(bad.name)
		_, err := c.api.TryKubectl(bad.config, "apply", "--validate=false", "-f", "-")
		c.must(err)
		c.eventually(c.condition("Ready", "False", "InvalidSpec", bad.texts...), c.warns(bad.texts...))
		if bad.others {
			c.WaitHolder(extra)
		}
		c.WaitSettled()
		c.must(watcher.Unchanged())
	}

	for name, addr := range map[string]netip.Addr{"a node's own address": c.nodes[1].Addr, "the network's broadcast address": c.LAN.Addr(255)} {
		c.step(name)
		c.api.Apply(withAddress(addr.String()))
		c.eventually(c.condition("WorkloadPlaneVirtualIPPoolConfigured", "False", "InvalidSpec", "other.addresses", addr.String()),
			c.condition("Ready", "False", "Reconciling", addr.String()), c.released(addr))
		c.WaitHolder(extra)
	}

	c.step("what the API server refuses by itself")
	for want, config := range map[string]string{
		"nodeSelecter":  lab.Config(pool("web", web, "nodeSelecter: {a: b}")),
		"192.168.1.300": strings.Replace(lab.Config(good), web[0].String(), "192.168.1.300", 1),
	} {
		if _, err := c.api.TryKubectl(config, "apply", "-f", "-"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("applying a config with %s: %v", want, err)
		}
	}

	c.step("a new pool that matches no node is served once one does")
	c.api.Apply(lab.Config(good, pool("new", []netip.Addr{c.LAN.VIP(11)}, lab.NoCheck, `nodeSelector: {edge: ""}`)))
	c.eventually(c.condition("Ready", "False", "InvalidSpec", "new.nodeSelector", "edge="), c.released(extra, c.LAN.VIP(11)))
	c.label(c.nodes[2], "edge")
	c.eventually(c.HeldBy(c.LAN.VIP(11), c.nodes[2]), c.ready, c.statusMatchesKernels)

	c.step("another ClusterConfig is marked, kept and not served")
	c.api.Apply(strings.Replace(lab.PoolConfig(extra), "name: main", "name: second", 1))
	c.eventually(func() error {
		object, err := c.object("second")
		if got := meta.FindStatusCondition(object.Status.Conditions, "Ready"); err == nil && (got == nil || got.Reason != "Ignored") {
			return fmt.Errorf("Ready is %+v", got)
		}
		return err
	})
	c.eventually(c.onlyLeaseWritten)
	c.must(c.released(extra)())
	c.must(watcher.Unchanged())

	c.step("deleting main releases the addresses, and creating it again brings them back")
	c.api.Kubectl("delete", "clusterconfig", "main")
	c.eventually(c.released(web...), c.released(c.LAN.VIP(11)))
	c.apply(lab.Config(good))
	c.eventually(c.Spread(web, c.nodes...))
	c.nothingForbidden()
}
