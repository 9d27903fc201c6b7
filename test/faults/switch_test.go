package faults

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"holdfast.dev/holdfast/test/internal/lab"
)

// These take a minute, so each has both families in one lab, which lets it start before all subtests.

func TestSlowAnnouncementRemindsASwitchThatForgot(t *testing.T) {
	t.Parallel()
	l := lab.NewWith(t, lab.DualStack)
	addrs := []netip.Addr{l.LAN.VIP(0), l.LAN.V6.VIP(0)}
	holder, client := l.StartCluster(1, lab.PoolConfig(addrs...)).Hosts[0], l.AddHost("client")
	var streams []*lab.Stream
	for _, addr := range addrs {
		// Like a gateway, whose entries last for hours.
		client.Run("ip", "neighbour", "replace", addr.String(), "lladdr", holder.Legs[0].MAC.String(), "dev", "eth0", "nud", "permanent")
		streams = append(streams, client.StreamEvery(addr, 10*time.Millisecond))
	}
	// Each renewal makes the kernel repeat its MLD reports, which would remind the switch too.
	holder.Nft("table ip6 quiet {\nchain output {\ntype filter hook output priority 0\nicmpv6 type mld2-listener-report drop\n}\n}\n")
	bridge := netlink.NewLinkAttrs()
	bridge.Index, bridge.Name = l.LAN.Bridge().Attrs().Index, l.LAN.Bridge().Attrs().Name
	// In hundredths of a second, and longer than the gaps between the first announcements.
	lab.Must(t, l.Switch().LinkModify(&netlink.Bridge{LinkAttrs: bridge, AgeingTime: new(uint32(500))}))
	lab.Must(t, l.Switch().LinkSetFlood(holder.Legs[0].Port(), false))
	lab.Eventually(t, func() error { return expect(streams[0].Report().Lost > 0, "the switch still knows the holder") })

	sniffer := client.Legs[0].Sniff()
	for i, addr := range addrs {
		lab.EventuallyWithin(t, time.Minute+lab.Patience, func() error {
			return expect(len(sniffer.Announcements(addr)) > 0, "%s has not been announced again", addr)
		})
		streams[i].WaitFlowing()
	}
}

func TestSwitchDownForAMinute(t *testing.T) {
	t.Parallel()
	l := lab.NewWith(t, lab.DualStack)
	l.AddGateway()
	addrs := dualAddrs(l, 3)
	c, client := l.StartCluster(3, lab.PoolConfig(addrs...), "--rebalance-delay=1s"), l.AddHost("client")
	streams := streamsTo(client, addrs)

	lab.Must(t, l.Switch().LinkSetDown(l.LAN.Bridge()))
	back := time.Now().Add(time.Minute)
	// Each node is now alone on its side, and must say what its kernel has.
	alone := func() error {
		for _, d := range c.Daemons {
			status := d.Status()
			for _, addr := range addrs {
				if a := status.Address(addr); a.Holder != d.Host.Name || !d.Host.Holds(addr) {
					return fmt.Errorf("%s has %v, and says %+v", d.Host, d.Host.Addrs(), a)
				}
			}
		}
		return nil
	}
	lab.Eventually(t, alone)
	time.Sleep(time.Until(back)) // the outage's length is the fault
	lab.Must(t, alone())
	lab.Must(t, l.Switch().LinkSetUp(l.LAN.Bridge()))

	lab.Eventually(t, l.Spread(addrs, c.Hosts...))
	c.WaitSettled()
	for i, addr := range addrs {
		streams[i].WaitFlowing()
		lab.Eventually(t, cached(client, addr, l.WaitHolder(addr)))
	}
}
