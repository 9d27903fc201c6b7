package lab

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// ForbidAddingAddresses makes the kernel answer EACCES when the program adds an address, as a security
// policy might. It applies from the next Start on.
func (p *Process) ForbidAddingAddresses() { p.confine = forbidLongNetlinkRequests }

// forbidLongNetlinkRequests binds the calling thread and its children. A seccomp filter cannot read a request,
// but an add with a lifetime is longer than any listing, lookup or removal.
func forbidLongNetlinkRequests() error {
	const (
		longestAllowed = 64
		// Offsets in struct seccomp_data, for sendto on a little-endian machine.
		call, length, addressLength = 0, 32, 56
		load, ifEqual               = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	)
	filter := []unix.SockFilter{
		{Code: load, K: call},
		{Code: ifEqual, K: unix.SYS_SENDTO, Jf: 5},
		{Code: load, K: addressLength},
		{Code: ifEqual, K: unix.SizeofSockaddrNetlink, Jf: 3},
		{Code: load, K: length},
		{Code: unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K, K: longestAllowed, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); errno != 0 {
		return errno
	}
	return nil
}
