// Package unixsock makes Unix sockets that only their owner and root can use, at paths of any length.
package unixsock

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrInUse means that another process listens at the path.
var ErrInUse = errors.New("another process is listening there")

// Listen creates the socket and its directory, in place of any that a dead process left. Close removes the socket.
func Listen(ctx context.Context, path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, errors.New("it exists and is not a socket")
		}
		if conn, err := Dial(ctx, path); err == nil {
			_ = conn.Close()
			return nil, ErrInUse
		}
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		// Linux gives the file the socket's mode, so there is no moment at which others could connect.
		var err error
		return errors.Join(raw.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), 0o600) }), err)
	}}
	inner, err := withShortName(path, func(name string) (net.Listener, error) { return config.Listen(ctx, "unix", name) })
	if err != nil {
		return nil, err
	}
	if unixListener, ok := inner.(*net.UnixListener); ok {
		unixListener.SetUnlinkOnClose(false) // the short name is no longer valid by then
	}
	return &listener{Listener: inner, path: path}, nil
}

// Dial connects to the socket at path.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return withShortName(path, func(name string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", name) })
}

type listener struct {
	net.Listener
	path   string
	remove sync.Once // a second Close must not remove a successor's socket
}

func (l *listener) Close() error {
	l.remove.Do(func() { _ = os.Remove(l.path) }) // the next Listen clears what is left
	return l.Listener.Close()
}

// withShortName reaches a path that does not fit a socket address through its directory's descriptor.
func withShortName[T any](path string, use func(name string) (T, error)) (T, error) {
	if len(path) < len(unix.RawSockaddrUnix{}.Path) {
		return use(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		var none T
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
