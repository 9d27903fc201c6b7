package kubernetes

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"holdfast.dev/holdfast/test/internal/lab"
)

func TestAPITroubleMovesNothing(t *testing.T) {
	c := newCluster(t, "")
	addrs := c.LAN.VIPs(3)

	c.step("the daemons start before the CRD is there")
	c.Start()
	c.eventually(c.warns("install the CRD"))
	c.api.InstallCRDs(ourCRD(t))
	c.apply(lab.PoolConfig(addrs...))
	c.eventually(c.Spread(addrs, c.nodes...))
	c.WaitSettled()

	watcher, leader := c.Watch(), c.leaseHolder()
	c.step("the API server hangs")
	c.api.APIServer.Freeze()
	c.eventually(c.warns("API server"))
	c.api.APIServer.Thaw()
	c.step("it fails, for want of etcd")
	c.api.Etcd.Kill()
	c.consistently(watcher.Unchanged)
	c.step("it vanishes, for longer than the Lease lasts")
	c.api.Stop()
	c.eventually(c.warns("API server", "refused"))
	c.On(leader).WaitLog("held=false")
	c.consistently(watcher.Unchanged)

	c.step("a node dies meanwhile")
	dead := c.nodes[0]
	dead.PowerOff()
	c.eventually(c.Spread(addrs, c.Except(dead)...))

	c.step("the API server returns: status catches up, and edits arrive")
	c.api.Start()
	c.eventually(c.statusMatchesKernels, c.ready, c.event("AddressMoved", "from "+dead.Name, "failover"))
	addrs = c.LAN.VIPs(4)
	c.apply(lab.PoolConfig(addrs...))
	c.eventually(c.Spread(addrs, c.Except(dead)...))
}

func TestColdStart(t *testing.T) {
	c := newCluster(t, ourCRD(t))
	addrs := c.LAN.VIPs(4)
	edge, other := c.nodes[:2], c.nodes[2]
	for _, node := range edge {
		c.label(node, "edge")
	}
	c.Start()
	config := func(count int) string {
		return lab.Config(pool("edge", addrs[:count], lab.NoCheck, `nodeSelector: {edge: ""}`))
	}
	c.apply(config(2))
	c.eventually(c.Spread(addrs[:2], edge...))
	c.WaitSettled()
	reboot := func() {
		for _, node := range c.nodes {
			node.PowerOff()
		}
		c.must(c.released(addrs...)())
		for _, node := range c.nodes {
			node.PowerOn()
		}
		c.Start()
	}

	c.step("every node reboots, and reaches the API server only through one of the addresses")
	kubeconfig := c.api.ServiceAccountKubeconfig(namespace, "holdfast", c.api.Behind(addrs[0], edge...))
	for _, d := range c.Daemons {
		d.Args = append(d.Args, "--kubeconfig", kubeconfig)
	}
	reboot()
	c.apply(config(3))
	c.eventually(c.Spread(addrs[:3], edge...), c.statusMatchesKernels)
	c.WaitSettled()

	c.step("that address's holder dies, and edits still arrive")
	dead := c.WaitHolder(addrs[0])
	dead.PowerOff()
	c.apply(config(4))
	c.eventually(c.Spread(addrs, c.Except(dead, other)...), c.statusMatchesKernels)

	c.step("every node reboots with the API server down; one has missed the last edit")
	c.api.Stop()
	reboot()
	c.eventually(c.Spread(addrs, edge...), c.warns("API server"), func() error {
		for _, d := range c.Daemons {
			if status := d.Status(); status.Alive() != 3 || len(status.Addresses) != len(addrs) {
				return fmt.Errorf("%s hears %d members and knows %d addresses", d.Host, status.Alive(), len(status.Addresses))
			}
		}
		return nil
	})
	c.WaitSettled()

	c.step("and failover works")
	edge[0].PowerOff()
	c.eventually(c.Spread(addrs, edge[1]))
}

func TestStoredConfigYieldsToTheAPIServer(t *testing.T) {
	c := startCluster(t, ourCRD(t))
	addrs := c.LAN.VIPs(4)
	c.apply(lab.PoolConfig(addrs[:2]...))
	data, backup := filepath.Join(c.api.Host.Dir, "etcd"), filepath.Join(c.Dir, "backup")
	c.api.Etcd.Freeze()
	c.must(os.CopyFS(backup, os.DirFS(data)))
	c.api.Etcd.Thaw()
	c.apply(lab.PoolConfig(addrs[:3]...))
	c.apply(lab.PoolConfig(addrs...))
	c.eventually(c.Spread(addrs, c.nodes...))
	c.WaitSettled()

	c.step("etcd is restored from a backup, so main goes back two generations")
	c.api.Stop()
	c.api.Etcd.Kill()
	c.must(os.RemoveAll(data))
	c.must(os.Rename(backup, data))
	c.api.Start()
	c.eventually(c.released(addrs[2:]...), c.ready, c.statusMatchesKernels)
	c.apply(lab.PoolConfig(addrs[1:]...))
	c.eventually(c.Spread(addrs[1:], c.nodes...), c.released(addrs[0]))
	c.WaitSettled()

	c.step("main is deleted while a node is off; it returns with the API server down, and learns so from its peers")
	away := c.nodes[0]
	away.PowerOff()
	c.api.Kubectl("delete", "clusterconfig", "main")
	c.eventually(c.released(addrs...))
	c.api.Stop()
	away.PowerOn()
	c.Start()
	c.On(away).WaitStatus(func(status lab.Status) error {
		if status.Alive() != len(c.nodes) || len(status.Addresses) > 0 {
			return fmt.Errorf("%s hears %d members and knows %d addresses", away, status.Alive(), len(status.Addresses))
		}
		return nil
	})
	c.eventually(c.released(addrs...))
}
