// Package cluster runs Kubernetes clusters with real kubelets on the hosts of a lab. It needs root.
//
//	func TestMain(m *testing.M) { cluster.Main(m) }
//
//	c := cluster.Start(t, lab.New(t), cluster.Options{Images: []string{tarball}})
//	c.Helm("install", "app", chart)
//	c.Nodes[0].PowerOff()
//
// A node is a host with mount, PID, UTS, IPC and cgroup namespaces of its own. It sees the machine's
// root file system read-only, with its own /run, /var/lib and /var/log.
package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/test/internal/lab"
)

// The test binary runs itself again in several roles, which these variables select.
const (
	// cgroupEnv names the run's cgroup, and refusalEnv says why there is none.
	cgroupEnv  = "CLUSTER_CGROUP"
	refusalEnv = "CLUSTER_REFUSAL"
	roleEnv    = "CLUSTER_ROLE"

	roleLauncher = "launcher"
	roleInit     = "init"
)

// Main is [lab.Main] for tests that start clusters. However they end, it removes their cgroups, and
// fails if a machine-wide setting has changed.
func Main(m interface{ Run() int }) {
	var err error
	switch role := os.Getenv(roleEnv); {
	case role == roleLauncher:
		err = launchNode(os.Args[1])
	case role == roleInit:
		err = runNode(os.Args[1])
	case os.Getenv(cgroupEnv) == "" && os.Getenv(refusalEnv) == "":
		if err = guard(m); err == nil {
			return
		}
	default:
		lab.Main(m)
	}
	fmt.Fprintln(os.Stderr, "cluster:", err)
	os.Exit(1)
}

// guard stays outside the lab, since cgroups, unlike namespaces, outlive their processes.
func guard(m interface{ Run() int }) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)
	group, release, err := claimCgroup()
	if err != nil {
		signal.Stop(signals)
		if err := os.Setenv(refusalEnv, err.Error()); err != nil {
			return err
		}
		lab.Main(m)
	}
	defer release()
	before := machineSettings()

	cmd := exec.Command(executable(), os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), cgroupEnv+"="+group.name)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGTERM}
	if err = cmd.Start(); err == nil {
		go func() {
			for s := range signals {
				_ = cmd.Process.Signal(s) // it may have just exited
			}
		}()
		err = cmd.Wait()
	}
	return errors.Join(err, group.remove(), before.unchanged())
}

func executable() string {
	if path, err := os.Executable(); err == nil {
		return path
	}
	return os.Args[0]
}
