// Package host is the election's hands and ears on this machine: netlink, ARP and neighbour discovery.
// Nothing in it is safe for concurrent use.
package host

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/vip/internal/election"
	"holdfast.dev/holdfast/vip/internal/poll"
)

// Kernel reads and changes the host's addresses. Its events only say what to read again.
type Kernel struct {
	handle *netlink.Handle
	// requests carries address requests, which the library cannot mark with IFA_PROTO.
	requests *nl.SocketHandle
	portID   uint32
	events   int
	buffer   []byte

	marker marker
	stale  staleness
	links  []netlink.Link
	routes []election.Route
	names  map[int]string
	macs   map[election.MAC]bool
	// wanted are the pools' interface patterns.
	wanted []string
	// senders has the IPv6 links, by index.
	senders    map[int]sender
	unfinished unfinished
}

type staleness struct{ links, routes, addresses bool }

// OpenKernel subscribes to changes. The addresses that this node held before help to recognise them on old kernels.
func OpenKernel(held []netip.Addr) (*Kernel, error) {
	k := &Kernel{events: -1, buffer: make([]byte, 32<<10), marker: newMarker(held), unfinished: unfinished{}}
	k.Invalidate()
	if err := k.open(); err != nil {
		k.Close()
		return nil, fmt.Errorf("open netlink: %w", err)
	}
	return k, nil
}

func (k *Kernel) open() (err error) {
	if k.handle, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
		return err
	}
	socket, err := nl.GetNetlinkSocketAt(netns.None(), netns.None(), unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	k.requests = &nl.SocketHandle{Socket: socket}
	if k.portID, err = socket.GetPid(); err != nil {
		return err
	}
	if k.events, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE); err != nil {
		return err
	}
	poll.Enlarge(k.events)
	groups := &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_LINK |
		unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV6_ROUTE}
	return errors.Join(unix.Bind(k.events, groups), k.handle.SetSocketTimeout(10*time.Second))
}

// Close leaves the addresses as they are.
func (k *Kernel) Close() {
	if k.handle != nil {
		k.handle.Close()
	}
	if k.requests != nil {
		k.requests.Close()
	}
	_ = unix.Close(k.events)
}

// FD is readable when Drain has work.
func (k *Kernel) FD() int { return k.events }

// Stale reports whether Read would return something new.
func (k *Kernel) Stale() bool { return k.stale != staleness{} }

// Invalidate makes the next Read read everything. Some changes, such as sysctls, send no event.
func (k *Kernel) Invalidate() { k.stale = staleness{links: true, routes: true, addresses: true} }

// Want makes Read list the devices that the patterns match, even those without an address.
func (k *Kernel) Want(patterns []string) { k.wanted = patterns }

// Drain reads the pending events.
func (k *Kernel) Drain() {
	for range maxFrames {
		n, err := unix.Read(k.events, k.buffer)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		var messages []syscall.NetlinkMessage
		if err == nil {
			messages, err = syscall.ParseNetlinkMessage(k.buffer[:n])
		}
		if err != nil {
			// Events were lost, most likely to ENOBUFS. The socket itself carries on.
			k.Invalidate()
		}
		for _, m := range messages {
			k.note(m)
		}
	}
}

func (k *Kernel) note(m syscall.NetlinkMessage) {
	switch m.Header.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		// A link that goes down loses its routes without an event.
		k.Invalidate()
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		k.stale.addresses = k.stale.addresses || !k.ownDoing(m)
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		if len(m.Data) >= unix.SizeofRtMsg {
			header := nl.DeserializeRtMsg(m.Data)
			k.stale.routes = k.stale.routes || header.Table == unix.RT_TABLE_MAIN
			if m.Header.Type == unix.RTM_NEWROUTE && header.Type == unix.RTN_LOCAL {
				k.unfinished.routed(m.Data[unix.SizeofRtMsg:])
			}
		}
	}
}

// ownDoing reports whether an address event only echoes a request of ours.
func (k *Kernel) ownDoing(m syscall.NetlinkMessage) bool {
	if m.Header.Pid == k.portID {
		return true
	}
	// IPv6 events do not name their cause.
	a, err := parseAddress(m.Data)
	addr := a.prefix.Addr()
	return err == nil && addr.Is6() && k.marker.ours(a) && k.marker.held[addr] == (m.Header.Type == unix.RTM_NEWADDR)
}
