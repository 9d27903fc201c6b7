package kubernetes

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	noobaav1 "holdfast.dev/holdfast/controller/api/noobaa/v1alpha1"
	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/test/internal/noobaacore"
)

// objectStore is one namespace's NooBaa. The test plays kubelet for it, and a host of the lab its pod.
type objectStore struct {
	*cluster
	namespace, name string
	core            *noobaacore.Core
	pod             *lab.Host
}

const withoutRights = "without-rights"

func (s *objectStore) grantRights() {
	s.t.Helper()
	rights, err := os.ReadFile(lab.RepoPath(s.t, "deploy/noobaa-rights.yaml"))
	s.must(err)
	s.api.Apply(strings.ReplaceAll(string(rights), "namespace: noobaa", "namespace: "+s.namespace))
}

// startObjectStores starts daemons that serve the namespaces, and makes no NooBaa yet.
func startObjectStores(t *testing.T, namespaces ...string) (stores []*objectStore) {
	c := newCluster(t, ourCRD(t))
	for _, name := range namespaces {
		s := &objectStore{cluster: c, namespace: name, name: "noobaa", core: &noobaacore.Core{}, pod: c.AddHost("pod-" + name)}
		s.post("/api/v1/namespaces", `{"metadata":{"name":%q}}`, name)
		s.post(s.path("serviceaccounts", ""), `{"metadata":{"name":"default"}}`)
		if name != withoutRights {
			s.grantRights()
		}
		t.Cleanup(s.core.Serve(func(address string) net.Listener { return s.pod.Listen("tcp4", address) }))
		stores = append(stores, s)
	}
	for _, d := range c.Daemons {
		d.Args = append(d.Args, "--noobaa-namespaces="+strings.Join(namespaces, ","))
	}
	c.Start()
	return stores
}

func (s *objectStore) path(resource, name string) string {
	group, ok := map[string]string{"noobaas": "/apis/noobaa.io/v1alpha1", "statefulsets": "/apis/apps/v1"}[resource]
	if !ok {
		group = "/api/v1"
	}
	return strings.TrimSuffix(group+"/namespaces/"+s.namespace+"/"+resource+"/"+name, "/")
}

func (s *objectStore) post(path, format string, args ...any) {
	s.t.Helper()
	s.must(s.api.Request(http.MethodPost, path, json.RawMessage(fmt.Sprintf(format, args...)), nil))
}

func (s *objectStore) remove(resource string, names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.must(s.api.Request(http.MethodDelete, s.path(resource, name), nil, nil))
	}
}

func (s *objectStore) create() {
	s.t.Helper()
	s.post(s.path("noobaas", ""), `{"apiVersion":"noobaa.io/v1alpha1","kind":"NooBaa","metadata":{"name":%q}}`, s.name)
}

// setSpec replaces the whole spec.
func (s *objectStore) setSpec(spec string) {
	s.t.Helper()
	s.eventually(func() error {
		var object map[string]any
		if err := s.api.Get(s.path("noobaas", s.name), &object); err != nil {
			return err
		}
		object["spec"] = json.RawMessage(spec)
		return s.api.Request(http.MethodPut, s.path("noobaas", s.name), object, nil)
	})
}

func (s *objectStore) startPod() {
	s.t.Helper()
	s.post(s.path("pods", ""), `{"metadata":{"name":"noobaa-core-0","labels":{"noobaa-mgmt":"noobaa","noobaa-s3":"noobaa"}},
		"spec":{"containers":[{"name":"core","image":"core"}]}}`)
	s.patch(s.path("pods", "noobaa-core-0/status"), fmt.Sprintf(
		`{"status":{"phase":"Running","podIP":"%s","hostIP":"%s","conditions":[{"type":"Ready","status":"True"}]}}`, s.pod.Addr, s.nodes[0].Addr))
}

func (s *objectStore) noobaa() (object noobaav1.NooBaa) {
	s.t.Helper()
	s.must(s.api.Get(s.path("noobaas", s.name), &object))
	return object
}

func (s *objectStore) statefulSet() (set appsv1.StatefulSet) {
	s.t.Helper()
	s.must(s.api.Get(s.path("statefulsets", "noobaa-core"), &set))
	return set
}

func (s *objectStore) service(name string) (service corev1.Service) {
	s.t.Helper()
	s.must(s.api.Get(s.path("services", name), &service))
	return service
}

// secrets returns every value in the namespace, by Secret/key.
func (s *objectStore) secrets() map[string]string {
	s.t.Helper()
	var list corev1.SecretList
	s.must(s.api.Get(s.path("secrets", ""), &list))
	values := map[string]string{}
	for _, secret := range list.Items {
		for key, value := range secret.Data {
			values[secret.Name+"/"+key] = string(value)
		}
	}
	return values
}

func noDifference[T any](want T, got func() T) func() error {
	return func() error {
		if diff := cmp.Diff(want, got(), cmpopts.EquateEmpty()); diff != "" {
			return fmt.Errorf("-want +got:\n%s", diff)
		}
		return nil
	}
}

