package noobaa

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"holdfast.dev/holdfast/controller/api/noobaa/v1alpha1"
)

// reason is shared by the four conditions, and by the Event.
type reason string

const (
	reasonInProgress          reason = "TemporaryError"
	reasonReady               reason = "SystemPhaseReady"
	reasonInvalidName         reason = "InvalidSystemName"
	reasonInvalidImage        reason = "InvalidImage"
	reasonInvalidImageVersion reason = "InvalidImageVersion"
	reasonInvalidSpec         reason = "InvalidSpec"
	reasonNamespaceNotServed  reason = "NamespaceNotServed"
	reasonStorageClassInUse   reason = "StorageClassInUse"
	reasonSecretMissing       reason = "SecretMissing"
	reasonNameTaken           reason = "NameTaken"
)

// rejection is trouble that only the user can end.
type rejection struct {
	reason  reason
	message string
}

func (r rejection) Error() string { return r.message }

func reject(why reason, format string, args ...any) error {
	return rejection{why, fmt.Sprintf(format, args...)}
}

// state is where a pass stopped, and why.
type state struct {
	phase   v1alpha1.Phase
	reason  reason
	message string
	warning bool
}

var (
	configuring = waiting(v1alpha1.PhaseConfiguring, "setting up the admin account")
	ready       = state{phase: v1alpha1.PhaseReady, reason: reasonReady, message: "the system is ready"}
)

func waiting(phase v1alpha1.Phase, message string) state {
	return state{phase: phase, reason: reasonInProgress, message: message}
}

func stoppedBy(phase v1alpha1.Phase, err error) state {
	if r, ok := errors.AsType[rejection](err); ok {
		return state{v1alpha1.PhaseRejected, r.reason, r.message, true}
	}
	return state{phase, reasonInProgress, err.Error(), true}
}

// conditions keeps the times of what has not changed, so that a steady system is never written to.
func (s state) conditions(before []v1alpha1.Condition, now metav1.Time) (conditions []v1alpha1.Condition) {
	const yes, no, unknown = metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown
	statuses := []metav1.ConditionStatus{no, yes, no, no}
	switch s.phase {
	case v1alpha1.PhaseReady:
		statuses = []metav1.ConditionStatus{yes, no, no, yes}
	case v1alpha1.PhaseRejected:
		statuses = []metav1.ConditionStatus{unknown, no, yes, unknown}
	default:
	}
	for i, kind := range []string{"Available", "Progressing", "Degraded", "Upgradeable"} {
		c := v1alpha1.Condition{
			Type: kind, Status: statuses[i], Reason: string(s.reason), Message: s.message, LastHeartbeatTime: now, LastTransitionTime: now,
		}
		if at := slices.IndexFunc(before, func(old v1alpha1.Condition) bool { return old.Type == kind && old.Status == c.Status }); at >= 0 {
			old := before[at]
			c.LastTransitionTime = old.LastTransitionTime
			if old.Reason == c.Reason && old.Message == c.Message {
				c.LastHeartbeatTime = old.LastHeartbeatTime
			}
		}
		conditions = append(conditions, c)
	}
	return conditions
}

// httpsPortOf returns the zero port if the Service has none.
func httpsPortOf(service *corev1.Service) corev1.ServicePort {
	for _, port := range service.Spec.Ports {
		if port.Port == httpsPort {
			return port
		}
	}
	return corev1.ServicePort{}
}

// runningPods returns those that a Service selects, by name.
func runningPods(service *corev1.Service, pods []*corev1.Pod) []*corev1.Pod {
	selector := labels.SelectorFromSet(service.Spec.Selector)
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return selector.Empty() || !selector.Matches(labels.Set(pod.Labels)) || pod.Status.Phase != corev1.PodRunning
	})
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

func addressesOf(service *corev1.Service, pods []*corev1.Pod) (a v1alpha1.Addresses) {
	if service == nil {
		return a
	}
	add := func(list *[]string, host string, port int32) {
		url := "https://" + net.JoinHostPort(host, strconv.Itoa(int(port)))
		if host != "" && port != 0 && !slices.Contains(*list, url) {
			*list = append(*list, url)
		}
	}
	port := httpsPortOf(service)
	for _, pod := range runningPods(service, pods) {
		add(&a.NodePorts, pod.Status.HostIP, port.NodePort)
		add(&a.PodPorts, pod.Status.PodIP, port.TargetPort.IntVal)
	}
	if ip := service.Spec.ClusterIP; ip != "" && ip != corev1.ClusterIPNone {
		add(&a.InternalIP, ip, port.Port)
		add(&a.InternalDNS, service.Name+"."+service.Namespace, port.Port)
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		add(&a.ExternalIP, ingress.IP, port.Port)
		add(&a.ExternalDNS, ingress.Hostname, port.Port)
	}
	for _, ip := range service.Spec.ExternalIPs {
		add(&a.ExternalIP, ip, port.Port)
	}
	return a
}

const (
	inspection = `
See its conditions and events:

    kubectl -n <namespace> get noobaa <name> -o yaml
    kubectl -n <namespace> get events --field-selector involvedObject.kind=NooBaa,involvedObject.name=<name>
`
	readmeInProgress = "This NooBaa is not ready yet.\n" + inspection + `
Wait until it is:

    kubectl -n <namespace> wait noobaa/<name> --for=condition=Available --timeout=10m
`
	readmeRejected = "ERROR: this NooBaa was rejected. Nothing of it is changed or removed meanwhile.\n" + inspection + `
Their message says what to correct. To edit the spec:

    kubectl -n <namespace> edit noobaa <name>
`
	readmeReady = `Welcome to NooBaa. status.services lists its addresses.

Read the admin's email, password and S3 keys:

    kubectl -n <namespace> get secret noobaa-admin -o go-template='{{range $key, $value := .data}}{{$key}}: {{base64decode $value}}{{"\n"}}{{end}}'

Forward the console to https://localhost:11443, and S3 to https://localhost:10443:

    kubectl -n <namespace> port-forward service/noobaa-mgmt 11443:443 &
    kubectl -n <namespace> port-forward service/s3 10443:443 &

Then list the buckets:

    noobaa_secret() { kubectl -n <namespace> get secret noobaa-admin -o go-template="{{base64decode .data.$1}}"; }
    alias s3='AWS_ACCESS_KEY_ID=$(noobaa_secret AWS_ACCESS_KEY_ID) AWS_SECRET_ACCESS_KEY=$(noobaa_secret AWS_SECRET_ACCESS_KEY) aws --endpoint-url https://localhost:10443 --no-verify-ssl s3'
    s3 ls
`
)

// readme quotes nothing of the spec. The API server allows no name that a shell would interpret.
func readme(phase v1alpha1.Phase, namespace, name string) string {
	forms := map[v1alpha1.Phase]string{v1alpha1.PhaseReady: readmeReady, v1alpha1.PhaseRejected: readmeRejected}
	return strings.NewReplacer("<namespace>", namespace, "<name>", name).Replace(cmp.Or(forms[phase], readmeInProgress))
}
