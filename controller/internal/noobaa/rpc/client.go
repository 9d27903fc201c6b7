// Package rpc speaks to the management port of a NooBaa core.
//
// Its errors end up in status and Events. So they never quote a request or an answer, either of which
// may hold a secret, and the same failure always reads the same.
package rpc

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"syscall"
	"time"
)

const (
	callTimeout = 10 * time.Second
	// createTimeout is for create_system, which sets up the whole database.
	createTimeout = 2 * time.Minute
	maxAnswer     = 8 << 20
)

var plainCode = regexp.MustCompile(`^[A-Z_]{1,40}$`)

// transport ignores proxy settings. Used without an http.Client, it also follows no redirect.
var transport = &http.Transport{
	DisableKeepAlives: true,
	TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // the core signs its own certificate, and publishes it nowhere
}

// coreError is an error that the core itself answered with.
type coreError struct{ code string }

func (e coreError) Error() string {
	if !plainCode.MatchString(e.code) {
		return "the core answered with an error"
	}
	return "the core answered " + e.code
}

// denied says that the core checked the credentials and said no, as opposed to failing to check.
func denied(err error) bool {
	answer, ok := errors.AsType[coreError](err)
	return ok && (answer.code == "UNAUTHORIZED" || answer.code == "FORBIDDEN" || answer.code == "NOT_FOUND" || strings.HasPrefix(answer.code, "NO_SUCH_"))
}

type request struct {
	API    string            `json:"api"`
	Method string            `json:"method"`
	Token  string            `json:"auth_token,omitempty"`
	Params map[string]string `json:"params,omitempty"`
}

// call decodes the reply into a value, unless that is nil.
func call(ctx context.Context, core netip.AddrPort, timeout time.Duration, r request, into any) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	text, err := exchange(ctx, core, r)
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		err = decode(text, into)
	case ctx.Err() != nil:
		err = fmt.Errorf("no answer within %s", timeout)
	case isErrno:
		err = errno
	default:
		err = errors.New("the connection ended without an HTTPS answer")
	}
	if err != nil {
		return fmt.Errorf("%s at %s: %w", r.Method, core, err)
	}
	return nil
}

func exchange(ctx context.Context, core netip.AddrPort, r request) ([]byte, error) {
	body, err := json.Marshal(r) //nolint:gosec // the token is meant for the core
	if err != nil {
		return nil, err
	}
	put, err := http.NewRequestWithContext(ctx, http.MethodPut, "https://"+core.String()+"/rpc/", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(put)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
}

func decode(text []byte, into any) error {
	var answer struct {
		Op    string          `json:"op"`
		Reply json.RawMessage `json:"reply"`
		Error *struct {
			Code string `json:"rpc_code"`
		} `json:"error"`
	}
	switch {
	case len(text) > maxAnswer:
		return fmt.Errorf("the answer is over %d MiB", maxAnswer>>20)
	case json.Unmarshal(text, &answer) != nil || answer.Op == "" && answer.Reply == nil && answer.Error == nil:
		return errors.New("the answer is not NooBaa's RPC")
	case answer.Error != nil:
		return coreError{answer.Error.Code}
	case into != nil && json.Unmarshal(answer.Reply, into) != nil:
		return errors.New("the reply has an unknown form")
	}
	return nil
}
