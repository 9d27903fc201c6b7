package clusterconfig

import (
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// exactFields, and all below them, are read just as the API server reads them.
// The others, MetalK8s's own above all, are also understood in the spellings that its manual and its users have.
var exactFields = regexp.MustCompile(
	`^\.(interface|preferredNodes|rebalance|keepTogether|healthcheck\.(tcpSocket|interval|timeout|rise|fall|required|httpGet\.(httpHeaders|caBundle)))\b`)

func (at location) exact() bool {
	return at.pool != "" && exactFields.MatchString(strings.TrimPrefix(at.field, poolField(at.pool)))
}

// boolean reads true and false, and also yes, off and so on, as kubectl does.
func boolean(node *yaml.Node) (value, ok bool) {
	word := node.Tag == "!!str" && node.Style == 0 && len(node.Value) <= len("yes")
	ok = (node.Tag == "!!bool" || word) && node.Decode(&value) == nil
	return value, ok
}

// misspelling says what the API server would have against a value that is clear enough, or "".
func misspelling(node *yaml.Node, out reflect.Value, at location) string {
	text := out.Kind() == reflect.String && node.Kind == yaml.ScalarNode
	address := strings.HasSuffix(at.field, ".address") || strings.Contains(at.field, ".addresses[")
	_, isBool := boolean(node)
	switch {
	case text && (isBool || node.Tag == "!!int" || node.Tag == "!!float"):
		if strings.HasSuffix(at.field, ".interval") || strings.HasSuffix(at.field, ".timeout") {
			return "must be a time with its unit, such as 500ms or 2s"
		}
		return "must be in quotes"
	case text && address && node.Value != strings.TrimSpace(node.Value):
		return "must have no spaces"
	case out.CanInt() && node.Tag == "!!str" && node.Style != 0:
		return "must be a whole number, without quotes"
	case len(node.Content) > 0 || node.Kind == yaml.ScalarNode:
		return ""
	case out.Kind() == reflect.Slice && strings.HasSuffix(at.field, ".addresses"):
		return "must be left out if it is empty"
	case out.Kind() == reflect.Slice && node.Kind == yaml.MappingNode:
		return "must be a list: write []"
	case (out.Kind() == reflect.Struct || out.Kind() == reflect.Map) && node.Kind == yaml.SequenceNode:
		return "must be a mapping: write {}"
	}
	return ""
}
