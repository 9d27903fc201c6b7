package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"
)

// Login is what identifies a system's administrator. The token may be empty or stale.
type Login struct{ System, Email, Password, Token string }

// Admin is what the core issued to the administrator.
type Admin struct{ Token, AccessKey, SecretKey string }

// ErrLoginDenied means that the core has a system already, which does not know the email and password.
var ErrLoginDenied = errors.New("the core denies the admin's login")

// Find returns the first address at which a core is serving. Its error is that of the first address.
func Find(ctx context.Context, addresses []netip.AddrPort) (netip.AddrPort, error) {
	var first error
	for _, core := range addresses {
		err := call(ctx, core, callTimeout, request{API: "auth_api", Method: "read_auth"}, nil)
		if err == nil {
			return core, nil
		}
		first = cmp.Or(first, err)
	}
	return netip.AddrPort{}, cmp.Or(first, errors.New("the core has no address"))
}

// EnsureAdmin makes the system if there is none. As long as the caller has stored the password, it may be
// interrupted anywhere and called again. A token that was issued is returned even with an error.
func EnsureAdmin(ctx context.Context, core netip.AddrPort, login Login) (Admin, error) {
	if login.Token != "" {
		if admin, err := readKeys(ctx, core, login.Email, login.Token); !denied(err) {
			return admin, err
		}
	}
	token, err := logIn(ctx, core, login)
	if err != nil {
		return Admin{}, err
	}
	return readKeys(ctx, core, login.Email, token)
}

func logIn(ctx context.Context, core netip.AddrPort, login Login) (string, error) {
	token, err := askToken(ctx, core, callTimeout, request{API: "auth_api", Method: "create_auth", Params: map[string]string{
		"system": login.System, "role": "admin", "email": login.Email, "password": login.Password,
	}})
	if !denied(err) {
		return token, err
	}
	token, err = askToken(ctx, core, createTimeout, request{API: "system_api", Method: "create_system", Params: map[string]string{
		"name": login.System, "email": login.Email, "password": login.Password,
	}})
	if denied(err) || errors.Is(err, coreError{"CONFLICT"}) {
		err = fmt.Errorf("%w, and %w", ErrLoginDenied, err)
	}
	return token, err
}

func askToken(ctx context.Context, core netip.AddrPort, timeout time.Duration, r request) (string, error) {
	var reply struct {
		Token string `json:"token"`
	}
	err := call(ctx, core, timeout, r, &reply)
	if err == nil && reply.Token == "" {
		err = fmt.Errorf("%s at %s: the reply has no token", r.Method, core)
	}
	return reply.Token, err
}

func readKeys(ctx context.Context, core netip.AddrPort, email, token string) (Admin, error) {
	var reply struct {
		Accounts []struct {
			Email string `json:"email"`
			Keys  []struct {
				Access string `json:"access_key"`
				Secret string `json:"secret_key"`
			} `json:"access_keys"`
		} `json:"accounts"`
	}
	err := call(ctx, core, callTimeout, request{API: "account_api", Method: "list_accounts", Token: token}, &reply)
	if denied(err) {
		return Admin{}, err
	} else if err != nil {
		return Admin{Token: token}, err
	}
	for _, account := range reply.Accounts {
		if account.Email == email && len(account.Keys) > 0 && account.Keys[0].Access != "" && account.Keys[0].Secret != "" {
			return Admin{token, account.Keys[0].Access, account.Keys[0].Secret}, nil
		}
	}
	return Admin{Token: token}, fmt.Errorf("list_accounts at %s: the admin has no access keys yet", core)
}
