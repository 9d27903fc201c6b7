package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"holdfast.dev/holdfast/vip"
)

// GossipPort is where daemons talk to each other by default.
const GossipPort = vip.DefaultGossipPort

// Daemon is `holdfast run` on a host.
type Daemon struct {
	*Process
	Socket, StateDir string
}

// NewDaemon prepares a daemon with the host's name and its own socket and state, and does not start it.
// Where a flag is given twice the last one counts.
func (h *Host) NewDaemon(flags ...string) *Daemon {
	h.lab.t.Helper()
	d := &Daemon{Socket: filepath.Join(h.Dir, "holdfast.sock"), StateDir: filepath.Join(h.Dir, "state")}
	args := []string{"run", "--node-name", h.Name, "--socket", d.Socket, "--state-dir", d.StateDir}
	d.Process = h.NewProcess(Binary(h.lab.t), append(args, flags...)...)
	return d
}

// StartDaemon starts a daemon and waits until it answers.
func (h *Host) StartDaemon(flags ...string) *Daemon {
	h.lab.t.Helper()
	d := h.NewDaemon(flags...)
	d.Start()
	d.WaitStatus(func(Status) error { return nil })
	return d
}

// Status is the part of the status JSON that most tests need.
type Status struct {
	vip.Status
	Node string `json:"node"`
	// JSON is the whole document.
	JSON []byte `json:"-"`
}

// Address returns the entry for an address, or the zero value.
func (s Status) Address(addr netip.Addr) vip.AddressStatus {
	for _, a := range s.Addresses {
		if a.Address == addr {
			return a
		}
	}
	return vip.AddressStatus{}
}

// Warning returns the first warning with this code.
func (s Status) Warning(code vip.WarningCode) (vip.Warning, bool) {
	for _, w := range s.Warnings {
		if w.Code == code {
			return w, true
		}
	}
	return vip.Warning{}, false
}

// Alive counts this node and the peers that it hears.
func (s Status) Alive() int {
	count := 0
	for _, m := range s.Members {
		if m.State == vip.MemberSelf || m.State == vip.MemberAlive {
			count++
		}
	}
	return count
}

// TryStatus asks the daemon's socket, without starting a process.
func (d *Daemon) TryStatus() (Status, error) {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", d.Socket)
		},
	}}
	body, err := readBody(client.Get("http://holdfast/v1/status"))
	if err != nil {
		return Status{}, err
	}
	status := Status{JSON: []byte(body)}
	err = json.Unmarshal(status.JSON, &status)
	return status, err
}

// Status returns the daemon's status, waiting for it to answer if need be.
func (d *Daemon) Status() Status {
	d.Host.lab.t.Helper()
	return d.WaitStatus(func(Status) error { return nil })
}

// WaitStatus waits for a status that passes the check, and returns it.
func (d *Daemon) WaitStatus(check func(Status) error) Status {
	t := d.Host.lab.t
	t.Helper()
	var status Status
	Eventually(t, func() (err error) {
		if !d.Running() {
			t.Fatalf("the daemon on %s is not running", d.Host)
		}
		if status, err = d.TryStatus(); err == nil {
			err = check(status)
		}
		if err != nil {
			return fmt.Errorf("status of %s: %w", d.Host, err)
		}
		return nil
	})
	return status
}

// WaitWarning waits for a warning with one of the codes.
func (d *Daemon) WaitWarning(codes ...vip.WarningCode) vip.Warning {
	d.Host.lab.t.Helper()
	var found vip.Warning
	d.WaitStatus(func(s Status) error {
		i := slices.IndexFunc(s.Warnings, func(w vip.Warning) bool { return slices.Contains(codes, w.Code) })
		if i < 0 {
			return fmt.Errorf("warnings are %v, want one of %v", s.Warnings, codes)
		}
		found = s.Warnings[i]
		return nil
	})
	return found
}

// CLI runs a holdfast subcommand on the host against this daemon, and returns its standard output.
func (d *Daemon) CLI(args ...string) (string, error) {
	cmd := exec.Command(d.path, args...)
	cmd.Env = append(cmd.Environ(), "HOLDFAST_SOCKET="+d.Socket)
	return d.Host.Output(cmd)
}
