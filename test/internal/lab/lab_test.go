package lab_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// pair is two hosts, of which a holds the address, and a client.
func pair(l *lab.Lab) (a, b, client *lab.Host, addr netip.Addr) {
	a, b, client, addr = l.AddHost("a"), l.AddHost("b"), l.AddHost("client"), l.LAN.VIP(0)
	a.Legs[0].AddAddr(lab.Single(addr))
	return a, b, client, addr
}

func waitLoss(t *testing.T, stream *lab.Stream, datagrams int) {
	t.Helper()
	lab.Eventually(t, func() error {
		if r := stream.Report(); r.Lost < datagrams {
			return fmt.Errorf("%s, want %d lost", r, datagrams)
		}
		return nil
	})
}

func TestHandoverOverlapsAndLosesNothing(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		a, b, client, addr := pair(l)
		watcher, stream, sniffer := l.Watch(), client.Stream(addr), client.Legs[0].Sniff()
		b.Legs[0].AddAddr(lab.Single(addr))
		b.Legs[0].Announce(addr)
		stream.WaitFlowing()
		a.Legs[0].DeleteAddr(lab.Single(addr))
		stream.WaitFlowing()

		if err := stream.NothingLost(); err != nil {
			t.Error(err)
		}
		if stream.Receiver() != b || !bytes.Equal(client.Neighbour(addr), b.Legs[0].MAC) {
			t.Errorf("the client reaches %s at %s, want b", stream.Receiver(), client.Neighbour(addr))
		}
		if moves := watcher.Moves(); len(moves) != 1 || moves[0].From != a || moves[0].To != b {
			t.Errorf("moves are %v, want one from a to b", moves)
		}
		if overlaps := watcher.Overlaps(); len(overlaps) != 1 || overlaps[0].End.IsZero() {
			t.Errorf("overlaps are %v, want one that has ended", overlaps)
		}
		if len(sniffer.Announcements(addr)) != 1 {
			t.Errorf("no announcement among %v", sniffer.Frames())
		}
	})
}

func TestBreakBeforeMakeNeverOverlaps(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		a, b, _, addr := pair(l)
		watcher := l.Watch(addr)
		for range 50 {
			a.Legs[0].DeleteAddr(lab.Single(addr))
			b.Legs[0].AddAddr(lab.Single(addr))
			a, b = b, a
		}
		if err := watcher.NeverTwo(); err != nil || len(watcher.Moves()) != 50 {
			t.Errorf("%d moves, want 50; %v", len(watcher.Moves()), err)
		}
	})
}

func TestOnlyHostsOnOneSwitchOverlap(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		a, b, _, addr := pair(l)
		watcher := l.Watch()
		l.LAN.Split(a)
		b.Legs[0].AddAddr(lab.Single(addr))
		if err := watcher.NeverTwo(); err != nil {
			t.Error(err)
		}
		l.LAN.Heal()
		if watcher.NeverTwo() == nil {
			t.Error("no overlap after the repair")
		}
		a.PowerOff()
		if a.Holds(addr) || l.WaitHolder(addr) != b {
			t.Error("the address survived a power cut")
		}
	})
}

func TestFaultsCutTheClientOffUntilUndone(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(l *lab.Lab, h *lab.Host) (undo func()){
		"unplug":  func(_ *lab.Lab, h *lab.Host) func() { h.Unplug(); return h.Plug },
		"carrier": func(_ *lab.Lab, h *lab.Host) func() { h.CutCarrier(); return h.RestoreCarrier },
		"split":   func(l *lab.Lab, h *lab.Host) func() { l.LAN.Split(h); return l.LAN.Heal },
		"loss":    func(l *lab.Lab, _ *lab.Host) func() { return l.LAN.Lose(30) },
		"deaf":    func(_ *lab.Lab, h *lab.Host) func() { return h.Legs[0].Deafen() },
		"mute":    func(l *lab.Lab, _ *lab.Host) func() { return l.Host("client").Legs[0].Mute() },
		"firewall": func(l *lab.Lab, h *lab.Host) func() {
			return h.Block(lab.Traffic{Protocol: "udp", Direction: lab.Inbound, LargerThan: 30, Peer: l.Host("client").Addr})
		},
	} {
		t.Run(name, func(t *testing.T) {
			lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
				a, _, client, addr := pair(l)
				stream := client.Stream(addr)
				undo := fault(l, a)
				waitLoss(t, stream, 20)
				undo()
				stream.WaitFlowing()
				if r := stream.Report(); r.Outage == 0 {
					t.Errorf("%s, want an outage", r)
				}
			})
		})
	}
}

