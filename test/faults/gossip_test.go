package faults

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

func TestFirewallMovesNothingAndIsNamed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		traffic lab.Traffic
		warning vip.WarningCode
	}{
		"everything": {lab.Traffic{}, vip.WarnPeerUnreachable},
		"inbound":    {lab.Traffic{Direction: lab.Inbound}, vip.WarnPeerUnreachable},
		"outbound":   {lab.Traffic{Direction: lab.Outbound}, vip.WarnPeerUnreachable},
		"UDP":        {lab.Traffic{Protocol: "udp"}, vip.WarnUDPBlocked},
		"TCP":        {lab.Traffic{Protocol: "tcp"}, vip.WarnTCPBlocked},
	} {
		c.traffic.Port = lab.GossipPort
		t.Run(name, func(t *testing.T) {
			lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
				s := newScene(t, l)
				undo := s.holder.Block(c.traffic)
				s.daemon().WaitWarning(c.warning)
				s.undisturbed()
				undo()
				s.daemon().WaitStatus(noWarnings)
				lab.Must(t, s.watch.Unchanged())
			})
		})
	}
}

func TestHandoverWorksOverEitherProtocol(t *testing.T) {
	t.Parallel()
	for name, blocked := range map[string]lab.Traffic{
		"no UDP": {Protocol: "udp"}, "no TCP": {Protocol: "tcp"}, "no large datagrams": {Protocol: "udp", LargerThan: 230},
	} {
		blocked.Port = lab.GossipPort
		t.Run(name, func(t *testing.T) {
			lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
				nodes := l.AddNodes(2)
				nodes[0].Block(blocked)
				s := stage(t, l, nodes, l.LAN)
				s.cluster.On(s.others[0]).WaitWarning(vip.WarnUDPBlocked, vip.WarnTCPBlocked)
				s.daemon().Stop()
				lab.Must(t, s.HeldBy(s.addr, s.others[0])())
				lab.Must(t, s.stream.NothingLost())
			})
		})
	}
}

func TestDroppedLargeDatagramsMoveNothingAndAreNamed(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		// Enough addresses that a report is large, and few enough that it is still a datagram.
		addrs, nodes := l.LAN.VIPs(12), l.AddNodes(2)
		nodes[0].Block(lab.Traffic{Protocol: "udp", Port: lab.GossipPort, LargerThan: 350})
		c := l.NewCluster(nodes, lab.PoolConfig(addrs...))
		c.Start()
		lab.Eventually(t, l.Spread(addrs, nodes...))
		w := l.Watch()
		for i, d := range c.Daemons {
			d.WaitStatus(func(s lab.Status) error {
				warning, _ := s.Warning(vip.WarnUDPBlocked)
				return expect(strings.Contains(warning.Message, "large messages from "+nodes[1-i].Name), "warnings: %v", s.Warnings)
			})
		}
		lab.Consistently(t, quietTime, w.Unchanged)
	})
}

func TestPeersMeetAgainAfterGossipHasForgottenThem(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		undo := s.holder.Block(lab.Traffic{Port: lab.GossipPort})
		// memberlist needs up to 15 s to declare a death here, and forgets the dead after 30 s more.
		lab.Consistently(t, 46*time.Second, s.watch.Unchanged)
		undo()
		s.cluster.WaitSettled()
		lab.Must(t, s.stream.NothingLost())
		s.daemon().Stop()
		s.servedBy(s.takenOver())
	})
}

func TestFirewalledHolderStillFailsOver(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		for _, h := range s.cluster.Hosts {
			h.Block(lab.Traffic{Port: lab.GossipPort})
		}
		s.cluster.On(s.others[0]).WaitWarning(vip.WarnPeerUnreachable)
		s.holder.PowerOff()
		s.servedBy(s.takenOver())
		lab.Must(t, s.watch.NeverTwo())
	})
}

func TestMembersAreLearntThroughOneSeed(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		nodes, addrs := l.AddNodes(4), l.LAN.VIPs(4)
		flags := []string{"--config", l.WriteFile("config.yaml", lab.PoolConfig(addrs...)), "--key-file", l.NewKeyFile(), "--join", nodes[0].Addr.String(), "--rebalance-delay=1s"}
		var last *lab.Daemon
		for _, h := range nodes {
			last = h.StartDaemon(flags...)
		}
		last.WaitStatus(func(s lab.Status) error { return expect(s.Alive() == len(nodes), "%v", s.Members) })
		lab.Eventually(t, l.Spread(addrs, nodes...))
	})
}

