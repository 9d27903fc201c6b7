package clusterconfig

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
)

// These limits and patterns are also in the schema.
const (
	maxInterfaceLength = 64
	maxPreferred       = 64
	maxNodeNameLength  = 253
)

var (
	// interfacePattern is what path.Match and a shell read alike.
	interfacePattern = regexp.MustCompile(`^([\w.@+*?-]|\[\^?(\w(-\w)?)+\])*$`)
	nodeNamePattern  = regexp.MustCompile(`^[^\s,]+$`)
)

// faults gathers the problems of one kind below a field.
type faults struct {
	like Problem
	into *[]Problem
}

func (f faults) within(field string) faults {
	f.like.Field += "." + field
	return f
}

func (f faults) add(field, value, message string) {
	problem := f.within(field).like
	problem.Value, problem.Message = value, message
	*f.into = append(*f.into, problem)
}

// checkSettings finds the faults in everything but a pool's addresses.
func checkSettings(name string, pool v1alpha1.VirtualIPPoolSpec) (problems []Problem) {
	f := faults{Problem{Code: InvalidPlacement, Pool: name, Field: poolField(name)}, &problems}
	for _, key := range slices.Sorted(maps.Keys(pool.NodeSelector)) {
		if len(validation.IsQualifiedName(key)) > 0 || len(validation.IsValidLabelValue(pool.NodeSelector[key])) > 0 {
			f.add("nodeSelector", key+"="+pool.NodeSelector[key], "is not a label that a node can have")
		}
	}
	for i, toleration := range pool.Tolerations {
		checkToleration(toleration, f.within(fmt.Sprintf("tolerations[%d]", i)))
	}
	if len(pool.Interface) > maxInterfaceLength || !interfacePattern.MatchString(pool.Interface) {
		f.add("interface", pool.Interface, "is neither an interface's name nor a pattern with *, ? or [0-9], such as en*")
	}
	checkPreferred(pool.PreferredNodes, f)
	if pool.Healthcheck != nil {
		f.like.Code = InvalidCheck
		checkHealthcheck(*pool.Healthcheck, f.within(checkSetting))
	}
	return problems
}

func checkToleration(t corev1.Toleration, f faults) {
	effects := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	switch exists := t.Operator == corev1.TolerationOpExists; {
	case !exists && t.Operator != "" && t.Operator != corev1.TolerationOpEqual:
		f.add("operator", string(t.Operator), "must be Equal or Exists")
	case !exists && t.Key == "":
		f.add("key", "", "may be empty only with operator Exists")
	case !slices.Contains(effects, t.Effect):
		f.add("effect", string(t.Effect), "must be NoSchedule, PreferNoSchedule or NoExecute")
	}
}

func noNodeName(text string) bool {
	return utf8.RuneCountInString(text) > maxNodeNameLength || !nodeNamePattern.MatchString(text)
}

func checkPreferred(nodes []string, f faults) {
	if len(nodes) > maxPreferred {
		f.add("preferredNodes", "", fmt.Sprintf("lists %d nodes, but the limit is %d", len(nodes), maxPreferred))
		return
	}
	for i, node := range nodes {
		if noNodeName(node) {
			f.add(fmt.Sprintf("preferredNodes[%d]", i), node, "is not a node's name; list each node by itself")
		}
	}
}

// UnknownPreferred returns a line for each preferred node that is not among the names. It is no Problem:
// nodes come and go, and the rest of the list works.
func (d Document) UnknownPreferred(names []string) (lines []string) {
	for _, name := range poolOrder(d.Pools) {
		for i, node := range d.Pools[name].PreferredNodes {
			if !slices.Contains(names, node) {
				field := fmt.Sprintf("%s.preferredNodes[%d]", poolField(name), i)
				lines = append(lines, Problem{Field: field, Value: node, Message: "is no node of this cluster, so it is passed over"}.String())
			}
		}
	}
	return lines
}

const checkSetting = "healthcheck"

// poolFields are the names of a pool's fields, by index.
var poolFields = fieldNames(reflect.TypeFor[v1alpha1.VirtualIPPoolSpec]())

// repairSettings replaces each faulty setting by the one in force. Where there is none, a faulty check or name is dropped.
func (r *resolver) repairSettings() {
	faulty := map[[2]string]bool{} // pool and setting
	for _, p := range r.problems {
		faulty[[2]string{p.Pool, p.setting()}] = true
	}
	for _, name := range poolOrder(r.pools) {
		pool := r.pools[name]
		old, worked := r.previous.Pools[name]
		if !worked && faulty[[2]string{name, checkSetting}] {
			pool.Healthcheck = &v1alpha1.HealthcheckSpec{}
		}
		pool.PreferredNodes = slices.DeleteFunc(slices.Clone(pool.PreferredNodes), noNodeName)
		for i, setting := range poolFields {
			now, before := reflect.ValueOf(&pool).Elem().Field(i), reflect.ValueOf(old).Field(i)
			// A setting that is absent may be what an unknown field was meant to be.
			broken := faulty[[2]string{name, setting}] || now.IsZero() && faulty[[2]string{name, ""}]
			if worked && broken && setting != "addresses" && setting != lentSetting && !reflect.DeepEqual(now.Interface(), before.Interface()) {
				r.report(Kept, name, poolField(name)+"."+setting, "", "the previous value stays in force until the fault is fixed")
				now.Set(before)
			}
		}
		r.pools[name] = pool
	}
}
