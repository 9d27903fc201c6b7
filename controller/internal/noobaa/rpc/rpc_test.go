package rpc

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func serve(t *testing.T, handler http.HandlerFunc) netip.AddrPort {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return netip.MustParseAddrPort(server.Listener.Addr().String())
}

func answering(t *testing.T, answer string) netip.AddrPort {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusTeapot) // the status means nothing
		fmt.Fprint(w, answer)
	})
}

func TestBadAnswersAreNamedAndNotQuoted(t *testing.T) {
	for answer, want := range map[string]string{
		`hunter2`: "create_auth at %s: the answer is not NooBaa's RPC",
		`{}`:      "create_auth at %s: the answer is not NooBaa's RPC",
		`{"error":{"rpc_code":"INTERNAL","message":"hunter2"}}`:  "create_auth at %s: the core answered INTERNAL",
		`{"error":{"rpc_code":"hunter2"}}`:                       "create_auth at %s: the core answered with an error",
		`{"reply":"hunter2"}`:                                    "create_auth at %s: the reply has an unknown form",
		`{"reply":{"operator_token":"hunter2"}}`:                 "create_auth at %s: the reply has no token",
		`{"reply":{"token":"t","accounts":[{"email":"admin"}]}}`: "list_accounts at %s: the admin has no access keys yet",
		strings.Repeat(" ", maxAnswer+1):                         "create_auth at %s: the answer is over 8 MiB",
	} {
		core := answering(t, answer)
		_, err := EnsureAdmin(t.Context(), core, Login{System: "noobaa", Email: "admin", Password: "hunter2"})
		if want := fmt.Sprintf(want, core); err == nil || err.Error() != want {
			t.Errorf("%.60q gives %v, want %s", answer, err, want)
		}
	}
}

func TestFindTriesEachAddressAndFollowsNoRedirect(t *testing.T) {
	good := answering(t, `{"op":"res"}`)
	redirecting := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "https://"+good.String()+"/rpc/", http.StatusTemporaryRedirect)
	})
	if core, err := Find(t.Context(), []netip.AddrPort{redirecting, good}); core != good || err != nil {
		t.Errorf("found %s, %v; want %s", core, err, good)
	}
}

func TestASilentCoreIsNoDenial(t *testing.T) {
	core := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	err := call(t.Context(), core, 50*time.Millisecond, request{Method: "create_auth"}, nil)
	if denied(err) || !strings.HasSuffix(fmt.Sprint(err), "no answer within 50ms") {
		t.Errorf("got %v", err)
	}
}
