package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// namespace is a network namespace with no name: it lasts as long as its descriptors and processes.
type namespace struct {
	file    *os.File
	netlink *netlink.Handle
}

func (l *Lab) newNamespace() *namespace {
	l.t.Helper()
	ns := &namespace{}
	l.must("make a network namespace", onSpareThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		if ns.file, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return err
		}
		if ns.netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
			return err
		}
		// These are inherited from the machine.
		for _, name := range []string{
			"ipv4/ip_forward", "ipv4/conf/all/rp_filter", "ipv4/conf/default/rp_filter",
			"ipv4/conf/all/arp_ignore", "ipv4/conf/default/arp_ignore",
			"bridge/bridge-nf-call-iptables", "bridge/bridge-nf-call-ip6tables", "bridge/bridge-nf-call-arptables",
		} {
			if err := writeSysctl(name, "0"); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		// IPv6 sends frames of its own, so only legs on an IPv6 network get it.
		if err := writeSysctl("ipv6/conf/default/disable_ipv6", "1"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return ns.netlink.LinkSetUp(loopback())
	}))
	l.t.Cleanup(func() {
		ns.netlink.Close()
		ns.file.Close()
	})
	return ns
}

func (ns *namespace) fd() int { return int(ns.file.Fd()) }

func (ns *namespace) do(f func() error) error {
	return onSpareThread(func() error {
		if err := unix.Setns(ns.fd(), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter the namespace: %w", err)
		}
		return f()
	})
}

// onSpareThread runs f on a thread that ends with it, so that no other goroutine inherits its namespace.
func onSpareThread(f func() error) error {
	result := make(chan error, 1)
	go func() {
		err := errors.New("the function ended its goroutine")
		defer func() { result <- err }()
		runtime.LockOSThread()
		err = f()
	}()
	return <-result
}

// writeSysctl can reach only net.*, the settings that belong to the calling thread's namespace.
func writeSysctl(name, value string) error {
	return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0o600)
}

// growReceiveBuffer makes room for bursts. Without root the machine's limit applies.
func growReceiveBuffer(fd int) error {
	const size = 64 << 20
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, size) == nil {
		return nil
	}
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, size)
}
