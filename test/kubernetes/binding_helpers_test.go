package kubernetes

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/controller/api/devops/v1beta1"
	"holdfast.dev/holdfast/test/internal/lab"
)

const dnsPort = 7953

// bindingStory is a cluster in which the test plays the kubelet. Objects are named "namespace/name".
type bindingStory struct{ *cluster }

func (s bindingStory) path(group, resource, object string) string {
	space, name, _ := strings.Cut(object, "/")
	return strings.TrimSuffix(fmt.Sprintf("/%s/namespaces/%s/%s/%s", group, space, resource, name), "/")
}

func (s bindingStory) bindingPath(object string) string {
	return s.path("apis/devops.go17/v1beta1", "accessbindings", object)
}

func (s bindingStory) deploymentPath(object string) string {
	return s.path("apis/apps/v1", "deployments", object)
}

func (s bindingStory) servicePath(object string) string { return s.path("api/v1", "services", object) }

// create makes the object at a path, from YAML in which the first verb stands for its name.
func (s bindingStory) create(path, format string, arguments ...any) {
	s.t.Helper()
	i := strings.LastIndex(path, "/")
	body, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, append([]any{path[i+1:]}, arguments...)...))
	s.must(err)
	s.must(s.api.Request(http.MethodPost, path[:i], json.RawMessage(body), nil))
}

func (s bindingStory) remove(path string) {
	s.t.Helper()
	s.must(s.api.Request(http.MethodDelete, path, nil, nil))
}

func (s bindingStory) bind(object, spec string) {
	s.t.Helper()
	s.create(s.bindingPath(object), "{apiVersion: devops.go17/v1beta1, kind: AccessBinding, metadata: {name: %s}, spec: {%s}}", spec)
}

// deploy makes a Deployment whose pods have its name as their label app. An empty selector matches that label.
func (s bindingStory) deploy(object, selector, ports string) {
	s.t.Helper()
	if _, name, _ := strings.Cut(object, "/"); selector == "" {
		selector = "matchLabels: {app: " + name + "}"
	}
	s.create(s.deploymentPath(object), `{metadata: {name: %s}, spec: {selector: {%s},
		template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, image: none, ports: [%[3]s]}]}}}}`, selector, ports)
}

func (s bindingStory) runPod(object, app, ip string) {
	s.t.Helper()
	path := s.path("api/v1", "pods", object)
	s.create(path, "{metadata: {name: %s, labels: {app: %s}}, spec: {containers: [{name: c, image: none}]}}", app)
	s.patch(path+"/status", fmt.Sprintf(`{"status":{"podIP":%q,"podIPs":[{"ip":%[1]q}],"conditions":[{"type":"Ready","status":"True"}]}}`, ip))
}

func (s bindingStory) failProbe(pod string) {
	s.t.Helper()
	s.patch(s.path("api/v1", "pods", pod)+"/status", `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`)
}

func (s bindingStory) consent(deployment, list string) {
	s.t.Helper()
	s.patch(s.deploymentPath(deployment), fmt.Sprintf(`{"metadata":{"annotations":{"holdfast.dev/allow-bindings-from":%q}}}`, list))
}

func (s bindingStory) status(object string) v1beta1.AccessBindingStatus {
	s.t.Helper()
	var binding v1beta1.AccessBinding
	s.must(s.api.Get(s.bindingPath(object), &binding))
	return binding.Status
}

// is checks a binding's stage, and that its message and an Event have the text.
func (s bindingStory) is(object string, stage v1beta1.Stage, text string) func() error {
	return func() error {
		if got := s.status(object); got.Stage != stage || !strings.Contains(got.Message, text) {
			return fmt.Errorf("%s is %+v, want %s with %q", object, got, stage, text)
		}
		if !slices.ContainsFunc(s.eventsOf(object), func(e corev1.Event) bool { return strings.Contains(e.Message, text) }) {
			return fmt.Errorf("%s has no Event with %q", object, text)
		}
		return nil
	}
}

func (s bindingStory) eventsOf(object string) []corev1.Event {
	s.t.Helper()
	var events corev1.EventList
	space, name, _ := strings.Cut(object, "/")
	s.must(s.api.Get(s.path("api/v1", "events", space)+"?fieldSelector=involvedObject.kind=AccessBinding,involvedObject.name="+name, &events))
	return events.Items
}

func (s bindingStory) readyAt(object, accessURL, serviceURL string) func() error {
	return func() error {
		if got := s.status(object); got.Stage != v1beta1.StageReady || got.AccessURL != accessURL || got.ServiceURL != serviceURL {
			return fmt.Errorf("%s is %+v, want it Ready at %s and %s", object, got, accessURL, serviceURL)
		}
		return nil
	}
}

