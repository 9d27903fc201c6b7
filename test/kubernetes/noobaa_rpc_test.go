package kubernetes

import (
	"fmt"
	"testing"

	noobaav1 "holdfast.dev/holdfast/controller/api/noobaa/v1alpha1"
	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/test/internal/noobaacore"
)

func (s *objectStore) called(method string, times int) func() error {
	return func() error {
		if calls := s.core.Calls(method); calls < times {
			return fmt.Errorf("%s was called %d times, want %d", method, calls, times)
		}
		return nil
	}
}

func TestNooBaaInterrupted(t *testing.T) {
	cases := []struct {
		namespace, method string
		fault             noobaacore.Fault
		phase             noobaav1.Phase
		// creations is how often create_system is called in all.
		creations int
	}{
		{"hung-read", "read_auth", noobaacore.Hang, "Connecting", 1},
		{"hung-login", "create_auth", noobaacore.Hang, "Configuring", 1},
		{"hung-create", "create_system", noobaacore.Hang, "Configuring", 2},
		{"lost-create", "create_system", noobaacore.LoseAnswer, "Configuring", 1},
		{"lost-list", "list_accounts", noobaacore.LoseAnswer, "Configuring", 1},
		{"failed-login", "create_auth", noobaacore.Fail, "Configuring", 1},
		{"failed-list", "list_accounts", noobaacore.Fail, "Configuring", 1},
	}
	namespaces := []string{"noobaa", withoutRights}
	for _, c := range cases {
		namespaces = append(namespaces, c.namespace)
	}
	stores := startObjectStores(t, namespaces...)
	healthy, inherited, stores := stores[0], stores[1], stores[2:]
	inherited.create()

	healthy.step("a system is stuck at each call")
	passwords := map[string]string{}
	for i, s := range stores {
		s.core.SetFaults(map[string]noobaacore.Fault{cases[i].method: cases[i].fault})
		s.create()
		s.startPod()
	}
	for i, s := range stores {
		s.eventually(s.called(cases[i].method, 1), s.is(cases[i].phase, "TemporaryError", ""))
		if cases[i].fault == noobaacore.Fail {
			s.eventually(s.hasEvent("Warning", "TemporaryError", cases[i].method+" at "))
			s.wantNoLeak() // the core's error quotes the request
		}
		passwords[s.namespace] = s.secrets()["noobaa-operator/password"]
	}

	healthy.step("which holds up neither another system nor its own repairs")
	healthy.create()
	healthy.startPod()
	healthy.eventually(healthy.isReady, healthy.adminWorks)
	stuck := stores[2]
	stuck.remove("services", "s3")
	stuck.eventually(func() error { return stuck.api.Get(stuck.path("services", "s3"), nil) })

	healthy.step("the next holder of the Lease finishes each, with the first password")
	for _, s := range stores {
		s.core.SetFaults(nil) // the calls that hang go on hanging
	}
	healthy.moveLease((*lab.Daemon).Kill)
	for i, s := range stores {
		s.eventually(s.isReady, s.adminWorks)
		if s.core.System().Password != passwords[s.namespace] || s.core.Calls("create_system") != cases[i].creations {
			t.Errorf("%s has another password, or %d calls of create_system", s.namespace, s.core.Calls("create_system"))
		}
	}

	s := healthy
	restartPod := func(change func(*noobaacore.System)) {
		s.remove("pods", "noobaa-core-0")
		s.eventually(s.is("Connecting", "TemporaryError", "pod"))
		system := s.core.System()
		change(&system)
		s.core.SetSystem(system)
		s.startPod()
	}
	s.step("a password that was changed in the console is asked for")
	restartPod(func(system *noobaacore.System) { system.Password, system.Tokens = "changed in the console", nil })
	s.eventually(s.is("Configuring", "TemporaryError", "password in the Secret noobaa-operator"))
	s.patch(s.path("secrets", "noobaa-operator"), `{"stringData":{"password":"changed in the console"}}`)
	s.eventually(s.isReady, s.adminWorks)

	s.step("emptied volumes get a new system, and the admin's Secret its keys")
	restartPod(func(system *noobaacore.System) { *system = noobaacore.System{} })
	s.eventually(s.isReady, s.adminWorks)
	s.wantNoLeak()

	inherited.testInheritance()
}

func (s *objectStore) testInheritance() {
	s.step("a listed namespace without rights says so")
	s.eventually(s.is("Verifying", "TemporaryError", "missing right"), s.hasEvent("Warning", "TemporaryError", s.namespace))

	s.step("with them, a system of the original operator carries on")
	owner := fmt.Sprintf(`"labels":{"app":"noobaa"},"ownerReferences":[{"apiVersion":"noobaa.io/v1alpha1","kind":"NooBaa","name":"noobaa","uid":%q,"controller":true}]`,
		s.noobaa().UID)
	s.post(s.path("secrets", ""), `{"metadata":{"name":"noobaa-server",%s},"stringData":{"jwt":"the old jwt","server_secret":"0a0b0c0d"}}`, owner)
	s.post(s.path("secrets", ""), `{"metadata":{"name":"noobaa-operator",%s},"stringData":{"email":"admin@noobaa.io","password":"the old password"}}`, owner)
	s.post(s.path("statefulsets", ""), `{"metadata":{"name":"noobaa-core",%s},"spec":{"serviceName":"noobaa-mgmt",
		"selector":{"matchLabels":{"noobaa-core":"noobaa"}},"volumeClaimTemplates":[{"metadata":{"name":"logdir"},"spec":%[2]s},{"metadata":{"name":"mongo-datadir"},"spec":%[2]s}],
		"template":{"metadata":{"labels":{"noobaa-core":"noobaa"}},"spec":{"serviceAccountName":"noobaa-operator","tolerations":[{"operator":"Exists"}],
		"containers":[{"name":"noobaa-server","image":"old"}]}}}}`, owner, `{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}`)
	s.core.SetSystem(noobaacore.System{Name: "noobaa", Email: "admin@noobaa.io", Password: "the old password", AccessKey: "old access", SecretKey: "old secret"})
	s.startPod()
	uid := s.statefulSet().UID
	s.post(s.path("resourcequotas", ""), `{"metadata":{"name":"none"},"spec":{"hard":{"services":"0"}}}`)
	s.patch(s.path("resourcequotas", "none/status"), `{"status":{"hard":{"services":"0"},"used":{"services":"0"}}}`)
	s.grantRights()
	s.eventually(s.is("Creating", "TemporaryError", "exceeded quota"))
	s.remove("resourcequotas", "none")
	s.eventually(s.isReady, s.adminWorks, s.ownedByIt)
	set := s.statefulSet()
	pod := set.Spec.Template.Spec
	s.must(noDifference([]any{uid, "default", 0, "the old jwt", 0}, func() []any {
		return []any{set.UID, pod.ServiceAccountName, len(pod.Tolerations), s.secrets()["noobaa-server/jwt"], s.core.Calls("create_system")}
	})())
}
