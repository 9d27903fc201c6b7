package lab

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"time"
)

// Keepalived is one node's VRRP settings. As in MetalK8s, each address has an instance of its own.
type Keepalived struct {
	Addrs    []netip.Addr
	Priority int
	// Master is the initial state.
	Master bool
	// Interval selects VRRPv3. Zero keeps the default, an advert every second, in VRRPv2 for IPv4.
	Interval time.Duration
	// CheckURL adds MetalK8s's check: curl every 5 s, worth 60 points.
	CheckURL string
	// Leg is the first by default.
	Leg *Leg
}

// StartKeepalived starts the machine's keepalived on the host.
func (h *Host) StartKeepalived(k Keepalived) *Process {
	h.lab.t.Helper()
	var conf strings.Builder
	conf.WriteString("global_defs {\n script_user root\n}\n")
	if k.CheckURL != "" {
		fmt.Fprintf(&conf, "vrrp_script check {\n script \"%s --silent --fail --insecure --noproxy * --max-time 2 --output /dev/null %s\"\n interval 5\n weight 60\n}\n",
			Program(h.lab.t, "curl"), k.CheckURL)
	}
	for i, addr := range k.Addrs {
		fmt.Fprintf(&conf, "vrrp_instance vip%d {\n virtual_router_id %[1]d\n interface %s\n priority %d\n", i+1, cmp.Or(k.Leg, h.Legs[0]).Name, k.Priority)
		if k.Master {
			conf.WriteString(" state MASTER\n")
		}
		if k.Interval > 0 || addr.Is6() {
			fmt.Fprintf(&conf, " version 3\n advert_int %g\n", cmp.Or(k.Interval, time.Second).Seconds())
		}
		if k.CheckURL != "" {
			conf.WriteString(" track_script {\n  check\n }\n")
		}
		fmt.Fprintf(&conf, " virtual_ipaddress {\n  %s\n }\n}\n", addr)
	}
	return h.Start("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp",
		"--use-file", h.lab.WriteFile(filepath.Join(h.Name, "keepalived.conf"), conf.String()),
		"--pid", filepath.Join(h.Dir, "keepalived.pid"), "--vrrp_pid", filepath.Join(h.Dir, "vrrp.pid"))
}
