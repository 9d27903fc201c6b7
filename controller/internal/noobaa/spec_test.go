package noobaa

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/api/noobaa/v1alpha1"
)

func TestCoreImages(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("0", 64)
	for image, want := range map[string]string{
		"noobaa/noobaa-core:5": "", "noobaa/noobaa-core:5.0.0": "", "noobaa/noobaa-core:v5.10-rc1": "", "noobaa/noobaa-core:5" + digest: "",
		"noobaa/noobaa-core": "custom", "noobaa/noobaa-core:master": "custom", "noobaa/noobaa-core" + digest: "custom",
		"example.com:5000/noobaa/noobaa-core:4": "custom",
		"noobaa/noobaa-core:4.99":               "InvalidImageVersion", "noobaa/noobaa-core:50": "InvalidImageVersion", "noobaa/noobaa-core:6" + digest: "InvalidImageVersion",
		"noobaa/Core": "InvalidImage", "my core": "InvalidImage", "core:$(X)": "InvalidImage", "core@sha256:0": "InvalidImage",
	} {
		custom, err := checkCoreImage(image)
		r, _ := errors.AsType[rejection](err)
		got := string(r.reason)
		if custom {
			got = "custom"
		}
		if got != want {
			t.Errorf("%q is %q, want %q", image, got, want)
		}
	}
}

func TestBadSpecsNameTheirField(t *testing.T) {
	for text, want := range map[string]string{
		`{"image":"\u001b[2J"}`: `spec.image: "\x1b[2J"`,
		`{"coreResources":{"requests":{"cpu":2},"limits":{"cpu":"1"}}}`: "spec.coreResources.requests.cpu: 2 is above the limit of 1",
		`{"coreResources":{"requests":{"cpu":-1}}}`:                     "spec.coreResources.requests.cpu:",
		`{"coreResources":{"requests":{"cpu":{}}}}`:                     "spec.coreResources.requests.cpu:",
		`{"coreResources":{"requests":{"cpu":"1e-999999999"}}}`:         "spec.coreResources.requests.cpu:",
		`{"mongoResources":{"limits":{"ram":"1Gi"}}}`:                   `spec.mongoResources.limits: "ram"`,
		`{"coreResources":{"requests":{"example.com/gpu":1}}}`:          "spec.coreResources.requests.example.com/gpu: needs an equal limit",
		`{"mongoResources":{"limits":[]}}`:                              "spec.mongoResources:",
		`{"imagePullSecret":{"name":"A B"}}`:                            "spec.imagePullSecret.name:",
		`{"tolerations":[{}]}`:                                          "spec.tolerations[0].key:",
		`{"tolerations":[{"key":"a b"}]}`:                               "spec.tolerations[0].key:",
		`{"tolerations":[{"key":"a","operator":"In"}]}`:                 "spec.tolerations[0].operator:",
		`{"tolerations":[{"operator":"Exists","value":"b"}]}`:           "spec.tolerations[0].value:",
		`{"tolerations":[{"key":"a","value":"b c"}]}`:                   "spec.tolerations[0].value:",
		`{"tolerations":[{"key":"a","tolerationSeconds":1}]}`:           "spec.tolerations[0].tolerationSeconds:",
		`{"tolerations":[{"key":true}]}`:                                "spec.tolerations[0]:",
	} {
		var object v1alpha1.NooBaa
		if err := json.Unmarshal([]byte(`{"status":{"relatedObjects":[{"name":1}]},"spec":`+text+`}`), &object); err != nil {
			t.Fatalf("%s would stop the whole list: %v", text, err)
		}
		if _, err := readSpec(object.Spec); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", text, err, want)
		}
	}
}

func TestConditionTimes(t *testing.T) {
	at := func(second int64) metav1.Time { return metav1.NewTime(time.Unix(second, 0)) }
	var conditions []v1alpha1.Condition
	for i, step := range []struct {
		now                            state
		heartbeat, available, degraded int64
	}{{waiting(v1alpha1.PhaseConnecting, "a"), 0, 0, 0}, {configuring, 1, 0, 0}, {ready, 2, 2, 0}, {ready, 2, 2, 0}} {
		conditions = step.now.conditions(conditions, at(int64(i)))
		if conditions[0].LastHeartbeatTime != at(step.heartbeat) || conditions[0].LastTransitionTime != at(step.available) ||
			conditions[2].LastTransitionTime != at(step.degraded) {
			t.Errorf("step %d gives %+v", i, conditions)
		}
	}
}

func TestAnOutdatedPodIsNotServing(t *testing.T) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{appsv1.StatefulSetRevisionLabel: "one"}},
		Status:     corev1.PodStatus{PodIP: "192.0.2.1", Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	for _, c := range []struct {
		seen     int64
		revision string
		serving  bool
	}{{2, "one", true}, {1, "one", false}, {2, "two", false}} {
		set := &appsv1.StatefulSet{
			ObjectMeta: metav1.ObjectMeta{Generation: 2}, Status: appsv1.StatefulSetStatus{ObservedGeneration: c.seen, UpdateRevision: c.revision},
		}
		if got := servingPod(set, []*corev1.Pod{pod}) != nil; got != c.serving {
			t.Errorf("%+v gives %t", c, got)
		}
	}
}
