package faults

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

func TestIdleNeighboursFollowAMove(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		far := l.AddSecondNetwork()
		gateway := l.AddGateway(l.LAN, far)
		s := stage(t, l, l.AddNodes(3), l.LAN)
		// With no traffic to make them ask again, only an announcement can change their caches.
		s.stream.Close()
		far.AddHost("far-client").Stream(s.addr).Close()
		followed := func(holder *lab.Host) {
			t.Helper()
			lab.Eventually(t, cached(s.client, s.addr, holder))
			lab.Eventually(t, cached(gateway, s.addr, holder))
		}
		followed(s.holder)
		s.daemon().Stop()
		second := l.WaitHolder(s.addr, s.holder)
		followed(second)
		s.cluster.On(second).WaitStatus(hasSuccessor(s.addr))
		second.PowerOff()
		followed(l.WaitHolder(s.addr))
	})
}

func TestSecondLegStaysSilentOrIsReported(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		nodes := l.AddNodes(2)
		for _, h := range nodes {
			h.AddLeg(l.LAN)
		}
		observer := l.AddHost("observer").Legs[0]
		sniffer := observer.Sniff()
		s := stage(t, l, nodes, l.LAN)
		if s.addr.Is4() { // only ARP answers for another interface's addresses
			s.daemon().WaitWarning(vip.WarnSecondInterface)
			s.undisturbed()
			s.holder.Sysctl("ipv4/conf/all/arp_ignore", "1")
		}
		s.daemon().WaitStatus(noWarnings)
		observer.Ask(s.addr)
		s.undisturbed()
		replies, requests, answers := 0, 0, 0
		for _, f := range sniffer.Frames() {
			switch {
			case f.Addr != s.addr || f.Kind == lab.Question:
				continue
			case f.Kind == lab.Answer:
				answers++
			case f.Reply:
				replies++
			default:
				requests++
			}
			lab.Must(t, expect(slices.Equal(f.Source, s.holder.Legs[0].MAC), "%s from %s", f.Kind, f.Source))
		}
		lab.Must(t, expect(answers > 0, "nobody answered"))
		lab.Must(t, expect(replies > 1 && (requests > 1 || s.addr.Is6()), "want every form of announcement, repeated; got %d and %d", replies, requests))
	})
}

func TestARPRateIsACap(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		const rate = 50
		addrs, nodes := l.LAN.VIPs(40), l.AddNodes(2)
		sniffer := nodes[1].Legs[0].Sniff()
		c := l.NewCluster(nodes, lab.PoolConfig(addrs...), fmt.Sprint("--arp-rate=", rate))
		c.Start()
		lab.Eventually(t, l.Spread(addrs, nodes...))
		nodes[0].PowerOff()
		lab.Eventually(t, l.Spread(addrs, nodes[1]))
		// The kernel's own answers, and its questions from the node's address, are not the daemon's to cap.
		sent := slices.DeleteFunc(sniffer.Frames(), func(f lab.Frame) bool {
			return !f.Outgoing || f.Kind == lab.Answer || f.From == nodes[1].Addr && !slices.Contains(addrs, f.Addr)
		})
		lab.Must(t, expect(len(sent) > 2*rate, "only %d frames", len(sent)))
		// A frame can leave later than it was allowed to, but not earlier: so the cap is checked from the start.
		for i, f := range sent {
			lab.Must(t, expect(float64(i) <= rate*(1+f.Time.Sub(sent[0].Time).Seconds()), "%d frames in %s", i, f.Time.Sub(sent[0].Time)))
		}
	})
}

func TestWithoutArbiterAProxyBlocksNothing(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		addr, proxy := l.LAN.VIP(0), l.AddHost("proxy")
		if addr.Is4() {
			// A local route makes a kernel answer probes for an address that it does not have.
			proxy.Run("ip", "route", "add", "local", addr.String(), "dev", "lo")
		} else {
			proxy.Sysctl("ipv6/conf/all/forwarding", "1")
			proxy.Sysctl("ipv6/conf/all/proxy_ndp", "1")
			proxy.Sysctl("ipv6/neigh/eth0/proxy_delay", "0")
			proxy.Run("ip", "neighbour", "add", "proxy", addr.String(), "dev", "eth0")
		}
		c := l.StartCluster(3, lab.PoolConfig(addr), "--address-lifetime=3s")
		c.Daemons[0].WaitStatus(inState(addr, vip.StateInUse))
		for _, d := range c.Daemons {
			d.Stop()
			d.Args = append(d.Args, "--arp-arbiter=false")
		}
		c.Start()
		holder := l.WaitHolder(addr)
		for _, d := range c.Daemons {
			d.WaitStatus(hasSuccessor(addr))
		}
		lab.Eventually(t, lifetimeWithin(holder, addr, 0, 3*time.Second))
		w := l.Watch(addr)
		c.On(holder).Kill()
		l.WaitHolder(addr, holder)
		lab.Must(t, w.NeverTwo())
	})
}
