package lab

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	// APIPort is the API server's port.
	APIPort = 6443
	// apiName is in the certificate and in every kubeconfig, so that any address may lead to the server.
	apiName = "kubernetes.default.svc"
)

// Kubernetes is etcd and an API server with RBAC. There are no controllers and no kubelets.
type Kubernetes struct {
	Host            *Host
	Etcd, APIServer *Process
	// Endpoint is where the API server listens.
	Endpoint netip.AddrPort
	// Kubeconfig is the path of an administrator's, and Token the secret in it.
	Kubeconfig, Token string
	// CertFile and KeyFile serve the API, are their own authority, and sign service account tokens.
	CertFile, KeyFile string

	lab  *Lab
	cert []byte
}

// StartKubernetes starts a control plane on a new host of the LAN, "api", and waits until it is ready.
// The flags go to the API server.
func (l *Lab) StartKubernetes(flags ...string) *Kubernetes {
	l.t.Helper()
	return l.AddHost("api").StartKubernetes(flags...)
}

// StartKubernetes starts a control plane on this host, so that a lab can have several.
// Services may have the families of the host's first network.
func (h *Host) StartKubernetes(flags ...string) *Kubernetes {
	l := h.lab
	l.t.Helper()
	cert, key := l.selfSign(apiName, h.Addr, netip.MustParseAddr("10.96.0.1"), netip.MustParseAddr("fd00:10:96::1"))
	serviceRanges := strings.Join(Pick(h.Legs[0].Network.Stack(), "10.96.0.0/24", "fd00:10:96::/112"), ",")
	k := &Kubernetes{
		Host: h, Endpoint: netip.AddrPortFrom(h.Addr, APIPort), Token: rand.Text(), lab: l, cert: cert,
		CertFile: l.WriteFile(h.Name+"/tls.crt", string(cert)), KeyFile: l.WriteFile(h.Name+"/tls.key", string(key)),
	}
	k.Kubeconfig = k.WriteKubeconfig(k.Token, k.Endpoint)
	const etcdURL = "http://127.0.0.1:2379"
	k.Etcd = h.NewProcess("etcd", "--data-dir", filepath.Join(h.Dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcdURL, "--advertise-client-urls", etcdURL,
		"--listen-peer-urls", "http://127.0.0.1:2380", "--heartbeat-interval", "50", "--election-timeout", "250")
	k.APIServer = h.NewProcess("kube-apiserver", append([]string{
		"--etcd-servers", etcdURL, "--advertise-address", h.Addr.String(), "--bind-address", "0.0.0.0",
		"--tls-cert-file", k.CertFile, "--tls-private-key-file", k.KeyFile,
		"--authorization-mode", "RBAC", "--token-auth-file", l.WriteFile(h.Name+"/tokens.csv", k.Token+",admin,admin,system:masters\n"),
		"--service-cluster-ip-range", serviceRanges, "--service-account-issuer", "https://" + apiName,
		"--service-account-key-file", k.KeyFile, "--service-account-signing-key-file", k.KeyFile,
	}, flags...)...)
	k.Start()
	return k
}

// Start starts whichever of etcd and the API server is not running, and waits until they are ready.
func (k *Kubernetes) Start() {
	t := k.lab.t
	t.Helper()
	for _, p := range []*Process{k.Etcd, k.APIServer} {
		if !p.Running() {
			p.Start()
		}
	}
	EventuallyWithin(t, 3*Patience, func() error {
		if !k.Etcd.Running() || !k.APIServer.Running() {
			t.Fatalf("the control plane exited while starting")
		}
		return k.Get("/readyz", nil)
	})
}

// Stop kills the API server; its objects stay in etcd. To make it hang instead, freeze APIServer.
func (k *Kubernetes) Stop() { k.APIServer.Kill() }

// Behind makes the hosts relay the API's port, and returns the endpoint that works while one of them holds addr.
func (k *Kubernetes) Behind(addr netip.Addr, hosts ...*Host) netip.AddrPort {
	k.lab.t.Helper()
	for _, h := range hosts {
		h.Forward(APIPort, k.Endpoint)
	}
	return netip.AddrPortFrom(addr, APIPort)
}

// WriteKubeconfig returns the path of a new kubeconfig.
func (k *Kubernetes) WriteKubeconfig(token string, endpoint netip.AddrPort) string {
	k.lab.t.Helper()
	return k.lab.WriteFile(fmt.Sprintf("kubeconfig-%d", k.lab.next()), fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: "https://%s", tls-server-name: %s, certificate-authority-data: %s}}]
