package lab

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	insideEnv = "LAB_INSIDE"
	// signalGrace is how long the inner process may clean up after a signal.
	signalGrace = 20 * time.Second
)

// errUnavailable says why no lab can be made, or is nil once the process is inside its namespaces.
var errUnavailable = errors.New("call lab.Main from TestMain, or lab.Enter from main")

// A thread that joins a host's namespace is thrown away afterwards, which the main thread cannot be.
func init() { runtime.LockOSThread() }

// Main runs a package's tests inside private namespaces. Call it from TestMain.
func Main(m interface{ Run() int }) { MainParallel(m, 12) }

// MainParallel is [Main] with another number of tests at once. Labs mostly wait, so it can be far more than the cores.
func MainParallel(m interface{ Run() int }, tests int) {
	Enter()
	_ = flag.Set("test.parallel", strconv.Itoa(tests)) // the command line still wins
	os.Exit(m.Run())
}

// Enter runs the program again inside private namespaces, and returns only there.
// Where the machine forbids that it returns at once, and [New] skips.
func Enter() {
	if os.Getenv(insideEnv) == "" {
		code, err := supervise()
		if err == nil {
			os.Exit(code)
		}
		errUnavailable = fmt.Errorf("cannot make namespaces (run as root, or allow user namespaces): %w", err)
		return
	}
	errUnavailable = furnish()
	// Measuring threads wake every millisecond, and must not queue behind busy goroutines.
	runtime.GOMAXPROCS(max(8, runtime.NumCPU()))
}

// supervise runs the inner process as PID 1, whose end kills all that it started, then removes its files.
func supervise() (exitCode int, err error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)
	defer signal.Stop(signals)

	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	dir, err := os.MkdirTemp("", "lab")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)

	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// The build comes first because it may download modules.
	cmd.Env = append(os.Environ(), insideEnv+"=1", "TMPDIR="+dir, buildBinary(dir), "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET,
		Pdeathsig:  unix.SIGKILL,
	}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s)
			time.AfterFunc(signalGrace, func() { _ = cmd.Process.Kill() })
		}
	}()
	_ = cmd.Wait() // the exit code tells
	if !cmd.ProcessState.Exited() {
		return 1, nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// furnish gives the new namespaces their own /proc and a loopback device.
func furnish() error {
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is set, but this process is not the first of its namespace", insideEnv)
	}
	if err := os.Unsetenv(insideEnv); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("cannot make mounts private (run as root, or allow user namespaces): %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("cannot mount a private /proc: %w", err)
	}
	return netlink.LinkSetUp(loopback())
}

func loopback() netlink.Link { return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}} }
