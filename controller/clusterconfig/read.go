package clusterconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/controller/internal/usertext"
	"holdfast.dev/holdfast/healthcheck"
)

// Read checks a YAML or JSON file that holds the ClusterConfig "main", perhaps among other objects.
// An error means that nothing in it can be trusted; lesser faults are the document's Problems.
func Read(data []byte) (Document, error) {
	d, err := parse(data)
	if err != nil {
		return Document{}, err
	}
	if err := checkLimit(d.Spec); err != nil {
		return Document{}, fmt.Errorf("%s: %w", poolsField, err)
	}
	d.Source = bytes.Clone(data)
	return d.resolved(Document{}), nil
}

// parse fills in Spec, with the schema's defaults, and the Problems of its layout.
func parse(data []byte) (Document, error) {
	if len(data) > MaxFileSize {
		return Document{}, fmt.Errorf("the file is larger than the limit of %d bytes", MaxFileSize)
	}
	w := &walker{budget: maxValues}
	objects, err := w.objects(data)
	if err != nil {
		return Document{}, err
	}
	object, err := w.findMain(objects)
	if w.err != nil {
		return Document{}, w.err
	}
	if err != nil {
		return Document{}, err
	}

	var spec *yaml.Node
	topLevel := []string{"apiVersion", "kind", "metadata", "spec", "status"}
	for _, e := range w.entries(object) {
		if e.key == "spec" {
			spec = e.value
		} else if !slices.Contains(topLevel, e.key) {
			w.unknown(location{}, e.key, topLevel)
		}
	}
	if spec == nil || isNull(spec) {
		if len(w.problems) > 0 {
			return Document{}, fmt.Errorf("spec is missing; %s", w.problems[0])
		}
		return Document{}, errors.New("spec is missing or blank, so the file looks half-written; write `spec: {}` to serve nothing")
	}
	var d Document
	w.last = lastValue(object)
	w.decode(spec, reflect.ValueOf(&d.Spec).Elem(), location{field: "spec"})
	if w.err != nil {
		return Document{}, w.err
	}
	d.Problems, d.Remarks = w.problems, w.remarks
	applyDefaults(d.Spec)
	return d, nil
}

func applyDefaults(spec v1alpha1.ClusterConfigSpec) {
	for _, pool := range spec.WorkloadPlane.VirtualIPPools {
		if pool.Healthcheck == nil || pool.Healthcheck.HTTPGet == nil {
			continue
		}
		get := pool.Healthcheck.HTTPGet
		if get.Port == nil {
			get.Port = new(defaultCheckPort)
		}
		if get.Scheme == "" {
			get.Scheme = string(healthcheck.HTTPS)
		}
	}
}

// objects returns the file's documents, with the items of a List in its place.
func (w *walker) objects(data []byte) ([]*yaml.Node, error) {
	var objects []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, syntaxError(data, err)
		}
		for _, root := range document.Content {
			items := w.child(root, "items")
			switch {
			case items != nil && items.Kind == yaml.SequenceNode:
				objects = append(objects, items.Content...)
			case root.Kind == yaml.SequenceNode:
				objects = append(objects, root.Content...)
			case !isNull(root):
				objects = append(objects, root)
			}
		}
	}
}

// syntaxError points out what the parser's message does not: the marks that pasted text brings along.
func syntaxError(data []byte, err error) error {
	message := "not valid YAML or JSON: " + strings.Trim(usertext.Quote(strings.TrimPrefix(err.Error(), "yaml: ")), `"`)
	for i, line := range strings.Split(string(data), "\n") {
		line, _, _ = strings.Cut(strings.TrimLeft(line, " "), "#")
		switch {
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("%s; remove the Markdown fence on line %d", message, i+1)
		case strings.Contains(line, "\u00a0"):
			return fmt.Errorf("%s; line %d has a no-break space", message, i+1)
		case strings.HasPrefix(line, "\t") && !bytes.HasPrefix(data, []byte("{")):
			return fmt.Errorf("%s; line %d is indented with a tab", message, i+1)
		}
	}
	return errors.New(message)
}

func (w *walker) findMain(objects []*yaml.Node) (*yaml.Node, error) {
	var found *yaml.Node
	missing := errors.New("the file is empty")
	for i, object := range objects {
		kind, name := w.text(object, "kind"), w.text(w.child(object, "metadata"), "name")
		switch version := w.text(object, "apiVersion"); {
		case kind != "ClusterConfig":
			if i == 0 {
				missing = fmt.Errorf("line %d: kind is %s, and the file has no ClusterConfig", object.Line, usertext.Quote(kind))
			}
		case name != Name && name != "":
			missing = fmt.Errorf("line %d: metadata.name is %s, but only the ClusterConfig named %q counts", object.Line, usertext.Quote(name), Name)
		case version != v1alpha1.GroupVersion.String():
			missing = fmt.Errorf("line %d: apiVersion is %s, but must be %q", object.Line, usertext.Quote(version), v1alpha1.GroupVersion)
		case found != nil:
			return nil, fmt.Errorf("lines %d and %d both begin the ClusterConfig %q; keep one", found.Line, object.Line, Name)
		default:
			found = object
		}
	}
	if found == nil {
		return nil, missing
	}
	return found, nil
}

func lastValue(node *yaml.Node) *yaml.Node {
	for len(node.Content) > 0 {
		node = node.Content[len(node.Content)-1]
	}
	return node
}
