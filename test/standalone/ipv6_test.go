package standalone

import (
	"net/netip"
	"testing"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/internal/lab"
)

func TestIPv6OnlyHosts(t *testing.T) {
	t.Parallel()
	l := lab.NewWith(t, lab.IPv6)
	hosts, addrs := l.AddNodes(3), l.LAN.VIPs(3)
	flags := []string{"--config", l.WriteFile("config.yaml", lab.PoolConfig(addrs...)), "--key-file", l.NewKeyFile(), "--rebalance-delay=200ms"}
	daemons := []*lab.Daemon{
		hosts[0].StartDaemon(flags...),
		hosts[1].StartDaemon(append(flags, "--join", hosts[0].Addr.String())...),
		hosts[2].StartDaemon(append(flags, "--join", netip.AddrPortFrom(hosts[0].Addr, lab.GossipPort).String()+",["+hosts[1].Addr.String()+"]")...),
	}
	lab.Eventually(t, l.Spread(addrs, hosts...))
	for _, d := range daemons {
		waitFor(d, "gossip on its own address", func(s daemon.Status) bool {
			return s.Gossip.Address.Addr() == d.Host.Addr && len(s.Members) == 3 && len(s.Warnings) == 0
		})
	}
	waitFinding(t, daemons[0], nil, "ok peers", "node-2", "UDP and TCP")
	waitFinding(t, daemons[0], nil, "ok routes", "eth0", addrs[0].String())

	// The virtual IP is still on the link, and the kernel lists it first.
	daemons[0].Kill()
	daemons[0].Start()
	waitFor(daemons[0], "gossip on its own address", func(s daemon.Status) bool { return s.Gossip.Address.Addr() == hosts[0].Addr })

	for i, d := range daemons {
		cli(t, d, "release")
		lab.Must(t, holdsOnly(hosts[i])())
	}
}

func TestDoctorOnFamiliesAndTheDNSPort(t *testing.T) {
	t.Parallel()
	n := newLoner(t)
	write(t, n.config, lab.PoolConfig(netip.MustParseAddr("2001:db8::100")))
	flags := []string{"--config", n.config, "--key-file", n.lab.NewKeyFile(), "--bind-address", n.Host.Addr.String(), "--join", "2001:db8::2"}
	waitFinding(t, n.Daemon, flags, "warning ipv6", "2001:db8::100")
	waitFinding(t, n.Daemon, flags, "problem gossip-family", "IPv4", "2001:db8::2")
	n.Host.ListenPacket("udp", ":7953")
	waitFinding(t, n.Daemon, []string{"--dns-listen=:7953"}, "problem ports", "7953", "--dns-listen")
}
