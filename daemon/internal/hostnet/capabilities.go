package hostnet

import "golang.org/x/sys/unix"

// MissingCapabilities names what this process lacks to add addresses and send ARP.
func MissingCapabilities() []string {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return nil // the calls that need them will say
	}
	var missing []string
	if sets[0].Effective&(1<<unix.CAP_NET_ADMIN) == 0 {
		missing = append(missing, "CAP_NET_ADMIN")
	}
	if sets[0].Effective&(1<<unix.CAP_NET_RAW) == 0 {
		missing = append(missing, "CAP_NET_RAW")
	}
	return missing
}
