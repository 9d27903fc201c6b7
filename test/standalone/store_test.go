package standalone

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/internal/lab"
)

func TestColdStartFromTheStore(t *testing.T) {
	t.Parallel()
	l, c, addrs := startSpread(t, 3, 3)
	for _, d := range c.Daemons {
		waitStored(t, d)
		d.Stop() // stores the peers that it last knew
	}
	for _, d := range c.Daemons {
		d.Host.PowerOff()
		d.Args = []string{"run", "--config", c.ConfigFile, "--key-file", c.KeyFile, "--rebalance-delay=1s",
			"--node-name", d.Host.Name, "--socket", d.Socket, "--state-dir", d.StateDir}
	}
	lab.Must(t, errors.Join(os.Remove(c.KeyFile), os.Truncate(c.ConfigFile, 0)))
	for _, h := range c.Hosts {
		h.PowerOn()
	}
	c.Start() // with no config, key or --join
	c.WaitSettled()
	lab.Eventually(t, l.Spread(addrs, c.Hosts...))
	if status := waitWarning(c.Daemons[0], daemon.WarningKeyUnusable, c.KeyFile); status.Config.Source != daemon.SourceStore {
		t.Errorf("the config is %+v", status.Config)
	}
	c.Hosts[0].PowerOff()
	lab.Eventually(t, l.Spread(addrs, c.Hosts[1:]...))
}

func TestDamagedStoreIsSetAside(t *testing.T) {
	t.Parallel()
	n := startLoner(t)
	waitStored(t, n.Daemon)
	watcher := n.lab.Watch()
	n.Kill()
	path := filepath.Join(n.StateDir, "state.db")
	lab.Must(t, os.Truncate(path, 8192))
	n.Start()
	waitWarning(n.Daemon, daemon.WarningStoreDamaged, path+".damaged")
	n.waitHeld()

	n.Stop()
	write(t, n.config, "") // so the config can only come from the new store
	n.Start()
	n.waitHeld()
	lab.Must(t, watcher.Unchanged())
}

func TestLockedStoreIsStillRead(t *testing.T) {
	t.Parallel()
	n := startLoner(t)
	waitStored(t, n.Daemon)
	n.Host.PowerOff()
	n.Host.PowerOn()
	file, err := os.Open(filepath.Join(n.StateDir, "state.db"))
	lab.Must(t, err)
	lab.Must(t, syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	write(t, n.config, "")
	n.Start()
	n.waitHeld()
	waitWarning(n.Daemon, daemon.WarningStoreUnwritable, "locked")
	lab.Must(t, file.Close())
	write(t, n.config, lab.PoolConfig(n.addr))
	waitNoWarnings(n.Daemon)
}

// fillDisk mounts a small file system in the lab's private mount namespace, and returns the file that fills it.
func fillDisk(t *testing.T, dir string) (ballast string) {
	lab.Must(t, os.MkdirAll(dir, 0o700))
	lab.Must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"))
	t.Cleanup(func() { lab.Must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	ballast = filepath.Join(dir, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	return ballast
}

func TestFullDiskStopsNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	addrs := l.LAN.VIPs(4)
	c := l.NewCluster(l.AddNodes(2), lab.PoolConfig(addrs[:2]...), "--rebalance-delay=1s")
	old := c.Daemons[0]
	ballast := fillDisk(t, old.StateDir)
	c.Start()
	waitWarning(old, daemon.WarningStoreUnwritable, "no space left")
	c.SetConfig(lab.PoolConfig(addrs...))
	lab.Eventually(t, l.Spread(addrs, c.Hosts...))
	c.Hosts[1].PowerOff()
	lab.Eventually(t, holdsOnly(old.Host, addrs...))

	// The successor can only have the config from its predecessor.
	watcher := l.Watch()
	c.SetConfig("")
	successor := replace(t, old, "new")
	waitFor(successor, "the addresses adopted", func(s daemon.Status) bool { return len(s.Addresses) == 4 && s.Addresses[3].Holder == s.Node })
	lab.Must(t, watcher.Unchanged())

	lab.Must(t, os.Remove(ballast))
	waitStored(t, successor)
}
