package healthcheck

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

// maxBody is how much of a response is read before it counts as complete.
const maxBody = 1 << 20

// newTransport makes a fresh connection for each request, and never uses a proxy.
func newTransport(timeout time.Duration) *http.Transport {
	return &http.Transport{
		// A dial outlives the request that began it, so it needs limits of its own.
		DialContext:            (&net.Dialer{Timeout: timeout, KeepAlive: -1}).DialContext,
		TLSHandshakeTimeout:    timeout,
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 64 << 10,
		TLSClientConfig: &tls.Config{
			InsecureSkipVerify: true, //nolint:gosec // A check asks whether the server answers, not who it is.
			// Nothing secret is sent, and the post-quantum default would dominate the idle cost.
			CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521},
		},
	}
}

// probe returns nil for a complete response with a status below 400. It follows no redirect.
func probe(ctx context.Context, transport http.RoundTripper, target Target, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := get(ctx, transport, target)
	var syscallErr *os.SyscallError
	switch {
	case err != nil && ctx.Err() != nil, os.IsTimeout(err):
		return fmt.Errorf("no complete answer within %s", timeout)
	case errors.As(err, &syscallErr):
		return syscallErr.Err // the wrapping only repeats the target
	}
	return err
}

func get(ctx context.Context, transport http.RoundTripper, target Target) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "holdfast")
	request.Header.Set("Accept", "*/*")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("status %d", response.StatusCode)
	}
	if _, err := io.Copy(io.Discard, io.LimitReader(response.Body, maxBody)); err != nil {
		return fmt.Errorf("incomplete response: %w", err)
	}
	return nil
}
