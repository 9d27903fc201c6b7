package cluster

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/test/internal/lab"
)

func TestMain(m *testing.M) { Main(m) }

const innerEnv = "CLUSTER_TEST_INNER"

var innerReady = regexp.MustCompile(`pods run in (\S+) and (\S+)\n`)

// TestInterruptLeavesNothing runs itself again, and interrupts that run once two clusters have a pod each.
func TestInterruptLeavesNothing(t *testing.T) {
	l := lab.New(t)
	if os.Getenv(innerEnv) != "" {
		runTwoClusters(t, l)
		fmt.Printf("pods run in %s and %s\n", os.Getenv(cgroupEnv), l.Dir)
		time.Sleep(2 * lab.Patience)
		t.Fatal("no interrupt came")
	}
	skipWithoutCgroup(t)
	inner := l.AddHost("machine").NewProcess(executable(), "-test.run=^"+t.Name()+"$")
	inner.Env = []string{innerEnv + "=1", cgroupEnv + "="}
	inner.Start()
	var ready []string
	lab.EventuallyWithin(t, 6*lab.Patience, func() error {
		if !inner.Running() {
			t.Fatal("the inner run has ended")
		}
		if ready = innerReady.FindStringSubmatch(inner.Logs()); ready == nil {
			return errors.New("the inner run has no pods")
		}
		return nil
	})
	group, err := findCgroup(ready[1])
	must(t, "find the cgroups", err)
	if pods, _ := filepath.Glob(filepath.Join(group.hierarchies[0].base, group.name, "*/kubepods")); len(pods) != 2 {
		t.Errorf("the run's cgroup has %v, want the pods of two nodes", pods)
	}

	inner.Signal(unix.SIGINT)
	if inner.Wait() == 0 {
		t.Error("the interrupted run passed")
	}
	left := []string{ready[2]}
	for _, h := range group.hierarchies {
		left = append(left, filepath.Join(h.base, group.name))
	}
	for _, path := range left {
		if exists(path) {
			t.Errorf("%s is left", path)
		}
	}
}

func runTwoClusters(t *testing.T, l *lab.Lab) {
	for i, name := range []string{"east", "west"} {
		pods := netip.MustParsePrefix(fmt.Sprintf("10.%d.0.0/16", 200+i))
		c := Start(t, l, Options{Prefix: name + "-", Nodes: 1, PodRange: pods})
		c.Kubectl("run", name, "--image="+StandinImage, "--", "echo", "7000")
		lab.Eventually(t, func() error {
			list, err := c.Pods("default", "")
			if err != nil || len(list) != 1 || !PodReady(list[0]) {
				return errors.Join(fmt.Errorf("%s has the pods %+v, want one that is ready", name, list), err)
			}
			if !pods.Contains(netip.MustParseAddr(list[0].Status.PodIP)) {
				t.Fatalf("the pod has the address %s, want one of %s", list[0].Status.PodIP, pods)
			}
			return nil
		})
	}
}

func TestSweepSparesLiveRuns(t *testing.T) {
	skipWithoutCgroup(t)
	claim := func() (dir string, release func()) {
		group, release, err := claimCgroup()
		must(t, "claim a cgroup", err)
		t.Cleanup(func() {
			must(t, "remove a cgroup", group.remove())
			release()
		})
		return filepath.Join(group.hierarchies[0].base, group.name), release
	}
	live, _ := claim()
	killed, release := claim()
	release()
	claim()
	if !exists(live) || exists(killed) {
		t.Errorf("the live run's cgroup exists: %t; the killed run's: %t", exists(live), exists(killed))
	}
}

func TestChangedSettingIsNamed(t *testing.T) {
	const path = "/proc/sys/kernel/panic"
	before := machineSettings()
	if _, ok := before[path]; !ok {
		t.Fatalf("%s is not watched", path)
	}
	before[path] = "another value"
	if err := before.unchanged(); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v, want an error that names %s", err, path)
	}
}