users: [{name: lab, user: {token: %q}}]
`, endpoint, apiName, base64.StdEncoding.EncodeToString(k.cert), token))
}

// ServiceAccountKubeconfig returns the path of a kubeconfig with the rights of an existing ServiceAccount.
func (k *Kubernetes) ServiceAccountKubeconfig(namespace, name string, endpoint netip.AddrPort) string {
	k.lab.t.Helper()
	var answer struct {
		Status struct {
			Token string `json:"token"`
		} `json:"status"`
	}
	path := fmt.Sprintf("/api/v1/namespaces/%s/serviceaccounts/%s/token", namespace, name)
	k.lab.must("request a token", k.Request(http.MethodPost, path, json.RawMessage(`{"spec":{"expirationSeconds":86400}}`), &answer))
	return k.WriteKubeconfig(answer.Status.Token, endpoint)
}

// AddNode registers the host as a Ready Node without taints.
func (k *Kubernetes) AddNode(h *Host, labels map[string]string) {
	k.lab.t.Helper()
	type object = map[string]any
	var addresses []object
	for _, prefix := range h.Legs[0].Prefixes() {
		addresses = append(addresses, object{"type": "InternalIP", "address": prefix.Addr()})
	}
	k.lab.must("create a Node", k.Request(http.MethodPost, "/api/v1/nodes", object{
		"metadata": object{"name": h.Name, "labels": labels},
		"status": object{
			"addresses":  append(addresses, object{"type": "Hostname", "address": h.Name}),
			"conditions": []object{{"type": "Ready", "status": "True"}},
		},
	}, nil))
	// Admission adds the not-ready taint, and no controller is there to remove it.
	k.lab.must("untaint a Node", k.Request(http.MethodPatch, "/api/v1/nodes/"+h.Name, json.RawMessage(`{"spec":{"taints":null}}`), nil))
}

// Get decodes an API path into a value, unless that is nil. It is far cheaper to poll than kubectl.
func (k *Kubernetes) Get(path string, into any) error {
	return k.Request(http.MethodGet, path, nil, into)
}

// Request calls the API as an administrator, with body, unless nil, as JSON. A PATCH is a merge patch.
func (k *Kubernetes) Request(method, path string, body, into any) error {
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, "https://"+k.Endpoint.String()+path, &payload)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+k.Token)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	client := k.Host.HTTPClient()
	client.Timeout = Patience
	answer, err := readBody(client.Do(request))
	if err != nil || into == nil {
		return err
	}
	return json.Unmarshal([]byte(answer), into)
}

// TryKubectl runs kubectl as an administrator with the given standard input.
func (k *Kubernetes) TryKubectl(stdin string, args ...string) (string, error) {
	k.lab.t.Helper()
	own := []string{"--kubeconfig", k.Kubeconfig, "--cache-dir", filepath.Join(k.Host.Dir, "kubectl")}
	cmd := exec.Command(Program(k.lab.t, "kubectl"), append(own, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	return k.Host.Output(cmd)
}

// Kubectl runs kubectl, which must succeed, and returns its standard output.
func (k *Kubernetes) Kubectl(args ...string) string {
	k.lab.t.Helper()
	out, err := k.TryKubectl("", args...)
	k.lab.must("kubectl", err)
	return out
}

// Env is the environment of an administrator's shell, which finds kubectl and these further programs.
func (k *Kubernetes) Env(programs ...string) []string {
	k.lab.t.Helper()
	path := "PATH="
	for _, program := range append(programs, "kubectl") {
		path += filepath.Dir(Program(k.lab.t, program)) + ":"
	}
	return []string{path + os.Getenv("PATH"), "KUBECONFIG=" + k.Kubeconfig, "HOME=" + k.Host.Dir}
}

// Apply is `kubectl apply` of a manifest's text.
func (k *Kubernetes) Apply(manifest string) {
	k.lab.t.Helper()
	_, err := k.TryKubectl(manifest, "apply", "-f", "-")
	k.lab.must("kubectl", err)
}

// InstallCRDs applies a file or folder of CRDs and waits until they are served.
func (k *Kubernetes) InstallCRDs(path string) {
	k.lab.t.Helper()
	k.Kubectl("apply", "-f", path)
	Eventually(k.lab.t, func() error {
		_, err := k.TryKubectl("", "wait", "--for=condition=Established", "-f", path)
		return err
	})
}
