package kubeslice

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"holdfast.dev/holdfast/controller/internal/frame"
)

// counting is a selector that counts how often it is tried.
type counting struct {
	labels.Selector
	tries *int
}

func (c counting) Matches(l labels.Labels) bool {
	*c.tries++
	return c.Selector.Matches(l)
}

func TestAPodLeadsToItsExportsWithoutTryingTheOthers(t *testing.T) {
	const count = 1000
	index, byTag, tries := newPodIndex(), map[string][]*corev1.Pod{}, 0
	index.tagged = func(tag string) []*corev1.Pod { return byTag[tag] }
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		name := fmt.Sprint("part-", i)
		pods[i] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: map[string]string{"app": "all", "part": name}}}
		for _, tag := range tagsOf(pods[i]) {
			byTag[tag] = append(byTag[tag], pods[i])
		}
	}
	export := func(name string, spec *metav1.LabelSelector) int {
		selector, err := readSelector(spec)
		if err != nil {
			t.Fatal(err)
		}
		return len(index.selected(frame.Key{Namespace: "shop", Name: name}, counting{selector, &tries}))
	}
	for _, pod := range pods {
		if selected := export(pod.Name, &metav1.LabelSelector{MatchLabels: pod.Labels}); selected != 1 {
			t.Fatalf("%s selects %d pods", pod.Name, selected)
		}
	}
	if selected := export("any", &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "part", Operator: "Exists"}}}); selected != count {
		t.Errorf("an expression without values selects %d pods", selected)
	}

	tries = 0
	var concerned []string
	index.concerned(pods[7], func(key frame.Key) { concerned = append(concerned, key.Name) })
	if got := fmt.Sprint(concerned); got != "[any part-7]" || tries != 2 {
		t.Errorf("found %s in %d tries", got, tries)
	}
}
