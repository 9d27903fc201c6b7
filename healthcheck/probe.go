package healthcheck

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
)

// maxBody is how much of a response is read before it counts as complete.
const maxBody = 1 << 20

// probe returns nil if the target passes. It may be called concurrently.
type probe func(context.Context) error

func newProbe(target Target) probe {
	// A dial outlives the request that began it, so it needs limits of its own.
	dialer := &net.Dialer{Timeout: target.timeout(), KeepAlive: -1}
	attempt := connect(dialer, target)
	if target.Scheme != TCP {
		attempt = get(dialer, target)
	}
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, target.timeout())
		defer cancel()
		err := attempt(ctx)
		var syscallErr *os.SyscallError
		switch {
		case err != nil && ctx.Err() != nil, os.IsTimeout(err):
			return fmt.Errorf("no complete answer within %s", target.timeout())
		case errors.As(err, &syscallErr):
			return syscallErr.Err // the wrapping only repeats the target
		}
		return err
	}
}

func connect(dialer *net.Dialer, target Target) probe {
	return func(ctx context.Context) error {
		conn, err := dialer.DialContext(ctx, "tcp", target.Addr.String())
		if err == nil {
			_ = conn.Close() // it was accepted, which is all that is asked
		}
		return err
	}
}

// get passes on a complete response with a status below 400.
// It makes a fresh connection each time, never uses a proxy, and follows no redirect.
func get(dialer *net.Dialer, target Target) probe {
	given := http.Header{}
	for name, value := range target.Headers.all() {
		given.Add(name, value)
	}
	header := http.Header{"User-Agent": {"holdfast"}, "Accept": {"*/*"}}
	maps.Copy(header, given)
	config, err := tlsConfig(target.CABundle, header.Get("Host"))
	if err != nil {
		return func(context.Context) error { return fmt.Errorf("the CA bundle %w", err) }
	}
	transport := &http.Transport{
		DialContext: dialer.DialContext, TLSClientConfig: config, TLSHandshakeTimeout: target.timeout(),
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
	}
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.url(), nil)
		if err != nil {
			return err
		}
		request.Header, request.Host = header, header.Get("Host")
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode >= http.StatusBadRequest {
			return fmt.Errorf("status %d", response.StatusCode)
		}
		if response.StatusCode == http.StatusSwitchingProtocols {
			return nil // its body is the connection itself, on which a read would outlast the timeout
		}
		if _, err := io.Copy(io.Discard, io.LimitReader(response.Body, maxBody)); err != nil {
			return fmt.Errorf("incomplete response: %w", err)
		}
		return nil
	}
}

// tlsConfig has the certificate checked against the host, or without one against the address.
func tlsConfig(bundle, host string) (config *tls.Config, err error) {
	config = &tls.Config{
		ServerName:         (&url.URL{Host: host}).Hostname(),
		InsecureSkipVerify: bundle == "", //nolint:gosec // By default a check asks whether the server answers, not who it is.
		// The post-quantum default would dominate the idle cost.
		CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521},
	}
	if bundle != "" {
		config.RootCAs, err = ParseCABundle(bundle)
	}
	return config, err
}