// is checks the phase of the latest generation, and that the four conditions go with it.
func (s *objectStore) is(phase noobaav1.Phase, reason, text string) func() error {
	want, ok := map[noobaav1.Phase]string{
		"Ready":    "Available=True Progressing=False Degraded=False Upgradeable=True ",
		"Rejected": "Available=Unknown Progressing=False Degraded=True Upgradeable=Unknown ",
	}[phase]
	if !ok {
		want = "Available=False Progressing=True Degraded=False Upgradeable=False "
	}
	return func() error {
		object, got := s.noobaa(), ""
		for _, c := range object.Status.Conditions {
			if c.Reason == reason && strings.Contains(c.Message, text) {
				got += fmt.Sprintf("%s=%s ", c.Type, c.Status)
			}
		}
		if status := object.Status; status.Phase != phase || status.ObservedGeneration != object.Generation || got != want {
			return fmt.Errorf("want %s (%s, %q) at generation %d, got %s at %d with %+v", phase, reason, text, object.Generation,
				status.Phase, status.ObservedGeneration, status.Conditions)
		}
		return nil
	}
}

func (s *objectStore) isReady() error { return s.is("Ready", "SystemPhaseReady", "")() }

func (s *objectStore) hasEvent(kind, reason, text string) func() error {
	return func() error {
		var events corev1.EventList
		err := s.api.Get(s.path("events", "")+"?fieldSelector=involvedObject.kind=NooBaa,involvedObject.name="+s.name, &events)
		if err == nil && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
			return e.Type == kind && e.Reason == reason && strings.Contains(e.Message, text)
		}) {
			err = fmt.Errorf("no %s Event %s with %q among %d", kind, reason, text, len(events.Items))
		}
		return err
	}
}

func (s *objectStore) waitRejected(reason, text string) {
	s.t.Helper()
	s.eventually(s.is("Rejected", reason, text), s.hasEvent("Warning", reason, text))
}

// adminWorks checks that the admin's Secret holds what the core accepts, and that status points to it.
func (s *objectStore) adminWorks() error {
	system, values, ref := s.core.System(), s.secrets(), s.noobaa().Status.Accounts.Admin.SecretRef
	if !slices.Contains(system.Tokens, values["noobaa-operator/auth_token"]) || ref.Namespace != s.namespace {
		return fmt.Errorf("the saved token is not the core's, or the secretRef %v is wrong", ref)
	}
	return noDifference([]string{"noobaa", "admin@noobaa.io", system.Password, system.AccessKey, system.SecretKey}, func() (got []string) {
		for _, key := range []string{"system", "email", "password", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} {
			got = append(got, values[ref.Name+"/"+key])
		}
		return got
	})()
}

// ownedByIt checks that the garbage collector would take the StatefulSet and the Services with this NooBaa, and no Secret.
func (s *objectStore) ownedByIt() error {
	uid := s.noobaa().UID
	for resource, count := range map[string]int{"statefulsets": 1, "services": 2, "secrets": 3} {
		var list metav1.PartialObjectMetadataList
		if err := s.api.Get(s.path(resource, "")+"?labelSelector=app=noobaa", &list); err != nil || len(list.Items) != count {
			return fmt.Errorf("%d %s, want %d: %w", len(list.Items), resource, count, err)
		}
		for _, item := range list.Items {
			owners := item.OwnerReferences
			if resource == "secrets" && len(owners) > 0 || resource != "secrets" && (len(owners) != 1 || owners[0].UID != uid) {
				return fmt.Errorf("%s has the owners %v", item.Name, owners)
			}
		}
	}
	return nil
}

// wantNoLeak looks for the secret values in the logs, the daemons' status, the NooBaa and its Events.
func (s *objectStore) wantNoLeak() {
	s.t.Helper()
	public := s.api.Kubectl("get", "noobaas,events,statefulsets", "--all-namespaces", "-o", "json")
	for _, d := range s.Daemons {
		public += d.Logs() + string(d.Status().JSON)
	}
	for key, value := range s.secrets() {
		if !strings.HasSuffix(key, "/system") && !strings.HasSuffix(key, "/email") && strings.Contains(public, value) {
			s.t.Errorf("%s has leaked", key)
		}
	}
}

// runReadme runs the readme's commands that contain the text, and returns what they print.
func (s *objectStore) runReadme(text string) string {
	s.t.Helper()
	script := "set -e\n"
	for line := range strings.Lines(s.noobaa().Status.Readme) {
		if strings.HasPrefix(line, "    kubectl") && strings.Contains(line, text) {
			script += line
		}
	}
	cmd := exec.Command("sh", "-c", script)
	cmd.Env = append(s.api.Env(), "KUBE_EDITOR=cat")
	out, err := s.api.Host.Output(cmd)
	s.must(err)
	return out
}

func (s *objectStore) wantText(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// moveLease ends the Lease's holder, and starts it again once another has it.
func (s *objectStore) moveLease(end func(*lab.Daemon)) {
	s.t.Helper()
	old := s.leaseHolder()
	end(s.On(old))
	s.eventually(func() error {
		if holder := s.leaseHolder(); holder == nil || holder == old {
			return fmt.Errorf("the Lease is with %v", holder)
		}
		return nil
	})
	s.On(old).Start()
}
