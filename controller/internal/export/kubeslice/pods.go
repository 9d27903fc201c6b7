package kubeslice

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"holdfast.dev/holdfast/controller/internal/frame"
)

// podIndex leads from an export to its pods and back, without a pass over all of either.
//
// Both are filed under tags. A pod has its namespace's tag, and one for each label. An export has those of the
// requirement that fewest pods meet, or its namespace's if no requirement names a value.
type podIndex struct {
	view   *frame.View[*corev1.Pod]
	tagged func(tag string) []*corev1.Pod

	mu      sync.Mutex
	tags    map[frame.Key][]string
	exports map[string]map[frame.Key]labels.Selector // by tag
}

func newPodIndex() *podIndex {
	return &podIndex{tags: map[frame.Key][]string{}, exports: map[string]map[frame.Key]labels.Selector{}}
}

func (x *podIndex) watch(ctx context.Context, env *frame.Env, onChange func(*corev1.Pod)) {
	x.view = frame.Pods.Watch(ctx, env, frame.Scope{}, onChange)
	x.tagged = x.view.Index("tag", tagsOf)
}

func tag(namespace, key, value string) string { return namespace + "/" + key + "=" + value }

func tagsOf(pod *corev1.Pod) []string {
	tags := []string{pod.Namespace}
	for key, value := range pod.Labels {
		tags = append(tags, tag(pod.Namespace, key, value))
	}
	return tags
}

// concerned visits each export that selects a pod.
func (x *podIndex) concerned(pod *corev1.Pod, visit func(frame.Key)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, tag := range tagsOf(pod) {
		for key, selector := range x.exports[tag] {
			if selector.Matches(labels.Set(pod.Labels)) {
				visit(key)
			}
		}
	}
}

// selected returns an export's pods by name, and files the export first, so that no change is missed.
func (x *podIndex) selected(key frame.Key, selector labels.Selector) []*corev1.Pod {
	tags := x.narrowest(key.Namespace, selector)
	x.file(key, tags, selector)
	pods := slices.DeleteFunc(x.under(tags), func(pod *corev1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(pods, func(a, b *corev1.Pod) bool { return a.Name == b.Name }) // one may move between two lookups
}

func (x *podIndex) narrowest(namespace string, selector labels.Selector) []string {
	best, fewest := []string{namespace}, -1
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if r.Operator() != selection.In {
			continue
		}
		var tags []string
		for value := range r.Values() {
			tags = append(tags, tag(namespace, r.Key(), value))
		}
		if count := len(x.under(tags)); fewest < 0 || count < fewest {
			best, fewest = tags, count
		}
	}
	return best
}

func (x *podIndex) under(tags []string) (pods []*corev1.Pod) {
	for _, tag := range tags {
		pods = append(pods, x.tagged(tag)...)
	}
	return pods
}

func (x *podIndex) forget(key frame.Key) { x.file(key, nil, nil) }

func (x *podIndex) file(key frame.Key, tags []string, selector labels.Selector) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, tag := range x.tags[key] {
		if delete(x.exports[tag], key); len(x.exports[tag]) == 0 {
			delete(x.exports, tag)
		}
	}
	if x.tags[key] = tags; tags == nil {
		delete(x.tags, key)
	}
	for _, tag := range tags {
		if x.exports[tag] == nil {
			x.exports[tag] = map[frame.Key]labels.Selector{}
		}
		x.exports[tag][key] = selector
	}
}
