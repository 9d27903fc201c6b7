package standalone

import (
	"fmt"
	"strings"
	"testing"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/internal/lab"
)

func TestDrain(t *testing.T) {
	t.Parallel()
	l, c, addrs := startSpread(t, 2, 4)
	first, last := c.Daemons[0], c.Daemons[1]
	stream := l.AddHost("client").Stream(first.Host.Addrs()[0])
	contains(t, cli(t, first, "drain"), "node-1 is drained")
	lab.Must(t, holdsOnly(first.Host)())
	lab.Must(t, holdsOnly(last.Host, addrs...)())
	lab.Must(t, stream.NothingLost())

	first.Kill()
	first.Start()
	c.WaitSettled()
	lab.Consistently(t, 2*quiet, holdsOnly(first.Host))
	contains(t, cli(t, first, "status"), "Drained:", "not eligible: drained")

	contains(t, refused(t, last, "drain"), "no other node can take "+addrs[0].String(), "--force")
	waitFor(last, "no drain", func(s daemon.Status) bool { return !s.Drain.Drained() })
	lab.Must(t, stream.NothingLost())
	cli(t, last, "drain", "--force")
	lab.Must(t, holdsOnly(last.Host)())

	cli(t, first, "undrain")
	lab.Eventually(t, holdsOnly(first.Host, addrs...))
	cli(t, last, "undrain")
	lab.Eventually(t, l.Spread(addrs, c.Hosts...))
}

func TestKeyRotation(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	addrs := l.LAN.VIPs(3)
	c := l.NewCluster(l.AddNodes(3), lab.PoolConfig(addrs...), "--rebalance-delay=1s", "--log-level=debug")
	old, fresh := cli(t, c.Daemons[0], "keygen"), cli(t, c.Daemons[0], "keygen")
	for _, d := range c.Daemons {
		d.Args = append(d.Args, "--key-file", l.WriteFile(d.Host.Name+".key", old))
	}
	c.Start()
	lab.Eventually(t, l.Spread(addrs, c.Hosts...))
	c.WaitSettled()
	watcher := l.Watch()

	l.WriteFile(c.Hosts[0].Name+".key", old[:20]+"!\n")
	waitWarning(c.Daemons[0], daemon.WarningKeyUnusable, "line 1")
	for step, keys := range []string{old + fresh, fresh + old, fresh} {
		for _, d := range c.Daemons {
			l.WriteFile(d.Host.Name+".key", keys)
			lab.Eventually(t, func() error {
				if loads := strings.Count(d.Logs(), "keys loaded"); loads != step+2 {
					return fmt.Errorf("%s has loaded keys %d times", d.Host, loads)
				}
				return nil
			})
		}
		lab.Consistently(t, quiet, c.Settled)
	}

	// A process that never had the old key is let in.
	c.Daemons[0].Kill()
	c.Daemons[0].Start()
	c.WaitSettled()
	lab.Must(t, watcher.Unchanged())
	for _, d := range c.Daemons {
		waitNoWarnings(d)
		if shown := d.Logs() + string(d.Status().JSON); strings.Contains(shown, old[:20]) || strings.Contains(shown, fresh[:20]) {
			t.Errorf("%s shows a key", d.Host)
		}
	}
}

func TestReleaseLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	_, c, addrs := startSpread(t, 2, 2)
	first, dormant := c.Daemons[0], c.Daemons[1]
	cli(t, first, "release")
	lab.Must(t, holdsOnly(first.Host)())
	lab.Must(t, holdsOnly(dormant.Host, addrs...)())

	dormant.Stop() // with no successor, a plain stop leaves the addresses in place
	lab.Must(t, holdsOnly(dormant.Host, addrs...)())
	dormant = replace(t, dormant, "old")
	last := replace(t, dormant, "new")
	waitRole(t, dormant, "old", "dormant")
	cli(t, last, "release")
	for _, d := range []*lab.Daemon{first, last, dormant} {
		if code := d.Wait(); code != 0 {
			t.Errorf("a daemon on %s exited with %d", d.Host, code)
		}
		lab.Must(t, holdsOnly(d.Host)())
	}
}