// serviceOf returns the Service that was made for a binding, wherever it is.
func (s bindingStory) serviceOf(binding string) (corev1.Service, error) {
	var all corev1.ServiceList
	err := s.api.Get("/api/v1/services", &all)
	own := slices.DeleteFunc(all.Items, func(service corev1.Service) bool { return !madeFor(binding, service.ObjectMeta) })
	if err != nil || len(own) != 1 {
		return corev1.Service{}, fmt.Errorf("%s has %d Services (%w)", binding, len(own), err)
	}
	return own[0], nil
}

func madeFor(binding string, object metav1.ObjectMeta) bool {
	return object.Annotations["holdfast.dev/owner"] == "AccessBinding/"+binding
}

func (s bindingStory) addressOf(binding string) netip.Addr {
	s.t.Helper()
	service, err := s.serviceOf(binding)
	s.must(err)
	return netip.MustParseAddr(service.Status.LoadBalancer.Ingress[0].IP)
}

// serves checks a Service's selector, ports and pool, as in "map[app:web] [http:80/TCP] lent".
func (s bindingStory) serves(binding, want string) func() error {
	return func() error {
		service, err := s.serviceOf(binding)
		var ports []string
		for _, p := range service.Spec.Ports {
			if ports = append(ports, fmt.Sprintf("%s:%d/%s", p.Name, p.Port, p.Protocol)); p.TargetPort.IntVal != p.Port {
				return fmt.Errorf("port %d leads to %s", p.Port, &p.TargetPort)
			}
		}
		got := strings.TrimSpace(fmt.Sprintln(service.Spec.Selector, ports, service.Annotations["holdfast.dev/pool"]))
		if err == nil && (got != want || service.Spec.Type != corev1.ServiceTypeLoadBalancer) {
			err = fmt.Errorf("the Service is a %s with %s, want %s", service.Spec.Type, got, want)
		}
		return err
	}
}

// endpointsAre checks the endpoints that were written for a binding, each as "IP:port ready".
func (s bindingStory) endpointsAre(binding string, want ...string) func() error {
	return func() error {
		var all discoveryv1.EndpointSliceList
		s.must(s.api.Get("/apis/discovery.k8s.io/v1/endpointslices", &all))
		var got []string
		for _, slice := range all.Items {
			for _, endpoint := range slice.Endpoints {
				if madeFor(binding, slice.ObjectMeta) {
					got = append(got, fmt.Sprintf("%s:%d %t", endpoint.Addresses[0], *slice.Ports[0].Port, *endpoint.Conditions.Ready))
				}
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("%s has the endpoints %v, want %v", binding, got, want)
		}
		return nil
	}
}

func (s bindingStory) nothingMadeFor(binding string) func() error {
	return func() error {
		for _, path := range []string{"/api/v1/services", "/apis/discovery.k8s.io/v1/endpointslices"} {
			var all metav1.PartialObjectMetadataList
			s.must(s.api.Get(path, &all))
			for _, object := range all.Items {
				if madeFor(binding, object.ObjectMeta) {
					return fmt.Errorf("%s/%s is still in %s", object.Namespace, object.Name, path)
				}
			}
		}
		return nil
	}
}

// resolves checks every running daemon, over both transports. The zero address stands for NXDOMAIN.
func (s bindingStory) resolves(name string, want netip.Addr) func() error {
	return func() error {
		for _, d := range s.Daemons {
			for _, network := range []string{"udp", "tcp"} {
				if !d.Running() {
					continue
				}
				if got, err := s.client.Resolve(network, netip.AddrPortFrom(d.Host.Addr, dnsPort), name); err != nil || got != want {
					return fmt.Errorf("%s over %s gives %v for %s, want %v (%w)", d.Host, network, got, name, want, err)
				}
			}
		}
		return nil
	}
}

func (s bindingStory) leader() *lab.Daemon {
	s.t.Helper()
	var holder *lab.Host
	s.eventually(func() error {
		if holder = s.leaseHolder(); holder == nil || !s.On(holder).Running() {
			return fmt.Errorf("the Lease is held by %v", holder)
		}
		return nil
	})
	return s.On(holder)
}

func (s bindingStory) noWarnings() error {
	for _, d := range s.Daemons {
		if status := d.Status(); len(status.Warnings) > 0 {
			return fmt.Errorf("%s warns of %v", d.Host, status.Warnings)
		}
	}
	return nil
}
