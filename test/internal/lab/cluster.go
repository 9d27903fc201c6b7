package lab

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"holdfast.dev/holdfast/vip"
)

// ConfigHeader begins a ClusterConfig; the spec follows.
const ConfigHeader = "apiVersion: metalk8s.scality.com/v1alpha1\nkind: ClusterConfig\nmetadata:\n  name: main\n"

// Pool is one entry of virtualIPPools.
type Pool struct {
	Name  string
	Addrs []netip.Addr
	// Fields are further lines of YAML, such as [NoCheck] or "nodeSelector: {role: edge}".
	Fields []string
}

// NoCheck is the field that switches off a pool's implicit health check.
const NoCheck = "healthcheck: {}"

// HTTPCheck is the field that checks a [Server] on each node.
func HTTPCheck(port int) string {
	return fmt.Sprintf("healthcheck: {httpGet: {scheme: HTTP, port: %d, path: /healthz}}", port)
}

// Config returns a ClusterConfig with these pools.
func Config(pools ...Pool) string {
	var text strings.Builder
	text.WriteString(ConfigHeader + "spec:\n  workloadPlane:\n    virtualIPPools:\n")
	for _, pool := range pools {
		fmt.Fprintf(&text, "      %s:\n        addresses:\n", pool.Name)
		for _, addr := range pool.Addrs {
			item := addr.String()
			if strings.HasSuffix(item, ":") { // which YAML takes for a key
				item = strconv.Quote(item)
			}
			fmt.Fprintf(&text, "        - %s\n", item)
		}
		for _, field := range pool.Fields {
			fmt.Fprintf(&text, "        %s\n", field)
		}
	}
	return text.String()
}

// PoolConfig returns a ClusterConfig with one pool, "default", that has no check.
func PoolConfig(addrs ...netip.Addr) string {
	return Config(Pool{Name: "default", Addrs: addrs, Fields: []string{NoCheck}})
}

// Cluster is daemons in file mode that share a key and a config file, and gossip on their first legs.
type Cluster struct {
	Hosts               []*Host
	Daemons             []*Daemon
	ConfigFile, KeyFile string

	lab        *Lab
	configName string
}

// StartCluster adds nodes to the LAN, starts a daemon on each, and waits until they have settled.
func (l *Lab) StartCluster(nodes int, config string, flags ...string) *Cluster {
	l.t.Helper()
	c := l.NewCluster(l.AddNodes(nodes), config, flags...)
	c.Start()
	c.WaitSettled()
	return c
}

// NewCluster prepares a daemon on each host and starts none, so that their Args can still be changed.
func (l *Lab) NewCluster(hosts []*Host, config string, flags ...string) *Cluster {
	l.t.Helper()
	c := &Cluster{Hosts: hosts, KeyFile: l.NewKeyFile(), lab: l, configName: fmt.Sprintf("config-%d.yaml", l.next())}
	c.ConfigFile = l.WriteFile(c.configName, config)
	seeds := make([]string, len(hosts))
	for i, h := range hosts {
		seeds[i] = h.Addr.String()
	}
	for _, h := range hosts {
		own := []string{"--config", c.ConfigFile, "--key-file", c.KeyFile, "--bind-address", h.Addr.String(), "--join", strings.Join(seeds, ",")}
		c.Daemons = append(c.Daemons, h.NewDaemon(append(own, flags...)...))
	}
	return c
}

// NewClusterOf prepares daemons that get their config and key through the flags, as with --kubeconfig.
func (l *Lab) NewClusterOf(hosts []*Host, flags ...string) *Cluster {
	l.t.Helper()
	c := &Cluster{Hosts: hosts, lab: l}
	for _, h := range hosts {
		c.Daemons = append(c.Daemons, h.NewDaemon(flags...))
	}
	return c
}

// NewKeyFile writes a new gossip key and returns its path.
func (l *Lab) NewKeyFile() string {
	l.t.Helper()
	return l.WriteFile(fmt.Sprintf("key-%d", l.next()), vip.NewKey().Encode()+"\n")
}

// Start starts the daemons that are not running.
func (c *Cluster) Start() {
	c.lab.t.Helper()
	for _, d := range c.Daemons {
		if !d.Running() {
			d.Start()
		}
	}
}

// SetConfig replaces the config file of all nodes.
func (c *Cluster) SetConfig(config string) {
	c.lab.t.Helper()
	c.lab.WriteFile(c.configName, config)
}

// On returns the daemon of a host.
func (c *Cluster) On(h *Host) *Daemon {
	c.lab.t.Helper()
	i := slices.Index(c.Hosts, h)
	if i < 0 {
		c.lab.t.Fatalf("lab: %s is not in the cluster", h)
	}
	return c.Daemons[i]
}

// Except returns the cluster's other hosts.
func (c *Cluster) Except(hosts ...*Host) []*Host {
	return slices.DeleteFunc(slices.Clone(c.Hosts), func(h *Host) bool { return slices.Contains(hosts, h) })
}

// WaitSettled waits until the running daemons all hear each other, none has an address pending,
// and each names as holder the one kernel that has the address.
func (c *Cluster) WaitSettled() {
	c.lab.t.Helper()
	Eventually(c.lab.t, c.Settled)
}

// Settled is the check behind WaitSettled.
func (c *Cluster) Settled() error {
	running := slices.DeleteFunc(slices.Clone(c.Daemons), func(d *Daemon) bool { return !d.Running() })
	if len(running) == 0 {
		c.lab.t.Fatalf("no daemon is running")
	}
	placement := c.lab.Placement()
	for _, d := range running {
		status, err := d.TryStatus()
		if err != nil {
			return fmt.Errorf("status of %s: %w", d.Host, err)
		}
		if status.Alive() < len(running) || len(status.Addresses) == 0 {
			return fmt.Errorf("%s knows %d addresses and the members %v", d.Host, len(status.Addresses), status.Members)
		}
		for _, a := range status.Addresses {
			holders := placement[a.Address]
			agreed := len(holders) == 1 && holders[0].Name == a.Holder
			if a.State == vip.StatePending || a.State == vip.StateHeld && !agreed || a.State == vip.StateNoNode && a.Eligible {
				return fmt.Errorf("%s says that %s is %s (holder %q); the kernels of %v have it", d.Host, a.Address, a.State, a.Holder, holders)
			}
		}
	}
	return nil
}
