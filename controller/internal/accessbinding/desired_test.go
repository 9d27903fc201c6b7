package accessbinding

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"holdfast.dev/holdfast/controller/internal/frame"
)

func TestServiceNamesAreValidAndDistinct(t *testing.T) {
	long, seen := strings.Repeat("n", 62), map[string]bool{}
	for _, key := range []string{"shop/web", "edge/web", "other/web", "shop/a.b", "shop/a-b", "shop/1", "shop/" + long + "a", "shop/" + long + "b"} {
		var binding frame.Key
		binding.Namespace, binding.Name, _ = strings.Cut(key, "/")
		name := serviceName(binding, "shop")
		if faults := validation.IsDNS1035Label(name); len(faults) > 0 || seen[name] {
			t.Errorf("%s gets the name %s, which is taken or invalid: %v", key, name, faults)
		}
		seen[name] = true
	}
}

func TestPortsOfSeveralContainers(t *testing.T) {
	deployment := &appsv1.Deployment{}
	deployment.Spec.Template.Spec = corev1.PodSpec{
		Containers: []corev1.Container{
			{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 80}, {Name: "tcp-81", ContainerPort: 82}}},
			{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 81}, {ContainerPort: 80}, {ContainerPort: 80, Protocol: "UDP"}}},
		},
		InitContainers: []corev1.Container{
			{Ports: []corev1.ContainerPort{{Name: "setup", ContainerPort: 1}}},
			{Ports: []corev1.ContainerPort{{Name: "sidecar", ContainerPort: 2}}, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
		},
	}
	var got []string
	for _, port := range servicePorts(trimDeployment(deployment)) {
		got = append(got, fmt.Sprint(port.Name, "=", port.Port))
	}
	if want := []string{"http=80", "tcp-81=82", "tcp-81-1=81", "udp-80=80", "sidecar=2"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
