package standalone

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/internal/lab"
)

// waitFinding waits until doctor has a finding, given as "LEVEL CHECK", that mentions all the parts.
func waitFinding(t *testing.T, d *lab.Daemon, flags []string, finding string, parts ...string) {
	t.Helper()
	lab.Eventually(t, func() error {
		out, failure := d.CLI(append([]string{"doctor", "-o", "json"}, flags...)...)
		var report struct{ Findings []daemon.Finding }
		if err := json.Unmarshal([]byte(out), &report); err != nil {
			return errors.Join(failure, err)
		}
		problem := slices.ContainsFunc(report.Findings, func(f daemon.Finding) bool { return f.Level == daemon.LevelProblem })
		if problem != (failure != nil) {
			t.Fatalf("doctor ended with %v after %s", failure, out)
		}
		for _, f := range report.Findings {
			if fmt.Sprint(f.Level, " ", f.Check) == finding && !slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(f.Message, p) }) {
				return nil
			}
		}
		return fmt.Errorf("no %s about %q in %s", finding, parts, out)
	})
}

func TestDoctorOnPeers(t *testing.T) {
	t.Parallel()
	l, c, _ := startSpread(t, 2, 2)
	d, peer := c.Daemons[0], c.Daemons[1]
	for range 5 {
		contains(t, cli(t, d, "doctor"), "node-2", "reached over UDP and TCP", "on the network of eth0")
	}
	lab.Consistently(t, quiet, func() error {
		if status := peer.Status(); len(status.Warnings) > 0 {
			return fmt.Errorf("being examined raised %v", status.Warnings)
		}
		return nil
	})

	undo := peer.Host.Block(lab.Traffic{Port: lab.GossipPort, Protocol: "tcp"})
	waitFinding(t, d, nil, "problem peers", "node-2", "allow TCP port 7948")
	undo()
	undo = peer.Host.Block(lab.Traffic{Port: lab.GossipPort, Protocol: "udp"})
	waitFinding(t, d, nil, "problem peers", "node-2", "TCP only; allow UDP port 7948")
	undo()
	peer.Stop()
	waitFinding(t, d, nil, "warning peers", "start its daemon")
	peer.Args = append(peer.Args, "--key-file", l.NewKeyFile())
	peer.Start()
	waitFinding(t, d, nil, "problem peers", peer.Host.Addr.String(), "same key")
}

func TestDoctorBeforeAFirstStart(t *testing.T) {
	t.Parallel()
	n := newLoner(t)
	flags, offLink := n.Args[1:], netip.MustParseAddr("192.168.9.9")
	contains(t, cli(t, n.Daemon, append([]string{"doctor"}, flags...)...), "no holdfast daemon is running", "NET_ADMIN", "is free")

	write(t, n.config, lab.PoolConfig(n.addr, offLink))
	waitFinding(t, n.Daemon, flags, "problem routes", offLink.String())
	for name, finding := range map[string]string{"eth0": "so they go on eth0", "bond*": "no interface matches"} {
		write(t, n.config, lab.Config(lab.Pool{Name: "named", Addrs: []netip.Addr{offLink}, Fields: []string{"interface: " + name}}))
		waitFinding(t, n.Daemon, flags, "warning routes", finding)
	}
	write(t, n.config, lab.PoolConfig(n.addr, offLink))
	n.lab.AddGateway()
	n.Host.Sysctl("ipv4/conf/eth0/rp_filter", "1")
	n.Host.Sysctl("ipv4/conf/all/rp_filter", "0")
	waitFinding(t, n.Daemon, flags, "warning rp-filter", offLink.String(), "eth0.rp_filter=2")

	n.Host.ListenPacket("udp", ":7948")
	waitFinding(t, n.Daemon, flags, "problem ports", "udp", "--gossip-port")

	lab.Must(t, n.Host.Netlink().LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "kube-ipvs0"}}))
	n.Host.Sysctl("ipv4/conf/all/arp_ignore", "0")
	waitFinding(t, n.Daemon, flags, "problem ipvs", "strictARP: true")
	n.Host.Sysctl("ipv4/conf/all/arp_ignore", "1")
	waitFinding(t, n.Daemon, flags, "ok ipvs", "with strictARP")

	n.Host.Sysctl("ipv4/conf/eth0/proxy_arp", "1")
	waitFinding(t, n.Daemon, flags, "warning proxy-arp", "eth0")

	leg := n.Host.Legs[0]
	leg.AddAddr(lab.Single(n.addr))
	leg.DeleteAddr(leg.Prefix())
	leg.AddAddr(leg.Prefix())
	waitFinding(t, n.Daemon, flags, "warning node-address", n.addr.String(), "--node-ip")
}

func TestDoctorFindsARouterThatAnswers(t *testing.T) {
	t.Parallel()
	n := newLoner(t)
	gateway := n.lab.AddGateway()
	gateway.Legs[0].AddAddr(lab.Single(n.addr))
	gateway.ServeHTTP(80)
	_, err := n.Host.Get("http://" + gateway.Addr.String()) // the node learns its router's MAC
	lab.Must(t, err)
	n.Start()
	waitFinding(t, n.Daemon, nil, "problem proxy-arp", gateway.Legs[0].MAC.String(), n.addr.String(), "--arp-arbiter=false")
}
