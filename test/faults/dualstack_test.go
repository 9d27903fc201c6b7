package faults

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

// dualAddrs returns count IPv4 addresses, then as many IPv6 ones.
func dualAddrs(l *lab.Lab, count int) []netip.Addr {
	return slices.Concat(l.LAN.VIPs(count), l.LAN.V6.VIPs(count))
}

func streamsTo(client *lab.Host, addrs []netip.Addr) (streams []*lab.Stream) {
	for _, addr := range addrs {
		streams = append(streams, client.StreamEvery(addr, 10*time.Millisecond))
	}
	return streams
}

func TestDualStackPoolSurvivesAStopAndADeath(t *testing.T) {
	t.Parallel()
	for _, gossip := range []lab.Stack{lab.IPv4, lab.IPv6} {
		t.Run("gossip over "+string(gossip), func(t *testing.T) {
			t.Parallel()
			l := lab.NewWith(t, lab.DualStack)
			addrs, nodes := dualAddrs(l, 3), l.AddNodes(3)
			flags := []string{"--config", l.WriteFile("config.yaml", lab.PoolConfig(addrs...)), "--key-file", l.NewKeyFile(), "--rebalance-delay=1s"}
			c := l.NewClusterOf(nodes, flags...)
			own := func(h *lab.Host) string { return lab.Pick(gossip, h.Addr, h.Addr6)[0].String() }
			for _, d := range c.Daemons {
				d.Args = append(d.Args, "--bind-address", own(d.Host), "--join", own(nodes[2]))
			}
			c.Start()
			lab.Eventually(t, l.Spread(addrs, nodes...))
			c.WaitSettled()
			streams := streamsTo(l.AddHost("client"), addrs)

			c.Daemons[0].Stop()
			lab.Eventually(t, l.Spread(addrs, nodes[1:]...))
			for _, stream := range streams {
				lab.Must(t, stream.NothingLost())
			}
			c.WaitSettled()
			w := l.Watch()
			nodes[1].PowerOff()
			lab.Eventually(t, l.Spread(addrs, nodes[2]))
			for _, stream := range streams {
				stream.WaitFlowing()
			}
			lab.Must(t, w.NeverTwo())
		})
	}
}

// twoPools starts three nodes that each hold one address of either family.
func twoPools(t *testing.T, l *lab.Lab, nodes []*lab.Host) (c *lab.Cluster, v4, v6 []netip.Addr) {
	t.Helper()
	v4, v6 = l.LAN.VIPs(3), l.LAN.V6.VIPs(3)
	check := []string{lab.NoCheck}
	c = l.NewCluster(nodes, lab.Config(lab.Pool{Name: "four", Addrs: v4, Fields: check}, lab.Pool{Name: "six", Addrs: v6, Fields: check}), "--rebalance-delay=1s")
	c.Start()
	lab.Eventually(t, l.Spread(v4, nodes...))
	lab.Eventually(t, l.Spread(v6, nodes...))
	c.WaitSettled()
	return c, v4, v6
}

func TestPortThatDropsIPv6LosesOnlyThoseAddresses(t *testing.T) {
	t.Parallel()
	l := lab.NewWith(t, lab.DualStack)
	nodes := l.AddNodes(3)
	_, v4, v6 := twoPools(t, l, nodes)
	streams, w := streamsTo(l.AddHost("client"), v6), l.Watch(v4...)
	undo := l.LAN.Filter(fmt.Sprintf("ether saddr %s ether type ip6 drop", nodes[0].Legs[0].MAC))
	lab.Eventually(t, l.Spread(v6, nodes[1:]...))
	for _, stream := range streams {
		stream.WaitFlowing()
	}
	undo()
	lab.Eventually(t, l.Spread(v6, nodes...))
	lab.Must(t, w.Unchanged())
}

func TestNodeWithIPv6DisabledIsNotEligibleAndSaysWhy(t *testing.T) {
	t.Parallel()
	l := lab.NewWith(t, lab.DualStack)
	nodes := l.AddNodes(3)
	c, v4, v6 := twoPools(t, l, nodes)
	w := l.Watch(v4...)
	explained := func() {
		t.Helper()
		lab.Eventually(t, l.Spread(v6, nodes[1:]...))
		c.Daemons[0].WaitStatus(func(s lab.Status) error {
			a := s.Address(v6[0])
			return expect(!a.Eligible && strings.Contains(a.Eligibility, "IPv6") && s.Address(v4[0]).Eligible, "%+v", s.Addresses)
		})
	}
	nodes[0].Sysctl("ipv6/conf/all/disable_ipv6", "1")
	explained()
	// It also starts that way.
	c.Daemons[0].Kill()
	c.Daemons[0].Start()
	explained()

	leg := nodes[0].Legs[0]
	nodes[0].Sysctl("ipv6/conf/all/disable_ipv6", "0")
	leg.AddAddr(leg.Prefixes()[1])
	lab.Eventually(t, l.Spread(v6, nodes...))
	lab.Must(t, w.Unchanged())
}
