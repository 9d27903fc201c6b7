package standalone

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

func TestBadFlagsAreNamed(t *testing.T) {
	t.Parallel()
	n := newLoner(t)
	key := n.lab.NewKeyFile()
	n.Host.Listen("tcp", ":7001")
	n.Host.ListenPacket("udp", ":7002")
	for flags, mention := range map[string]string{
		"--join 192.168.1.12":                         "holdfast keygen",
		"--key-file " + key + ".missing":              "holdfast keygen",
		"--key-file " + n.config:                      "line 1 is not base64",
		"--key-file " + key + " --join 192.168.1.300": `--join "192.168.1.300"`,
		"--key-file " + key + " --gossip-port 7001":   "--gossip-port",
		"--key-file " + key + " --gossip-port 7002":   "--gossip-port",
		"--bind-address 0.0.0.0":                      "own addresses",
		"--bind-address fe80::1":                      "link-local",
		"--key-file " + key + " --join fe80::1%eth0":  "has a zone",
		"--key-file " + key + " --join [fd00::1]:0":   "[IPv6]:PORT",
		"--heartbeat 1ms":                             "between 5ms and 10s",
		"--node-labels a/b/c=d":                       `--node-labels "a/b/c=d"`,
		"--metrics-listen 9000":                       "HOST:PORT",
		"--controllers loadbalancer,ingress":          `no controller "ingress"`,
		"--access-domain a..b":                        "--access-domain",
		"--access-domain slice.local":                 "the ServiceExports'",
		"--noobaa-namespaces Storage":                 "--noobaa-namespaces",
		"--cluster-id East":                           "a cluster id is one DNS label",
		"--cluster-id east":                           "made of Kubernetes clusters",
		"--peer-grace -1s":                            "must not be negative",
		"--dns-listen :7953":                          "names come from Kubernetes",
		"--config= --dns-listen 7953":                 "HOST:PORT",
		"--state-dir " + key:                          "not a directory",
		"--socket " + key:                             "not a socket",
		"--kubeconfig " + key:                         "exclude each other",
		"--config= --kubeconfig " + key + ".missing":  "pass --config FILE",
		"--config= --join 192.168.1.12 --key-file=":   "--join needs --config",
	} {
		lab.Must(t, os.RemoveAll(n.StateDir)) // a stored key would stand in for a bad key file
		_, printed, _ := strings.Cut(refused(t, n.Daemon, slices.Concat(n.Args, strings.Fields(flags))...), "exit status 1: ")
		contains(t, printed, mention)
	}
	lab.Must(t, holdsOnly(n.Host)())
}

func TestFindsItsOwnGossipAddress(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	private := l.AddNetwork(lab.SecondSubnet)
	l.AddGateway()
	hosts := l.AddNodes(2, private)
	addr := l.LAN.VIP(0)
	flags := []string{"--config", l.WriteFile("config.yaml", lab.PoolConfig(addr)), "--key-file", l.NewKeyFile()}
	first := hosts[0].StartDaemon(append(flags, "--join", hosts[1].Legs[1].Addr.String()+",localhost")...)
	second := hosts[1].StartDaemon(append(flags, "--join", hosts[0].Legs[1].Addr.String()+":7948")...)
	for _, d := range []*lab.Daemon{first, second} {
		waitFor(d, "a peer on the private network", func(s daemon.Status) bool {
			return s.Gossip.Address.Addr() == d.Host.Legs[1].Addr && len(s.Members) == 2
		})
	}
	first.Stop()
	second.Stop()

	d := hosts[1].StartDaemon(append(flags, "--bind-address", addr.String(), "--state-dir", second.StateDir+"-2")...)
	if status := waitWarning(d, daemon.WarningBindVirtual, addr.String()); status.Gossip.Address.Addr() != d.Host.Addr {
		t.Errorf("gossip uses %s, want the default route's source", status.Gossip.Address)
	}
	d.Stop()

	late := l.LAN.Addr(50)
	d = hosts[1].StartDaemon(append(flags, "--bind-address", late.String())...)
	waitWarning(d, daemon.WarningBindMissing, late.String())
	d.Host.Legs[0].AddAddr(netip.PrefixFrom(late, 24))
	waitFor(d, "gossip on the new address", func(s daemon.Status) bool { return s.Gossip.Address.Addr() == late })
}

