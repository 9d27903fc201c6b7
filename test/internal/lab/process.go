package lab

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Process is a program on a host that can be stopped and started again. It is killed when the test
// ends, and a failed test shows the end of its output.
type Process struct {
	Host *Host
	// Args and Env, which adds to this process's environment, are read at each Start.
	Args, Env []string

	path, logPath string
	confine       func() error // runs on the thread that starts the program
	cmd           *exec.Cmd
	exited        chan struct{}
}

var goCrash = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE).*`)

// NewProcess prepares a program, found as by [Program], and does not start it.
func (h *Host) NewProcess(program string, args ...string) *Process {
	t := h.lab.t
	t.Helper()
	name := filepath.Base(program)
	p := &Process{
		Host: h, Args: args, path: Program(t, program),
		logPath: filepath.Join(h.Dir, fmt.Sprintf("%s-%d.log", name, h.lab.next())),
	}
	h.processes = append(h.processes, p)
	t.Cleanup(func() {
		p.Kill()
		logs := p.Logs()
		if crash := goCrash.FindStringIndex(logs); crash != nil {
			t.Errorf("%s on %s crashed: %.4000s", name, h, logs[crash[0]:])
		}
		if t.Failed() {
			all := strings.Split(logs, "\n")
			t.Logf("output of %s on %s:%s", name, h, lines(all[max(0, len(all)-60):]))
		}
	})
	return p
}

// Start starts a program on the host.
func (h *Host) Start(program string, args ...string) *Process {
	h.lab.t.Helper()
	p := h.NewProcess(program, args...)
	p.Start()
	return p
}

// Output runs a command on the host and returns its standard output. The error holds its standard error.
func (h *Host) Output(cmd *exec.Cmd) (string, error) { return h.ns.output(cmd) }

// Run runs a program on the host, which must succeed, and returns its standard output.
func (h *Host) Run(program string, args ...string) string {
	h.lab.t.Helper()
	out, err := h.Output(exec.Command(Program(h.lab.t, program), args...))
	h.lab.must("on "+h.Name, err)
	return out
}

func (ns *namespace) output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := ns.do(cmd.Start)
	if err == nil {
		defer time.AfterFunc(2*Patience, func() { _ = cmd.Process.Kill() }).Stop()
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String(), err
}

// Start starts the program, which must not be running.
func (p *Process) Start() {
	l := p.Host.lab
	l.t.Helper()
	if p.Running() {
		l.t.Fatalf("lab: %s is already running on %s", p.path, p.Host)
	}
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	l.must("open a log", err)
	defer log.Close()
	cmd := exec.Command(p.path, p.Args...)
	cmd.Env = append(os.Environ(), p.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	l.must("start "+p.path, p.Host.Do(func() error {
		if p.confine != nil {
			if err := p.confine(); err != nil {
				return err
			}
		}
		return cmd.Start()
	}))
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Wait reports the exit code
		close(exited)
	}()
}

// Running says whether the program has started and not exited. A frozen one is running.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// PID returns the process ID of the latest start.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal signals the program and its children, if it is running.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_ = unix.Kill(-p.PID(), signal) // it may have just exited
	}
}

// Wait waits for the program to exit, and returns its exit code, or -1 after a fatal signal.
func (p *Process) Wait() int {
	t := p.Host.lab.t
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		t.Fatalf("%s on %s has not exited after %s", p.path, p.Host, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM, waits, and returns the exit code.
func (p *Process) Stop() int {
	p.Host.lab.t.Helper()
	p.Signal(unix.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	if p.Running() {
		p.Signal(unix.SIGKILL)
		<-p.exited
	}
}

// Restart is Stop, then Start.
func (p *Process) Restart() {
	p.Host.lab.t.Helper()
	p.Stop()
	p.Start()
}

// Freeze sends SIGSTOP.
func (p *Process) Freeze() { p.Signal(unix.SIGSTOP) }

// Thaw sends SIGCONT.
func (p *Process) Thaw() { p.Signal(unix.SIGCONT) }

// Logs returns the output of all starts so far.
func (p *Process) Logs() string {
	text, _ := os.ReadFile(p.logPath) // absent until the first start
	return string(text)
}

// WaitLog waits until the output contains the text.
func (p *Process) WaitLog(text string) {
	p.Host.lab.t.Helper()
	Eventually(p.Host.lab.t, func() error {
		if !strings.Contains(p.Logs(), text) {
			return fmt.Errorf("%s on %s has not logged %q", filepath.Base(p.path), p.Host, text)
		}
		return nil
	})
}

// Usage is what a process, without its children, costs.
type Usage struct {
	// CPU is the total since it started.
	CPU           time.Duration
	ResidentBytes int
	Descriptors   int
}

// Usage measures the running program.
func (p *Process) Usage() Usage {
	l := p.Host.lab
	l.t.Helper()
	// The ID of a process's CPU clock, as clock_getcpuclockid(3) makes it. /proc counts only whole ticks.
	var cpu unix.Timespec
	l.must("read CPU time", unix.ClockGettime(int32(^p.PID()<<3|2), &cpu))
	dir := "/proc/" + strconv.Itoa(p.PID())
	statm, err := os.ReadFile(dir + "/statm")
	l.must("read memory use", err)
	var size, resident int
	_, err = fmt.Sscan(string(statm), &size, &resident)
	l.must("read memory use", err)
	descriptors, err := os.ReadDir(dir + "/fd")
	l.must("count descriptors", err)
	return Usage{time.Duration(cpu.Nano()), resident * os.Getpagesize(), len(descriptors)}
}
