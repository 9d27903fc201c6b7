package main

import (
	"encoding"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/vip"
)

// documented maps each name in the first column of a section's table to the second column.
func documented(t *testing.T, page, heading string) map[string]string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	_, section, found := strings.Cut(string(text), "# "+heading+"\n")
	if !found {
		t.Fatalf("docs/%s has no section %q: %v", page, heading, err)
	}
	section, _, _ = strings.Cut(section, "\n#")
	rows, code := map[string]string{}, regexp.MustCompile("`([^`]+)`")
	for line := range strings.Lines(section) {
		if cells := strings.Split(line, "|"); strings.HasPrefix(line, "| `") {
			for _, name := range code.FindAllStringSubmatch(cells[1], -1) {
				rows[name[1]] = strings.Trim(cells[2], " `")
			}
		}
	}
	return rows
}

// declared returns what the pattern captures in the shipped source of some packages.
func declared(t *testing.T, pattern string, packages ...string) (names []string) {
	t.Helper()
	for _, dir := range packages {
		files, _ := filepath.Glob("../../" + dir + "/*.go")
		for _, file := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(source, -1) {
				names = append(names, string(match[1]))
			}
		}
	}
	return names
}

// jsonFields returns the paths to the leaves of a type's JSON form. Other projects' types count as leaves.
func jsonFields(path string, t reflect.Type) (fields []string) {
	inner, step := t, ""
	switch t.Kind() {
	case reflect.Pointer:
		return jsonFields(path, t.Elem())
	case reflect.Slice:
		inner, step = t.Elem(), "[]"
	case reflect.Map:
		inner, step = t.Elem(), ".<name>"
	default:
	}
	if inner.Kind() != reflect.Struct || !strings.HasPrefix(inner.PkgPath(), "holdfast.dev/") || inner.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return []string{path}
	}
	for field := range inner.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		fields = append(fields, jsonFields(strings.TrimPrefix(path+step+"."+name, "."), field.Type)...)
	}
	return fields
}

func TestDocsListWhatTheCodeHas(t *testing.T) {
	root := newRootCommand()
	root.InitDefaultCompletionCmd()
	var commands, configFields []string
	for _, cmd := range root.Commands() {
		commands = append(commands, cmd.Name())
	}
	for _, field := range jsonFields("spec", reflect.TypeFor[v1alpha1.ClusterConfigSpec]()) {
		configFields = append(configFields, strings.Replace(field, "spec.workloadPlane.virtualIPPools.<name>", "POOL", 1))
	}
	for _, test := range []struct {
		page, heading string
		names         []string
	}{
		{"reference.md", "Commands", commands},
		{"reference.md", "Config fields", configFields},
		{"reference.md", "Fields of status", jsonFields("", reflect.TypeFor[daemon.Status]())},
		{"reference.md", "Fields of history", jsonFields("moves", reflect.TypeFor[[]vip.Move]())},
		{"reference.md", "Fields of doctor", jsonFields("findings", reflect.TypeFor[[]daemon.Finding]())},
		{"reference.md", "Reasons", declared(t, `\bReason += "(.+?)"`, "vip/internal/election")},
		{"reference.md", "Metrics", declared(t, `"(holdfast_\w+)"`, "daemon")},
		{"reference.md", "Warning codes", declared(t, `WarningCode += "(.+?)"`, "vip", "daemon")},
		{"reference.md", "Store format", declared(t, `"(\w+)": &s\.`, "daemon/internal/store")},
		{"operations.md", "Doctor", declared(t, `\.Add\([\w.]+, "(.+?)"`, "daemon", "daemon/internal/doctor")},
	} {
		inDocs := slices.Sorted(maps.Keys(documented(t, test.page, test.heading)))
		if diff := cmp.Diff(slices.Compact(slices.Sorted(slices.Values(test.names))), inDocs); diff != "" {
			t.Errorf("docs/%s, %s (-code +docs):\n%s", test.page, test.heading, diff)
		}
	}
}

func TestDocsListEveryFlagAndItsDefault(t *testing.T) {
	run, others := map[string]string{}, map[string]string{}
	for _, cmd := range append(newRootCommand().Commands(), newPeerCommand().Commands()...) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			name, value := "--"+flag.Name, strings.Trim(flag.DefValue, "[]")
			switch {
			case cmd.Name() == "run":
				run[name] = value
			case cmd.Name() != "doctor" || newRunCommand().Flag(flag.Name) == nil:
				others[name] = value
			}
		})
	}
	run["--node-name"] = "the host name"
	for heading, flags := range map[string]map[string]string{"Flags of run": run, "Flags of other commands": others} {
		if diff := cmp.Diff(flags, documented(t, "reference.md", heading)); diff != "" {
			t.Errorf("docs/reference.md, %s (-code +docs):\n%s", heading, diff)
		}
	}
}