func TestSeeingAFailover(t *testing.T) {
	t.Parallel()
	l, c, addrs := startSpread(t, 2, 2, "--metrics-listen=127.0.0.1:9000", "--log-format=json")
	d, victim := c.Daemons[0], c.Hosts[1]
	moved := victim.Addrs()[0]
	watch := d.Host.Start(lab.Binary(t), "status", "--watch", "--socket", d.Socket)
	watch.WaitLog("alive")
	victim.PowerOff()
	lab.Eventually(t, holdsOnly(d.Host, addrs...))
	watch.WaitLog("failover")
	watch.Signal(syscall.SIGINT)
	if code := watch.Wait(); code != 0 {
		t.Errorf("--watch exited with %d", code)
	}

	matches := func(text, pattern string) {
		t.Helper()
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("%s does not match:\n%s", pattern, text)
		}
	}
	table := cli(t, d, "status")
	matches(table, moved.String()+` +default +node-1 +\d+s ago +failover .* holds it on eth0`)
	contains(t, table, "from "+c.ConfigFile)
	var status struct {
		Node      string
		Addresses []struct{ Address, Pool, Holder string }
		Members   []struct{ Name string }
	}
	lab.Must(t, json.Unmarshal([]byte(cli(t, d, "status", "-o", "json")), &status))
	contains(t, fmt.Sprint(status), "{node-1 [", fmt.Sprintf("{%s default node-1}", moved), "{node-2}")

	metrics, err := d.Host.Get("http://127.0.0.1:9000/metrics")
	lab.Must(t, err)
	contains(t, metrics, fmt.Sprintf(`holdfast_address_held{address="%s",pool="default"} 1`, moved),
		`holdfast_addresses{pool="default",state="held"} 2`, `holdfast_moves_total{reason="failover"} 1`,
		"holdfast_takeover_seconds_count 1", "holdfast_config_confirmed 1", "holdfast_config_age_seconds")

	failover := moved.String() + ` +default +node-2 +node-1 +failover +[\d.]+ms`
	matches(cli(t, d, "history", "-n", "1"), failover)
	d.Stop()
	matches(cli(t, d, "history", moved.String(), "--state-dir", d.StateDir), failover)
	contains(t, refused(t, d, "status"), "no holdfast daemon is running")
	for line := range strings.Lines(d.Logs()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a log line is not JSON: %s", line)
		}
	}
	d.Start()
	l.WaitHolder(moved)
	d.Status()
	var history struct{ Moves []vip.Move }
	lab.Must(t, json.Unmarshal([]byte(cli(t, d, "history", "-o", "json")), &history))
	if !slices.ContainsFunc(history.Moves, func(m vip.Move) bool { return m.Reason == "failover" }) {
		t.Errorf("after a restart the history is %v", history.Moves)
	}
}

func TestStatusOfAThousandAddresses(t *testing.T) {
	t.Parallel()
	l := lab.NewOn(t, lab.LargeSubnet)
	c := l.StartCluster(2, lab.PoolConfig(l.LAN.VIPs(1000)...))
	if table := cli(t, c.Daemons[0], "status"); strings.Count(table, "\n") > 24 {
		t.Errorf("it does not fit a screen:\n%s", table)
	}
	if rows := strings.Count(cli(t, c.Daemons[0], "status", "--all"), " default "); rows != 1000 {
		t.Errorf("--all has %d rows", rows)
	}
}

func TestHangUpIsIgnored(t *testing.T) {
	t.Parallel()
	n := startLoner(t)
	n.Signal(syscall.SIGHUP)
	if code := n.Stop(); code != 0 {
		t.Errorf("it exited with %d", code)
	}
	if _, err := os.Stat(n.Socket); !os.IsNotExist(err) {
		t.Errorf("the socket was left behind: %v", err)
	}
}

func TestRestartDoesNotWaitForNames(t *testing.T) {
	t.Parallel()
	l, c, addrs := startSpread(t, 2, 2)
	d := c.Daemons[0]
	d.Stop()

	// The lab's private mount namespace gets a name server on the host's loopback, which never answers.
	if _, err := os.Stat("/etc/resolv.conf"); err == nil { // without the file, that is the default
		lab.Must(t, syscall.Mount(l.WriteFile("resolv.conf", "nameserver 127.0.0.1\n"), "/etc/resolv.conf", "", syscall.MS_BIND, ""))
		t.Cleanup(func() { lab.Must(t, syscall.Unmount("/etc/resolv.conf", syscall.MNT_DETACH)) })
	}
	d.Host.ListenPacket("udp", "127.0.0.1:53")
	d = d.Host.StartDaemon("--config", c.ConfigFile, "--key-file", c.KeyFile, "--rebalance-delay=1s", "--join", "peer.test")
	if status := waitFor(d, "any status", func(daemon.Status) bool { return true }); !status.Gossip.Address.IsValid() {
		t.Errorf("gossip waits for the name: %+v", status.Gossip)
	}
	waitWarning(d, daemon.WarningJoinUnresolved, "peer.test")
	lab.Eventually(t, l.Spread(addrs, c.Hosts...))
}
