package peers

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/frame"
)

const token = "the-secret-token"

func kubeconfig(cluster, user string) []byte {
	return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
		clusters: [{name: c, cluster: {%s}}], users: [{name: u, user: {token: %s}}, {name: unused, user: {%s}}]}`, cluster, token, user)
}

func TestKubeconfigsMustStandAlone(t *testing.T) {
	const server = `server: "https://peer.invalid"`
	file := filepath.Join(t.TempDir(), "file")
	if _, err := connect(kubeconfig(server, "")); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		text []byte
		want string
	}{
		{kubeconfig(server, "exec: {command: "+file+"}"), "the field exec"},
		{kubeconfig(server, "auth-provider: {name: oidc}"), "the field auth-provider"},
		{kubeconfig(server, "tokenFile: "+file), "the field tokenFile"},
		{kubeconfig(server, "client-certificate: "+file), "the field client-certificate"},
		{kubeconfig(server, "client-key: "+file), "the field client-key"},
		{kubeconfig(server, "as: admin"), "the field as"},
		{kubeconfig(server+", certificate-authority: "+file, ""), "the field certificate-authority"},
		{kubeconfig(server+", certificate-authority-data: "+base64.StdEncoding.EncodeToString([]byte(token)), ""), "cannot be read"},
		{kubeconfig(server+", proxy-url: '%"+token+"'", ""), "proxy-url"},
		{kubeconfig(`server: "http://peer.invalid"`, ""), "https://"},
		{kubeconfig(`server: "https://me:`+token+`@peer.invalid"`, ""), "https://"},
		{[]byte("users: " + token), "not a kubeconfig"},
		{[]byte("{apiVersion: v1, kind: Config}"), "current-context"},
		{nil, "missing"},
	} {
		if _, err := connect(test.text); err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), token) {
			t.Errorf("%s: %v, want %q", test.text, err, test.want)
		}
	}
}

func TestClusterIDs(t *testing.T) {
	for id, want := range map[string]bool{
		"east": true, "east.eu-1": true, "": false, "East": false, "a.b.c": false, "a_b": false, "a.": false, strings.Repeat("a", 64): false,
	} {
		if err := CheckID(id); (err == nil) != want {
			t.Errorf("%q: %v", id, err)
		}
	}
}

// standIn answers like a peer's API server, with a Lease renewed so long ago and these ConfigMaps.
func standIn(card string, age time.Duration, objects ...corev1.ConfigMap) http.HandlerFunc {
	renewed := metav1.NewMicroTime(time.Now().Add(-age))
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		var answer any = corev1.ConfigMapList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}, Items: objects}
		if r.URL.Query().Has("watch") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		if strings.Contains(r.URL.Path, "/leases/") {
			answer = coordinationv1.Lease{
				TypeMeta:   metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"},
				ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{cardAnnotation: card}}, Spec: coordinationv1.LeaseSpec{RenewTime: &renewed},
			}
		}
		_ = json.NewEncoder(w).Encode(answer)
	}
}

// firstState follows a server as the peer "west", and returns what comes after Connecting.
func firstState(t *testing.T, handler http.HandlerFunc) (Status, []offer.ID) {
	server := httptest.NewTLSServer(handler)
	defer server.Close()
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "west", Labels: map[string]string{Label: "west"}},
		Data:       map[string][]byte{kubeconfigField: kubeconfig(fmt.Sprintf("server: %q, certificate-authority-data: %s", server.URL, authority), "")},
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	set := NewSet(Options{ClusterID: "east", Namespace: "ours", Lease: "holdfast", Fronts: []offer.Front{offer.MCS}, Grace: time.Hour, OnChange: func() {}})
	env := &frame.Env{Log: slog.New(slog.DiscardHandler)}
	term := &Term{set: set, env: env, hooks: Hooks{func(offer.ID) {}, func() {}}, queue: frame.NewQueue(ctx, env), peers: map[string]*peer{}}
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if term.review(ctx, []*corev1.Secret{secret}); set.Statuses()[0].State != Connecting {
			break
		}
	}
	return set.Statuses()[0], term.IDs()
}

func TestWhatAPeerSaysIsInput(t *testing.T) {
	const west = `{"id":"west","controllers":["mcs"]}`
	good, _ := (&offer.Offer{ID: offer.ID{Front: offer.MCS, Namespace: "shop", Name: "web"}, Created: 1, Terms: offer.Terms{Headless: true}}).ConfigMap("ours")
	bad := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "bad", Labels: good.Labels}}
	echo := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.Header.Get("Authorization"), code) }
	}
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		state   State
		message string
		offers  int
	}{
		"well":            {standIn(west, 0, *good), Connected, "", 1},
		"a faulty offer":  {standIn(west, 0, bad, *good), Partial, `1 of its offers cannot be used, such as the ConfigMap "bad"`, 1},
		"switched off":    {standIn(`{"id":"west","controllers":["kubeslice"]}`, 0, *good), Partial, "mcs is switched off", 0},
		"stopped":         {standIn(west, time.Hour, *good), Inactive, "stopped renewing", 0},
		"in safe mode":    {standIn(`{"id":"west","paused":true}`, 0, *good), Inactive, "safe mode", 0},
		"without an id":   {standIn("", 0, *good), Inactive, "--cluster-id", 0},
		"never installed": {echo(http.StatusNotFound), Inactive, "namespace ours", 0},
		"unauthorised":    {echo(http.StatusUnauthorized), Denied, "revoked", 0},
		"forbidden":       {echo(http.StatusForbidden), Denied, "Role holdfast-peer", 0},
		"failing":         {echo(http.StatusBadGateway), Unreachable, "502", 0},
		"something else":  {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, token) }, Unreachable, "", 0},
		"hanging":         {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, Unreachable, "in time", 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got, ids := firstState(t, test.handler)
			if got.State != test.state || !strings.Contains(got.Message, test.message) || strings.Contains(got.Message, token) ||
				len(ids) != test.offers || got.Expires.IsZero() != got.Followed() {
				t.Errorf("%+v with the offers %v", got, ids)
			}
		})
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	var followed atomic.Bool
	got, _ := firstState(t, func(w http.ResponseWriter, r *http.Request) {
		followed.Store(followed.Load() || r.URL.Path == "/elsewhere")
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	})
	if followed.Load() || !strings.Contains(got.Message, "redirect") {
		t.Errorf("followed: %t, %+v", followed.Load(), got)
	}
}

func TestAShortGraceStillOutlastsAChangeOfHolder(t *testing.T) {
	term := &Term{set: NewSet(Options{}), inherited: []Status{{ID: "west", State: Connected}}}
	if left := time.Until(term.newPeer("west").Expires); left < probeTimeout {
		t.Errorf("the endpoints of a peer that was connected go in %s", left)
	}
}
