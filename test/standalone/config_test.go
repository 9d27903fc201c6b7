package standalone

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

func TestFollowsTheFile(t *testing.T) {
	t.Parallel()
	n := startLoner(t)
	l := n.lab
	untouched := l.Watch(n.addr)
	configMap := func(version, text string) {
		lab.Must(t, os.Mkdir(filepath.Join(l.Dir, version), 0o700))
		write(t, filepath.Join(l.Dir, version, "config.yaml"), text)
		lab.Must(t, os.Symlink(version, filepath.Join(l.Dir, "..new")))
		lab.Must(t, os.Rename(filepath.Join(l.Dir, "..new"), filepath.Join(l.Dir, "..data")))
	}
	for i, save := range []func(text string){
		func(text string) { write(t, n.config, text) },
		func(text string) { l.WriteFile("config.yaml", text) },
		func(text string) { // as vi does
			lab.Must(t, os.Rename(n.config, n.config+"~"))
			write(t, n.config, text)
		},
		func(text string) {
			configMap("..1", text)
			lab.Must(t, os.Remove(n.config))
			lab.Must(t, os.Symlink("..data/config.yaml", n.config))
		},
		func(text string) { configMap("..2", text) },
		func(text string) {
			write(t, n.config, "\ufeff# saved on Windows\r\n---\r\n"+strings.ReplaceAll(text, "\n", "\r\n"))
		},
	} {
		other := l.LAN.VIP(i + 1)
		save(lab.PoolConfig(n.addr, other))
		lab.Eventually(t, holdsOnly(n.Host, n.addr, other))
	}
	waitNoWarnings(n.Daemon)
	lab.Must(t, untouched.Unchanged())

	write(t, n.config, lab.ConfigHeader+"spec: {}\n")
	lab.Eventually(t, holdsOnly(n.Host))
}

func TestUnusableFileKeepsTheLastGoodConfig(t *testing.T) {
	t.Parallel()
	n := startLoner(t)
	watcher := n.lab.Watch()
	good := lab.PoolConfig(n.addr)
	var tooMany []netip.Addr
	for addr := netip.MustParseAddr("10.0.0.1"); len(tooMany) <= clusterconfig.MaxAddresses; addr = addr.Next() {
		tooMany = append(tooMany, addr)
	}
	for _, test := range []struct{ text, mention string }{
		{"", "empty"},
		{"spec: [", "not valid YAML"},
		{good[:strings.Index(good, n.addr.String())+len("192.168.1.10")], "half-written"},
		{strings.Replace(good, "name: main", "name: other", 1), `"other"`},
		{lab.ConfigHeader, "spec is missing"},
		{good + strings.Repeat("#", clusterconfig.MaxFileSize), "limit of 1048576"},
		{lab.PoolConfig(tooMany...), "8192"},
	} {
		n.lab.WriteFile("config.yaml", test.text)
		if status := waitWarning(n.Daemon, daemon.WarningConfigUnusable, n.config, test.mention); status.Config.Confirmed {
			t.Errorf("%s: the config counts as confirmed", test.mention)
		}
	}
	lab.Must(t, os.Remove(n.config))
	waitWarning(n.Daemon, daemon.WarningConfigUnusable, "no such file")

	write(t, n.config, good)
	waitNoWarnings(n.Daemon)
	lab.Must(t, watcher.Unchanged())
}

func TestOneFaultDoesNotStopTheRest(t *testing.T) {
	t.Parallel()
	n := startLoner(t)
	untouched := n.lab.Watch(n.addr)
	for i, test := range []struct{ pool, field, value string }{
		{"addresses: [" + n.addr.String() + "]", "faulty.addresses[0]", n.addr.String()},
		{"addresses: [224.0.0.18]", "faulty.addresses[0]", "224.0.0.18"},
		{"addresses: [127.0.0.2]", "faulty.addresses[0]", "127.0.0.2"},
		{"addresses: [255.255.255.255]", "faulty.addresses[0]", "255.255.255.255"},
		{`addresses: ["\e[2J"]`, "faulty.addresses[0]", `\x1b[2J`},
		{"addresses: [192.168.1.99], healthcheck: {httpGet: {port: 70000}}", "faulty.healthcheck.httpGet.port", "70000"},
		{"addresses: [192.168.1.99], nodeSelecter: {a: b}", "faulty", "nodeSelecter"},
	} {
		added := n.lab.LAN.VIP(i + 1)
		n.lab.WriteFile("config.yaml", lab.PoolConfig(n.addr, added)+"      faulty: {"+test.pool+"}\n")
		waitWarning(n.Daemon, daemon.WarningConfigInvalid, test.field, test.value)
		lab.Eventually(t, n.lab.HeldBy(added, n.Host))
		contains(t, refused(t, n.Daemon, "validate", n.config), test.field, test.value)
		if strings.Contains(cli(t, n.Daemon, "status")+n.Logs(), "\x1b") {
			t.Error("an escape from the file reached the terminal")
		}
	}
	lab.Must(t, untouched.Unchanged())
}

func TestAddressesThatOnlyTheNodesShowToBeWrong(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := l.AddNodes(2)
	good, unmatched, broadcast := l.LAN.VIP(0), l.LAN.VIP(1), l.LAN.Addr(255)
	c := l.NewCluster(hosts, lab.Config(
		lab.Pool{Name: "edge", Addrs: []netip.Addr{good}, Fields: []string{lab.NoCheck, "nodeSelector: {role: edge}"}},
		lab.Pool{Name: "nobody", Addrs: []netip.Addr{unmatched}, Fields: []string{lab.NoCheck, "nodeSelector: {role: egde}"}},
		lab.Pool{Name: "wrong", Addrs: []netip.Addr{hosts[0].Addr, hosts[1].Addr, broadcast}, Fields: []string{lab.NoCheck}},
	))
	c.Daemons[1].Env = []string{"HOLDFAST_NODE_LABELS=role=edge,node-role.kubernetes.io/master="}
	c.Start()
	lab.Eventually(t, l.HeldBy(good, hosts[1]))
	for _, d := range c.Daemons {
		status := d.WaitStatus(func(s lab.Status) error {
			for addr, want := range map[netip.Addr]vip.State{
				unmatched: vip.StateNoNode, hosts[0].Addr: vip.StateRefused, hosts[1].Addr: vip.StateRefused, broadcast: vip.StateRefused,
			} {
				if got := s.Address(addr); got.State != want || got.Detail == "" {
					return fmt.Errorf("%s is %+v, want %s with a reason", addr, got, want)
				}
			}
			return nil
		})
		contains(t, status.Address(unmatched).Eligibility, "role=egde")
		contains(t, fmt.Sprint(status.Warnings), hosts[0].Addr.String(), "nobody")
	}
	lab.Must(t, holdsOnly(hosts[0])())
	lab.Must(t, holdsOnly(hosts[1], good)())
}

func TestWaitsForAFirstConfig(t *testing.T) {
	t.Parallel()
	n := newLoner(t)
	lab.Must(t, os.Remove(n.config))
	n.Start()
	waitWarning(n.Daemon, daemon.WarningConfigUnusable, "no such file", "no earlier config")
	contains(t, cli(t, n.Daemon, "status"), "none yet")
	contains(t, cli(t, n.Daemon, "status", "-o", "json"), `"addresses": []`)
	write(t, n.config, lab.PoolConfig(n.addr))
	n.waitHeld()
}
