package poll

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls here never block, so they bypass Go's scheduler. Each ordinary system call from
// an idle process wakes the runtime's monitor thread, which was a third of a daemon's idle CPU.

// Address is a socket address in the kernel's layout.
type Address interface {
	unix.RawSockaddrInet4 | unix.RawSockaddrInet6 | unix.RawSockaddrLinklayer
}

// Receive reads one datagram from a non-blocking socket.
func Receive[A Address](fd int, buffer []byte, from *A) (int, error) {
	size := uint32(unsafe.Sizeof(*from))
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(len(buffer)),
		0, uintptr(unsafe.Pointer(from)), uintptr(unsafe.Pointer(&size)))
	return result(n, errno)
}

// Send writes one datagram to a non-blocking socket.
func Send[A Address](fd int, datagram []byte, to *A) error {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(datagram))), uintptr(len(datagram)),
		0, uintptr(unsafe.Pointer(to)), unsafe.Sizeof(*to))
	_, err := result(n, errno)
	return err
}

func readyEvents(epoll int, events []unix.EpollEvent) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(unsafe.SliceData(events))), uintptr(len(events)), 0, 0, 0)
	return result(n, errno)
}

func setTimer(timer int, spec *unix.ItimerSpec) error {
	n, _, errno := unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(timer), 0, uintptr(unsafe.Pointer(spec)), 0, 0, 0)
	_, err := result(n, errno)
	return err
}

func result(n uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// NetworkOrder converts a port or a protocol to or from the form in a socket address.
func NetworkOrder(n uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, n))
}

// Enlarge raises a socket's buffers, past the system's limit if the process may, so that a burst of thousands of frames fits.
func Enlarge(fd int) {
	const size = 4 << 20
	for forced, plain := range map[int]int{unix.SO_RCVBUFFORCE: unix.SO_RCVBUF, unix.SO_SNDBUFFORCE: unix.SO_SNDBUF} {
		if unix.SetsockoptInt(fd, unix.SOL_SOCKET, forced, size) != nil {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, plain, size) // The default still works.
		}
	}
}
