package standalone

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/internal/lab"
)

func poolWith(addrs []netip.Addr, fields ...string) string {
	return lab.Config(lab.Pool{Name: "web", Addrs: addrs, Fields: fields})
}

func allOn(l *lab.Lab, addrs []netip.Addr, holders ...*lab.Host) func() error {
	return func() (err error) {
		for _, addr := range addrs {
			err = errors.Join(err, l.HeldBy(addr, holders...)())
		}
		return err
	}
}

func TestInterface(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts, addrs := l.AddNodes(2), l.LAN.VIPs(2)
	hosts[1].AddLeg(l.LAN, lab.WithAddr(l.LAN.Addr(60)))
	c := l.NewCluster(hosts, poolWith(addrs, lab.NoCheck, `interface: "eth[1-9]"`), "--rebalance-delay=1s")
	c.Start()
	lab.Eventually(t, allOn(l, addrs, hosts[1]))
	c.WaitSettled()
	contains(t, cli(t, c.Daemons[0], "status"), `not eligible: no interface matches "eth[1-9]"`)
	contains(t, hosts[1].Run("ip", "address", "show", "dev", "eth1"), addrs[0].String(), addrs[1].String())
	contains(t, refused(t, c.Daemons[1], "move", addrs[0].String(), "node-1"), "node-1 cannot hold")

	watcher := l.Watch()
	c.SetConfig(poolWith(addrs, lab.NoCheck, `interface: "eth["`))
	waitWarning(c.Daemons[0], daemon.WarningConfigInvalid, "web.interface", "eth[")
	lab.Consistently(t, quiet, watcher.Unchanged)

	c.SetConfig(poolWith(addrs, lab.NoCheck, "interface: eth0"))
	lab.Eventually(t, l.Spread(addrs, hosts...))
	waitFor(c.Daemons[1], "eth0 for all", func(s daemon.Status) bool {
		return s.Addresses[0].Interface == "eth0" && s.Addresses[1].Interface == "eth0"
	})
	if left := hosts[1].Run("ip", "address", "show", "dev", "eth1"); strings.Contains(left, "/32") {
		t.Errorf("eth1 still has %s", left)
	}
}

func TestPreferredNodesAndRebalance(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		hosts, addrs := l.AddNodes(3), l.LAN.VIPs(2)
		servers := []*lab.Server{hosts[0].ServeHTTP(80), hosts[1].ServeHTTP(80), hosts[2].ServeHTTP(80)}
		fields := []string{"healthcheck: {tcpSocket: {port: 80}, interval: 100ms}", "preferredNodes: [nod-1, node-3, node-2]"}
		c := l.NewCluster(hosts, poolWith(addrs, fields...), "--rebalance-delay=200ms")
		c.Start()
		lab.Eventually(t, allOn(l, addrs, hosts[2]))
		waitWarning(c.Daemons[0], daemon.WarningPreferredUnknown, "web.preferredNodes[0]", `"nod-1"`)

		servers[2].Refuse()
		lab.Eventually(t, allOn(l, addrs, hosts[1]))
		servers[1].Refuse()
		lab.Eventually(t, allOn(l, addrs, hosts[0])) // beyond the list
		servers[1].Respond(200)
		lab.Eventually(t, allOn(l, addrs, hosts[1]))

		before := waitVerdict(c.Daemons[0], "healthy").Config.Version
		c.SetConfig(poolWith(addrs, append(fields, "rebalance: false")...))
		for _, d := range c.Daemons {
			waitFor(d, "the new config", func(s daemon.Status) bool { return s.Config.Version != before })
		}
		servers[2].Respond(200)
		waitVerdict(c.Daemons[2], "healthy")
		lab.Consistently(t, 2*quiet, allOn(l, addrs, hosts[1]))
		hosts[1].PowerOff()
		lab.Eventually(t, allOn(l, addrs, hosts[2]))
	})
}

func TestKeepTogether(t *testing.T) {
	t.Parallel()
	l := lab.NewWith(t, lab.DualStack)
	addrs := append(l.LAN.VIPs(3), l.LAN.V6.VIPs(3)...)
	c := l.StartCluster(3, poolWith(addrs, lab.NoCheck, "keepTogether: true"), "--rebalance-delay=200ms")
	first := l.WaitHolder(addrs[0])
	lab.Eventually(t, allOn(l, addrs, first))
	lab.Consistently(t, quiet, allOn(l, addrs, first))

	second := c.Except(first)[0]
	cli(t, c.On(first), "move", addrs[4].StringExpanded(), second.Name)
	lab.Eventually(t, allOn(l, addrs, second))

	second.PowerOff()
	lab.Eventually(t, func() error { return allOn(l, addrs, l.WaitHolder(addrs[0], second))() })
}

func TestMove(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		hosts, addr := l.AddNodes(3), l.LAN.VIP(0)
		servers := []*lab.Server{hosts[0].ServeHTTP(80), hosts[1].ServeHTTP(80), hosts[2].ServeHTTP(80)}
		c := l.NewCluster(hosts, poolWith([]netip.Addr{addr}, lab.HTTPCheck(80), "preferredNodes: [node-1]"), "--rebalance-delay=200ms")
		c.Start()
		lab.Eventually(t, l.HeldBy(addr, hosts[0]))
		c.WaitSettled()
		bystander, text := c.Daemons[2], addr.String()
		chosen := func(node string) {
			t.Helper()
			for _, d := range c.Daemons {
				waitFor(d, fmt.Sprintf("the choice %q", node), func(s daemon.Status) bool { return s.Addresses[0].MovedTo == node })
			}
		}

		stream := l.AddHost("client").Stream(addr)
		contains(t, cli(t, bystander, "move", text, "node-2"), "node-2 holds "+text, "--undo")
		if !hosts[1].Holds(addr) {
			t.Error("move returned before the node held the address")
		}
		chosen("node-2")
		contains(t, cli(t, bystander, "status"), "node-2 (by `holdfast move`)")
		lab.Eventually(t, l.HeldBy(addr, hosts[1]))
		lab.Consistently(t, quiet, l.HeldBy(addr, hosts[1])) // though node-1 is preferred
		cli(t, bystander, "move", "--undo", text)
		lab.Eventually(t, l.HeldBy(addr, hosts[0]))
		chosen("")
		stream.WaitFlowing()
		lab.Must(t, stream.NothingLost())
		stream.Close()

		cli(t, bystander, "move", text, "node-2")
		cli(t, c.Daemons[1], "drain")
		chosen("")
		lab.Eventually(t, l.HeldBy(addr, hosts[0]))

		servers[2].Respond(503)
		waitVerdict(bystander, "unhealthy")
		watcher := l.Watch()
		for args, reason := range map[string]string{
			text + " node-2":                  "drained",
			text + " node-3":                  "check fails",
			text + " node-9":                  `no member is named "node-9"`,
			l.LAN.VIP(9).String() + " node-1": "is in no pool",
			"node-1 " + text:                  `"node-1" is not an IP`,
			text:                              "holdfast move ADDRESS NODE",
			"--undo " + text + " node-1":      "holdfast move --undo ADDRESS",
		} {
			contains(t, refused(t, bystander, append([]string{"move"}, strings.Fields(args)...)...), reason)
		}
		lab.Must(t, watcher.Unchanged())
	})
}
