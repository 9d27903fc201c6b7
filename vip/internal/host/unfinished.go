package host

import (
	"net/netip"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// finishPatience ends the wait for an event that was lost, or for an address that went again.
const finishPatience = time.Second

// unfinished has the new IPv6 addresses, and when each counts as usable at the latest. The kernel
// routes them in the background, and until then would drop or forward the clients' packets.
type unfinished map[netip.Addr]time.Time

// routed takes the attributes of a new local route.
func (u unfinished) routed(route []byte) {
	if len(u) == 0 {
		return
	}
	attributes, _ := nl.ParseRouteAttr(route) // Without them, the wait runs out.
	for _, attribute := range attributes {
		addr, _ := netip.AddrFromSlice(attribute.Value)
		if _, awaited := u[addr]; awaited && attribute.Attr.Type == unix.RTA_DST {
			u[addr] = time.Time{}
		}
	}
}

// Finishing reports whether any address that Add did not finish is still to come from Finished.
func (k *Kernel) Finishing() bool { return len(k.unfinished) > 0 }

// Finished returns, once, each such address that has become usable.
func (k *Kernel) Finished() (addrs []netip.Addr) {
	for addr, latest := range k.unfinished {
		if time.Now().After(latest) {
			addrs = append(addrs, addr)
			delete(k.unfinished, addr)
		}
	}
	return addrs
}
