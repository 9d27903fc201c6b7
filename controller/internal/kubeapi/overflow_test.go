package kubeapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	api "holdfast.dev/holdfast/controller/api/kubeslice/v1beta1"
)

func TestANumberThatOverflowsSpoilsOnlyItsField(t *testing.T) {
	export := func(name, port string) string {
		return fmt.Sprintf(`{"apiVersion":%q,"kind":"ServiceExport","metadata":{"name":%q},"spec":{"ports":[{"containerPort":%s}],"slice":"red"}}`, api.GroupVersion, name, port)
	}
	serving := func(port string) Source {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", runtime.ContentTypeJSON)
			if r.URL.Query().Has("watch") {
				fmt.Fprintf(w, `{"type":"ADDED","object":%s}`, export("bad", port))
			} else {
				fmt.Fprintf(w, `{"apiVersion":%q,"kind":"ServiceExportList","items":[%s,%s]}`, api.GroupVersion, export("bad", port), export("good", "80"))
			}
		}))
		t.Cleanup(server.Close)
		client, err := FromConfig(&rest.Config{Host: server.URL})
		if err != nil {
			t.Fatal(err)
		}
		exports, err := client.For(api.GroupVersion.WithKind("ServiceExport"), &api.ServiceExport{}, &api.ServiceExportList{}, runtime.ContentTypeJSON)
		if err != nil {
			t.Fatal(err)
		}
		return Source{Client: exports, Resource: "serviceexports"}
	}

	source := serving("80808080808")
	list, err := source.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	watcher, err := source.Watch(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer watcher.Stop()
	event := <-watcher.ResultChan()
	watched, ok := event.Object.(*api.ServiceExport)
	if !ok {
		t.Fatalf("the watch gave %+v", event)
	}
	var got []any
	for _, e := range append(list.(*api.ServiceExportList).Items, *watched) {
		got = append(got, e.Name, e.Spec.Ports[0].ContainerPort, e.Spec.Slice)
	}
	if want := "[bad 0 red good 80 red bad 0 red]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}

	if _, err := serving(`"http"`).List(t.Context()); err == nil {
		t.Error("a value of another type was passed over")
	}
}
