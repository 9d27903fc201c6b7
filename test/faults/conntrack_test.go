package faults

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

// The limit and the remedy are those of docs/ownership.md.
func TestStaleUDPConntrackEntryLastsUntilDeleted(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		const servicePort, backendPort = 53, 5353
		addr := l.LAN.VIP(0)
		node, client := l.StartCluster(1, lab.PoolConfig(addr)).Hosts[0], l.AddHost("client")
		backend := node.ListenPacket("udp", fmt.Sprint(":", backendPort))
		// arrives says whether a datagram from that socket comes through the DNAT rule.
		arrives := func(from net.PacketConn) bool {
			_, err := from.WriteTo([]byte{1}, net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, servicePort)))
			lab.Must(t, err)
			lab.Must(t, backend.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
			for {
				_, sender, err := backend.ReadFrom(make([]byte, 1))
				if err != nil || sender.(*net.UDPAddr).Port == from.LocalAddr().(*net.UDPAddr).Port {
					return err == nil
				}
			}
		}
		dnat := func(port int) {
			node.Nft(fmt.Sprintf("table %s proxy {\nchain services {\ntype nat hook prerouting priority dstnat\nudp dport %d dnat to %s\n}\n}\n",
				byFamily(l, "ip", "ip6"), port, netip.AddrPortFrom(node.Addr, backendPort)))
		}

		dnat(servicePort + 1) // another Service's rule, which turns tracking on
		fixed := client.ListenPacket("udp", ":40000")
		lab.Eventually(t, func() error {
			arrives(fixed)
			return expect(node.Run("conntrack", "-L", "-p", "udp", "-d", addr.String()) != "", "the node tracks nothing")
		})
		dnat(servicePort)
		fresh := client.ListenPacket("udp", ":40001")
		lab.Eventually(t, func() error { return expect(arrives(fresh), "the rule does not work") })
		lab.Consistently(t, time.Second, func() error { return expect(!arrives(fixed), "the old flow recovered by itself") })

		node.Run("conntrack", "-D", "-p", "udp", "-d", addr.String())
		lab.Eventually(t, func() error { return expect(arrives(fixed), "the old flow is still cut off") })
	})
}