func TestServerThroughGateway(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		far := l.AddSecondNetwork()
		node := l.AddHost("node", lab.WithMAC("02:aa:00:00:00:01"))
		gateway := l.AddGateway(l.LAN, far)
		client, server := far.AddHost("client"), node.ServeHTTPS(443)
		expect := func(want string) {
			t.Helper()
			if body, err := client.Get("https://" + netip.AddrPortFrom(node.Addr, 443).String()); !strings.Contains(fmt.Sprint(body, err), want) {
				t.Errorf("got %q, %v; want %q", body, err, want)
			}
		}
		expect("node<nil>")
		server.RespondOnce(http.StatusServiceUnavailable)
		expect("503")
		expect("node<nil>")
		server.Refuse()
		expect("refused")
		server.Hang()
		expect("Timeout")
		if mac := gateway.Neighbour(node.Addr).String(); mac != "02:aa:00:00:00:01" {
			t.Errorf("the gateway knows the node as %s", mac)
		}
		if routes := gateway.Run("ip", "route", "show", "table", "all"); strings.Contains(routes, "default") {
			t.Errorf("the gateway has a route out:\n%s", routes)
		}
	})
}

func TestKeepalivedFailsOver(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		nodes, addrs := l.AddNodes(2), l.LAN.VIPs(1)
		for i, h := range nodes {
			h.StartKeepalived(lab.Keepalived{Addrs: addrs, Priority: 200 - i, Master: i == 0, Interval: 100 * time.Millisecond})
		}
		lab.Eventually(t, l.HeldBy(addrs[0], nodes[0]))
		stream := l.AddHost("client").Stream(addrs[0])
		nodes[0].PowerOff()
		stream.WaitFlowing()
		if r := stream.Report(); r.Lost == 0 || stream.Receiver() != nodes[1] {
			t.Errorf("%s, now reaching %s; want a loss, then node-2", r, stream.Receiver())
		}
	})
}

func TestKubernetesBehindAnAddress(t *testing.T) {
	t.Parallel()
	l := lab.NewWith(t, lab.IPv6) // other packages have API servers with IPv4
	a, _, client, addr := pair(l)
	k := l.StartKubernetes()
	k.AddNode(a, map[string]string{"role": "edge"})
	k.Kubectl("create", "serviceaccount", "reader", "-n", "kube-system")
	kubeconfig := k.ServiceAccountKubeconfig("kube-system", "reader", k.Behind(addr, a))
	k.Stop()
	k.Start()

	got := k.Kubectl("get", "nodes", "-l", "role=edge", "-o", "jsonpath={..spec.taints}{..addresses[0].address}")
	if got != a.Addr.String() {
		t.Errorf("the Node has taints and address %q, want only %s", got, a.Addr)
	}
	_, err := client.Output(exec.Command(lab.Program(t, "kubectl"), "--kubeconfig", kubeconfig, "get", "--raw", "/api/v1/nodes"))
	if !strings.Contains(fmt.Sprint(err), `"system:serviceaccount:kube-system:reader" cannot list`) {
		t.Errorf("got %v, want a refusal for the ServiceAccount", err)
	}
}

func TestFailedRunCleansUpAndShowsLogs(t *testing.T) {
	t.Parallel()
	lab.New(t) // skips where no lab can be made
	var p *lab.Process
	err := lab.Run("failing", func(t lab.TB) {
		p = lab.New(t).AddHost("a").Start("sh", "-c", "echo last words; exec sleep 600")
		p.WaitLog("last words")
		if usage := p.Usage(); usage.CPU > 0 && usage.Descriptors >= 3 {
			t.Fatalf("on purpose")
		}
	})
	if text := fmt.Sprint(err); !strings.HasPrefix(text, "on purpose") || !strings.Contains(text, "last words") || p.Running() {
		t.Errorf("running: %t, error: %v", p.Running(), err)
	}
}

func TestDualStackHostsAnswerInBothFamilies(t *testing.T) {
	t.Parallel()
	l := lab.NewWith(t, lab.DualStack)
	a, client := l.AddHost("a"), l.AddHost("client").Legs[0]
	sniffer := client.Sniff()
	for _, addr := range []netip.Addr{a.Addr, a.Addr6} {
		client.Ask(addr)
		lab.Eventually(t, func() error {
			for _, f := range sniffer.Frames() {
				if f.Kind == lab.Answer && f.Addr == addr && bytes.Equal(f.Source, a.Legs[0].MAC) {
					return nil
				}
			}
			return fmt.Errorf("no answer for %s among %v", addr, sniffer.Frames())
		})
	}
	if addrs := a.Addrs(); len(addrs) > 0 {
		t.Errorf("its own addresses count as virtual: %v", addrs)
	}
}

func TestWatcherSeesDuplicateDetection(t *testing.T) {
	t.Parallel()
	l := lab.NewWith(t, lab.IPv6)
	_, b, _, addr := pair(l)
	watcher := l.Watch()
	b.Run("ip", "address", "add", addr.String(), "dev", "eth0")
	if watcher.NeverTentative() == nil {
		t.Error("the watcher saw nothing tentative")
	}
}