func TestOutsiderTakesNothingAndIsNamed(t *testing.T) {
	t.Parallel()
	for name, warning := range map[string]vip.WarningCode{"wrong key": vip.WarnKeyMismatch, "other cluster": vip.WarnOtherCluster} {
		t.Run(name, func(t *testing.T) {
			lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
				s := newScene(t, l)
				outsider := s.cluster.On(s.others[0])
				outsider.Stop()
				if warning == vip.WarnKeyMismatch {
					outsider.Args = append(outsider.Args, "--key-file", s.NewKeyFile())
				} else {
					outsider.Args = append(outsider.Args, "--cluster-name=other")
				}
				outsider.Start()
				if w := s.daemon().WaitWarning(warning); !strings.Contains(w.Message, outsider.Host.Addr.String()) {
					t.Error(w.Message)
				}
				outsider.WaitWarning(warning)
				outsider.WaitStatus(inState(s.addr, vip.StateInUse))
				s.undisturbed()
			})
		})
	}
}

func TestDifferingFilesAreNamed(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		odd := s.cluster.On(s.others[0])
		odd.Stop()
		odd.Args = append(odd.Args, "--config", s.WriteFile("odd.yaml", lab.PoolConfig(s.addr, s.LAN.VIP(1))))
		odd.Start()
		s.daemon().WaitWarning(vip.WarnConfigDiffers)
		lab.Eventually(t, s.HeldBy(s.LAN.VIP(1), odd.Host))
		s.undisturbed()
	})
}

func TestTakenPortNamesTheFlag(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		c := l.NewCluster(l.AddNodes(2), lab.PoolConfig(l.LAN.VIP(0)))
		port := fmt.Sprint(":", lab.GossipPort)
		c.Hosts[0].Listen("tcp", port)
		c.Hosts[1].ListenPacket("udp", port)
		for _, d := range c.Daemons {
			d.Start()
			if code := d.Wait(); code == 0 || !strings.Contains(d.Logs(), "--gossip-port") {
				t.Errorf("exit code %d, and no mention of the flag:\n%s", code, d.Logs())
			}
		}
	})
}

func TestBadMessagesChangeNothingAndAreCounted(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		// Take a stopped peer's place, to get hold of a genuine message.
		gone := s.cluster.On(s.others[0])
		gone.Kill()
		conn := gone.Host.ListenPacket("udp", fmt.Sprint(":", lab.GossipPort))
		lab.Must(t, conn.SetReadDeadline(time.Now().Add(lab.Patience)))
		var genuine []byte
		for len(genuine) == 0 || genuine[0] != 'H' {
			buffer := make([]byte, 1500)
			n, from, err := conn.ReadFrom(buffer)
			lab.Must(t, err)
			if from.(*net.UDPAddr).IP.Equal(s.holder.Addr.AsSlice()) {
				genuine = buffer[:n]
			}
		}
		altered := func(at int) []byte {
			b := slices.Clone(genuine)
			b[at]++
			return b
		}
		target := s.cluster.On(s.others[1])
		for cause, datagram := range map[vip.DropCause][]byte{
			"misdirected": genuine, "forged": altered(len(genuine) - 1), "future-version": altered(1), "other-cluster": altered(2),
			"oversized": append(slices.Clone(genuine), make([]byte, 1200)...), "malformed": bytes.Repeat([]byte{7}, 40),
		} {
			before := target.Status().Counters.Dropped[cause]
			_, err := conn.WriteTo(datagram, net.UDPAddrFromAddrPort(netip.AddrPortFrom(target.Host.Addr, lab.GossipPort)))
			lab.Must(t, err)
			target.WaitStatus(func(st lab.Status) error {
				return expect(st.Counters.Dropped[cause] == before+1, "%s: %v", cause, st.Counters.Dropped)
			})
		}

		// Its next process must not take the old message for news.
		lab.Must(t, conn.Close())
		gone.Start()
		s.cluster.WaitSettled()
		before := gone.Status().Counters.Dropped["replayed"]
		replayer := s.client.ListenPacket("udp", ":0")
		for range 2 {
			_, err := replayer.WriteTo(genuine, net.UDPAddrFromAddrPort(netip.AddrPortFrom(gone.Host.Addr, lab.GossipPort)))
			lab.Must(t, err)
		}
		gone.WaitStatus(func(st lab.Status) error {
			return expect(st.Counters.Dropped["replayed"] > before, "%v", st.Counters.Dropped)
		})
		s.undisturbed()
	})
}
