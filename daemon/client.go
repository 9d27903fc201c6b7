package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"syscall"

	"holdfast.dev/holdfast/daemon/internal/unixsock"
	"holdfast.dev/holdfast/vip"
)

// ErrNotRunning means that nothing listens on a Client's socket.
var ErrNotRunning = errors.New("no holdfast daemon is running")

// Client calls the daemon on this node.
type Client struct {
	Socket string
}

// Status returns the daemon's view.
func (c Client) Status(ctx context.Context) (Status, error) {
	return request[Status](ctx, c, http.MethodGet, pathStatus)
}

// History returns the latest moves, oldest first.
func (c Client) History(ctx context.Context) ([]vip.Move, error) {
	return request[[]vip.Move](ctx, c, http.MethodGet, pathHistory)
}

// Drain starts to hand this node's addresses over. Unless forced, it fails if that would strand one.
func (c Client) Drain(ctx context.Context, force bool) (Status, error) {
	return request[Status](ctx, c, http.MethodPost, pathDrain+"?force="+strconv.FormatBool(force))
}

// Undrain undoes Drain.
func (c Client) Undrain(ctx context.Context) (Status, error) {
	return request[Status](ctx, c, http.MethodPost, pathUndrain)
}

// Move returns once the node holds the address, or fails with the reason why it cannot. An empty node undoes a move.
func (c Client) Move(ctx context.Context, address netip.Addr, node string) error {
	_, err := request[struct{}](ctx, c, http.MethodPost, pathMove+"?"+url.Values{"address": {address.String()}, "node": {node}}.Encode())
	return err
}

// Release returns once the daemon has handed over or removed every address. The daemon then exits.
func (c Client) Release(ctx context.Context) error {
	_, err := request[struct{}](ctx, c, http.MethodPost, pathRelease)
	return err
}

// Live returns the process's role, such as "active" or "dormant", unless it is stuck.
func (c Client) Live(ctx context.Context) (string, error) {
	return request[string](ctx, c, http.MethodGet, pathLive)
}

// Ready is like Live, but fails until the process has taken over or been replaced.
func (c Client) Ready(ctx context.Context) (string, error) {
	return request[string](ctx, c, http.MethodGet, pathReady)
}

func request[T any](ctx context.Context, c Client, method, path string) (value T, err error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://holdfast"+path, nil)
	if err != nil {
		return value, err
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return unixsock.Dial(ctx, c.Socket) },
	}
	response, err := transport.RoundTrip(req)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return value, fmt.Errorf("%w at %s; start one with `holdfast run`, or name its socket with --socket", ErrNotRunning, c.Socket)
	case errors.Is(err, fs.ErrPermission):
		return value, fmt.Errorf("%s is for root alone; try sudo", c.Socket)
	case errors.Is(err, context.DeadlineExceeded):
		return value, fmt.Errorf("the daemon at %s did not answer in time; it may be stopped or stuck", c.Socket)
	case err != nil:
		return value, fmt.Errorf("asking the daemon at %s: %w", c.Socket, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, err := io.ReadAll(io.LimitReader(response.Body, 4096))
		return value, errors.Join(errors.New(strings.TrimSpace(string(text))), err)
	}
	if err := json.NewDecoder(response.Body).Decode(&value); err != nil {
		return value, fmt.Errorf("reading the answer from %s: %w", c.Socket, err)
	}
	return value, nil
}
