package kubernetes

import (
	"fmt"
	"testing"

	noobaav1 "holdfast.dev/holdfast/controller/api/noobaa/v1alpha1"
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
	namespaces := []string{"noobaa"}
	for _, c := range cases {
		namespaces = append(namespaces, c.namespace)
	}
	stores := startObjectStores(t, namespaces...)
	healthy, stores := stores[0], stores[1:]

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
	healthy.moveLease()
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
	s.nothingForbidden()
}
