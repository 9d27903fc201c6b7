package host

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/vip/internal/election"
	"holdfast.dev/holdfast/vip/internal/poll"
)

const (
	// maxFrames is more than a socket's buffer holds, and keeps a flood from starving everything else.
	maxFrames = 16384
	// frameSize covers all that is read of a frame.
	frameSize = 128
)

// Wire sends and hears frames on all links through one socket per family, so links may come and go.
type Wire struct {
	kernel    *Kernel
	arp, ndp  int
	hearsIPv6 bool
	buffer    [frameSize]byte
}

// OpenWire needs CAP_NET_RAW. The kernel tells it of the links.
func OpenWire(kernel *Kernel) (*Wire, error) {
	arp, err := openPacketSocket(unix.ETH_P_ARP, nil)
	if err != nil {
		return nil, err
	}
	// Protocol 0 receives nothing until HearIPv6.
	ndp, err := openPacketSocket(0, onlyNeighbourDiscovery)
	if err != nil {
		_ = unix.Close(arp)
		return nil, err
	}
	return &Wire{kernel: kernel, arp: arp, ndp: ndp}, nil
}

// openPacketSocket takes a filter that returns early to drop a frame.
func openPacketSocket(protocol uint16, filter []bpf.Instruction) (int, error) {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, int(poll.NetworkOrder(protocol)))
	if errors.Is(err, unix.EPERM) {
		return 0, fmt.Errorf("open a packet socket: %w; run as root, or grant CAP_NET_RAW and CAP_NET_ADMIN", err)
	} else if err != nil {
		return 0, fmt.Errorf("open a packet socket: %w", err)
	}
	if err := attach(fd, slices.Concat(filter, ignoreOtherHosts)); err != nil {
		_ = unix.Close(fd)
		return 0, fmt.Errorf("filter a packet socket: %w", err)
	}
	poll.Enlarge(fd)
	return fd, nil
}

// ignoreOtherHosts drops, before they wake us, frames that a switch flooded and those of VLANs that this node is not on.
var ignoreOtherHosts = []bpf.Instruction{
	bpf.LoadExtension{Num: bpf.ExtType},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.PACKET_OTHERHOST, SkipTrue: 1},
	bpf.RetConstant{Val: frameSize},
	bpf.RetConstant{Val: 0},
}

func attach(fd int, program []bpf.Instruction) error {
	raw, err := bpf.Assemble(program)
	if err != nil {
		return err
	}
	var filter []unix.SockFilter
	for _, i := range raw {
		filter = append(filter, unix.SockFilter{Code: i.Op, Jt: i.Jt, Jf: i.Jf, K: i.K})
	}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
}

// HearIPv6 starts listening for neighbour discovery. From then on the kernel
// runs our filter on every IPv6 packet, which nodes without such an address are spared.
func (w *Wire) HearIPv6() error {
	if w.hearsIPv6 {
		return nil
	}
	err := unix.Bind(w.ndp, &unix.SockaddrLinklayer{Protocol: poll.NetworkOrder(unix.ETH_P_IPV6)})
	w.hearsIPv6 = err == nil
	return err
}

// FDs are readable when Drain has work.
func (w *Wire) FDs() []int { return []int{w.arp, w.ndp} }

// Close closes the sockets.
func (w *Wire) Close() {
	_ = unix.Close(w.arp)
	_ = unix.Close(w.ndp)
}

// Send never blocks.
func (w *Wire) Send(f election.Frame) (err error) {
	var payload []byte
	fd, protocol, mac := w.arp, uint16(unix.ETH_P_ARP), f.To
	if f.Addr.Is4() {
		payload, err = encodeARP(f)
	} else {
		if fd, protocol = w.ndp, unix.ETH_P_IPV6; mac == election.Broadcast {
			mac = allNodesMAC
		}
		payload, err = encodeNDP(f, w.kernel.senders[f.Link])
	}
	if err != nil {
		return err
	}
	to := unix.RawSockaddrLinklayer{Family: unix.AF_PACKET, Protocol: poll.NetworkOrder(protocol), Ifindex: int32(f.Link), Halen: uint8(len(mac))}
	copy(to.Addr[:], mac[:])
	return poll.Send(fd, payload, &to)
}

// Drain delivers the frames that have arrived on the readable sockets.
func (w *Wire) Drain(readable func(fd int) bool, deliver func(election.Frame)) {
	if readable(w.arp) {
		w.drain(w.arp, decodeARP, deliver)
	}
	if readable(w.ndp) {
		w.drain(w.ndp, decodeNDP, deliver)
	}
}

func (w *Wire) drain(fd int, decode func([]byte) (election.Frame, bool), deliver func(election.Frame)) {
	for range maxFrames {
		var link unix.RawSockaddrLinklayer
		n, err := poll.Receive(fd, w.buffer[:], &link)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		f, ok := decode(w.buffer[:n])
		f.Link, f.From = int(link.Ifindex), cmp.Or(f.From, election.MAC(link.Addr[:len(f.From)]))
		if link.Pkttype != unix.PACKET_HOST {
			f.To = election.Broadcast
		}
		// This host's own frames are heard on its other legs.
		if ok && !w.kernel.macs[f.From] {
			deliver(f)
		}
	}
}
