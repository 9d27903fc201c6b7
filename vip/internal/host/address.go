package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/vip/internal/election"
)

const (
	// ifaProto is IFA_PROTO, which names the program that added an address, from Linux 5.18 on.
	ifaProto = 11
	// holdfastProto is our value for it. It never changes: later releases adopt addresses by it.
	holdfastProto = 104
	labelSuffix   = ":hf"
	// ipv6Flags skip duplicate detection, which our probes have done and a handover would fail, and add no route.
	ipv6Flags = unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE
)

// marker tells our copies from other programs'.
type marker struct {
	hasProto bool
	// held backs up the label on old kernels, where renaming a link can erase it.
	held map[netip.Addr]bool
}

func newMarker(held []netip.Addr) marker {
	m := marker{held: map[netip.Addr]bool{}}
	for _, addr := range held {
		m.held[addr] = true
	}
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) == nil {
		_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
		m.hasProto = err == nil && (major > 5 || major == 5 && minor >= 18)
	}
	return m
}

func (m marker) ours(a address) bool {
	if m.hasProto || a.proto != 0 {
		return a.proto == holdfastProto
	}
	// IPv6 addresses have no label, but few programs set these flags on one that expires.
	marked := strings.HasSuffix(a.label, labelSuffix) || a.prefix.Addr().Is6() && a.has(ipv6Flags|unix.IFA_F_DEPRECATED)
	return a.prefix.IsSingleIP() && !a.has(unix.IFA_F_PERMANENT) && (marked || m.held[a.prefix.Addr()])
}

// Add fails if the address is already there, so it never touches another program's copy.
// Unless it is finished, which a failure is too, Finished tells when the address is usable.
func (k *Kernel) Add(b election.Binding) (finished bool, err error) {
	err = k.change(unix.RTM_NEWADDR, unix.NLM_F_CREATE|unix.NLM_F_EXCL, b)
	if errors.Is(err, unix.EPERM) {
		err = fmt.Errorf("%w: CAP_NET_ADMIN is missing", err)
	}
	if err != nil {
		return true, err
	}
	if k.marker.held[b.Addr] = true; b.Addr.Is6() {
		k.unfinished[b.Addr] = time.Now().Add(finishPatience)
	}
	return b.Addr.Is4(), nil
}

// Renew restarts the lifetime of an address that is known to be ours.
func (k *Kernel) Renew(b election.Binding) error {
	k.marker.held[b.Addr] = true
	return k.change(unix.RTM_NEWADDR, unix.NLM_F_CREATE|unix.NLM_F_REPLACE, b)
}

// Remove deletes an address that is known to be ours, unless it is already gone.
func (k *Kernel) Remove(b election.Binding) error {
	err := k.change(unix.RTM_DELADDR, 0, b)
	if err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) && !errors.Is(err, unix.ENODEV) {
		return err
	}
	delete(k.marker.held, b.Addr)
	delete(k.unfinished, b.Addr)
	return nil
}

// change works on a /32 or /128 of global scope: it adds no route, is nobody's secondary, and is not chosen as a source.
func (k *Kernel) change(operation, flags int, b election.Binding) error {
	message := nl.NewIfAddrmsg(nl.GetIPFamily(b.Addr.AsSlice()))
	message.Index, message.Prefixlen = uint32(b.Link), uint8(b.Addr.BitLen())
	request := k.request(operation, flags|unix.NLM_F_ACK)
	request.AddData(message)
	request.AddData(nl.NewRtAttr(unix.IFA_LOCAL, b.Addr.AsSlice()))
	// Without IFA_ADDRESS a delete would ignore the prefix length.
	request.AddData(nl.NewRtAttr(unix.IFA_ADDRESS, b.Addr.AsSlice()))
	if operation == unix.RTM_NEWADDR {
		seconds := uint32(b.Lifetime / time.Second)
		preferred := seconds
		if b.Addr.Is6() {
			// Only a deprecated IPv6 address is passed over as a source (RFC 6724, rule 3).
			preferred = 0
			request.AddData(nl.NewRtAttr(unix.IFA_FLAGS, nl.Uint32Attr(ipv6Flags)))
		}
		lifetimes := nl.IfaCacheInfo{IfaCacheinfo: unix.IfaCacheinfo{Valid: seconds, Prefered: preferred}} //nolint:misspell // The kernel's spelling.
		request.AddData(nl.NewRtAttr(unix.IFA_CACHEINFO, lifetimes.Serialize()))
		request.AddData(nl.NewRtAttr(ifaProto, nl.Uint8Attr(holdfastProto)))
		if !k.marker.hasProto && b.Addr.Is4() {
			name := k.names[b.Link]
			label := name[:min(len(name), unix.IFNAMSIZ-1-len(labelSuffix))] + labelSuffix
			request.AddData(nl.NewRtAttr(unix.IFA_LABEL, nl.ZeroTerminated(label)))
		}
	}
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

func (k *Kernel) request(operation, flags int) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(operation, flags)
	request.Sockets = map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: k.requests}
	return request
}

// address is one of the kernel's addresses.
type address struct {
	prefix    netip.Prefix
	link      int
	label     string
	proto     uint8
	flags     uint32
	remaining time.Duration
	// created is in hundredths of a second since boot.
	created uint32
}

func (a address) has(flags uint32) bool { return a.flags&flags == flags }

// listAddresses returns them in the kernel's order.
func (k *Kernel) listAddresses() ([]address, error) {
	request := k.request(unix.RTM_GETADDR, unix.NLM_F_DUMP)
	request.AddData(nl.NewIfAddrmsg(unix.AF_UNSPEC))
	messages, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWADDR)
	if err != nil {
		return nil, err
	}
	addresses := make([]address, 0, len(messages))
	for _, m := range messages {
		a, err := parseAddress(m)
		if err != nil {
			return nil, err
		}
		if a.prefix.IsValid() {
			addresses = append(addresses, a)
		}
	}
	return addresses, nil
}

// parseAddress gives no prefix for an address of another family.
func parseAddress(message []byte) (address, error) {
	header := nl.DeserializeIfAddrmsg(message)
	if header.Family != unix.AF_INET && header.Family != unix.AF_INET6 {
		return address{}, nil
	}
	attributes, err := nl.ParseRouteAttr(message[header.Len():])
	a := address{link: int(header.Index), flags: uint32(header.Flags)}
	for _, attribute := range attributes {
		switch kind := attribute.Attr.Type; kind {
		case unix.IFA_LOCAL, unix.IFA_ADDRESS:
			// Where both are given, IFA_ADDRESS may be the other end of a point-to-point link.
			if addr, _ := netip.AddrFromSlice(attribute.Value); kind == unix.IFA_LOCAL || !a.prefix.IsValid() {
				a.prefix = netip.PrefixFrom(addr, int(header.Prefixlen))
			}
		case unix.IFA_LABEL:
			a.label = unix.ByteSliceToString(attribute.Value)
		case unix.IFA_FLAGS:
			a.flags = binary.NativeEndian.Uint32(attribute.Value)
		case unix.IFA_CACHEINFO:
			times := nl.DeserializeIfaCacheInfo(attribute.Value)
			a.remaining, a.created = time.Duration(times.Valid)*time.Second, times.Cstamp
		case ifaProto:
			a.proto = attribute.Value[0]
		}
	}
	return a, err
}
