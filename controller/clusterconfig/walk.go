package clusterconfig

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"holdfast.dev/holdfast/controller/internal/usertext"
)

const (
	// maxValues bounds the work on a file, counting each use of an alias anew.
	maxValues = 500_000
	// maxLayoutProblems is where a file stops being a config with mistakes.
	maxLayoutProblems = 100
)

// walker decodes YAML into API types. Unlike the library's decoder it
// names each fault by its field, and carries on with the other pools.
type walker struct {
	budget   int
	last     *yaml.Node // the object's final value
	problems []Problem
	remarks  []Problem
	err      error // the first fault that spoils the whole file
}

type location struct{ field, pool string }

func (at location) child(key string) location {
	next := location{childField(at.field, key), at.pool}
	if at.field == poolsField {
		next.pool = key
	}
	return next
}

func (at location) wrongType(node *yaml.Node, message string) Problem {
	problem := Problem{Code: WrongType, Pool: at.pool, Field: at.field, Message: message}
	if !strings.Contains(at.field, ".httpHeaders") { // which may be secret
		problem.Value = node.Value
	}
	return problem
}

type entry struct {
	key   string
	value *yaml.Node
}

func (w *walker) fail(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf(format, args...)
	}
}

// visit follows an alias and charges for the node. It returns nil once the file is refused.
func (w *walker) visit(node *yaml.Node) *yaml.Node {
	if node == nil || w.err != nil {
		return nil
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if w.budget -= 1 + len(node.Value)/16; w.budget < 0 {
		w.fail("the file expands to more than the limit of %d values", maxValues)
		return nil
	}
	return node
}

// entries lists a mapping with its merge keys expanded, and nothing for any other node.
func (w *walker) entries(node *yaml.Node) []entry { return w.mergedEntries(node, 0) }

func (w *walker) mergedEntries(node *yaml.Node, depth int) []entry {
	if node = w.visit(node); node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	if depth > 16 {
		w.fail("line %d: merge keys are nested beyond the limit of 16", node.Line)
		return nil
	}
	var own, merged []entry
	lines := map[string]int{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, value := w.visit(node.Content[i]), w.visit(node.Content[i+1])
		if key == nil || value == nil {
			return nil
		}
		if key.Tag == "!!merge" {
			sources := []*yaml.Node{value}
			if value.Kind == yaml.SequenceNode {
				sources = value.Content
			}
			for _, source := range sources {
				merged = append(merged, w.mergedEntries(source, depth+1)...)
			}
			continue
		}
		if line, twice := lines[key.Value]; twice {
			w.fail("line %d: %s is already set on line %d", key.Line, usertext.Quote(key.Value), line)
		}
		lines[key.Value] = key.Line
		own = append(own, entry{key.Value, value})
	}
	for _, e := range merged {
		if _, overridden := lines[e.key]; !overridden {
			lines[e.key] = node.Line
			own = append(own, e)
		}
	}
	return own
}

func (w *walker) child(node *yaml.Node, key string) *yaml.Node {
	for _, e := range w.entries(node) {
		if e.key == key {
			return e.value
		}
	}
	return nil
}

func (w *walker) text(node *yaml.Node, key string) string {
	if value := w.child(node, key); value != nil {
		return value.Value
	}
	return ""
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func (w *walker) decode(node *yaml.Node, out reflect.Value, at location) {
	if node = w.visit(node); node == nil {
		return
	}
	if isNull(node) {
		if node == w.last && node.Value == "" && at.pool == "" {
			w.fail("the file ends at %s, which has no value, so it looks half-written; write {} for none", at.field)
		}
		return
	}
	field := out
	if out.Kind() == reflect.Pointer {
		out.Set(reflect.New(out.Type().Elem()))
		out = out.Elem()
	}
	if message := misspelling(node, out, at); message != "" && at.exact() {
		w.report(at.wrongType(node, message))
		return
	} else if message != "" && len(w.remarks) < maxLayoutProblems {
		w.remarks = append(w.remarks, at.wrongType(node, message))
	}
	// People write {} and [] for one another, as MetalK8s's manual does.
	if node.Kind != yaml.ScalarNode && len(node.Content) == 0 && slices.Contains([]reflect.Kind{reflect.Struct, reflect.Map, reflect.Slice}, out.Kind()) {
		return
	}

	switch {
	case out.Kind() == reflect.Struct && node.Kind == yaml.MappingNode:
		w.decodeStruct(node, out, at)
	case out.Kind() == reflect.Map && node.Kind == yaml.MappingNode:
		out.Set(reflect.MakeMap(out.Type()))
		for _, e := range w.entries(node) {
			value := reflect.New(out.Type().Elem()).Elem()
			w.decode(e.value, value, at.child(e.key))
			out.SetMapIndex(reflect.ValueOf(e.key), value)
		}
	case out.Kind() == reflect.Slice && node.Kind == yaml.SequenceNode:
		out.Set(reflect.MakeSlice(out.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			w.decode(item, out.Index(i), location{at.field + "[" + strconv.Itoa(i) + "]", at.pool})
		}
	case out.Kind() == reflect.String && node.Kind == yaml.ScalarNode:
		out.SetString(node.Value)
	case out.CanInt() && node.Kind == yaml.ScalarNode:
		number, err := strconv.ParseInt(node.Value, 10, out.Type().Bits())
		if err != nil {
			w.wrongType(node, out, at)
			number = 1 // in range, so that the fault is reported once
		}
		out.SetInt(number)
	case out.Kind() == reflect.Bool:
		value, ok := boolean(node)
		if out.SetBool(value); !ok {
			w.wrongType(node, out, at)
			field.SetZero() // the default, which need not be false
		}
	default:
		w.wrongType(node, out, at)
	}
}

func fieldNames(structure reflect.Type) []string {
	names := make([]string, structure.NumField())
	for i := range names {
		names[i], _, _ = strings.Cut(structure.Field(i).Tag.Get("json"), ",")
	}
	return names
}

func (w *walker) decodeStruct(node *yaml.Node, out reflect.Value, at location) {
	names := fieldNames(out.Type())
	for _, e := range w.entries(node) {
		if i := slices.Index(names, e.key); i >= 0 {
			w.decode(e.value, out.Field(i), at.child(e.key))
		} else {
			w.unknown(at, e.key, names)
		}
	}
}

func (w *walker) unknown(at location, key string, known []string) {
	w.report(Problem{
		Code: UnknownField, Pool: at.pool, Field: childField(at.field, key),
		Message: "unknown field; the fields here are " + strings.Join(known, ", "),
	})
}

func (w *walker) wrongType(node *yaml.Node, out reflect.Value, at location) {
	want := "a mapping"
	switch {
	case out.Kind() == reflect.Slice:
		want = "a list"
	case out.Kind() == reflect.String:
		want = "a single value"
	case out.CanInt():
		want = "a whole number"
	case out.Kind() == reflect.Bool:
		want = "true or false"
	}
	problem := at.wrongType(node, "must be "+want)
	if at.pool == "" {
		w.fail("line %d: %s", node.Line, problem)
	}
	w.report(problem)
}

func (w *walker) report(problem Problem) {
	if w.problems = append(w.problems, problem); len(w.problems) > maxLayoutProblems {
		w.fail("the file has more than %d faults; the first is %s", maxLayoutProblems, w.problems[0])
	}
}
