package kubeapi

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The server is a stand-in because a real one cannot be made to drop a connection at this exact point.
func TestInformerListsAgainAfterABrokenWatch(t *testing.T) {
	var watches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		node := func(name string, version int) string {
			return fmt.Sprintf(`{"kind":"Node","apiVersion":"v1","metadata":{"name":%q,"resourceVersion":"%d"}}`, name, version)
		}
		switch watching := r.URL.Query().Has("watch"); {
		case !watching && watches.Load() == 0:
			fmt.Fprintf(w, `{"kind":"NodeList","apiVersion":"v1","metadata":{"resourceVersion":"90"},"items":[%s]}`, node("before", 90))
		case !watching:
			fmt.Fprintf(w, `{"kind":"NodeList","apiVersion":"v1","metadata":{"resourceVersion":"10"},"items":[%s]}`, node("restored", 10))
		case watches.Add(1) == 1:
			fmt.Fprintf(w, `{"type":"MODIFIED","object":%s}`, node("before", 91))
		default:
			// A restored server says nothing to a watch from its future.
			<-r.Context().Done()
		}
	}))
	defer server.Close()

	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf("{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}]}", server.URL)
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := New(kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	changed := make(chan struct{}, 16)
	informer := NewInformer(Source{Client: client.Core, Resource: "nodes"}, &corev1.Node{}, Hooks[*corev1.Node]{OnChange: func() { changed <- struct{}{} }})
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { _ = informer.Run(ctx) })
	for {
		select {
		case <-changed:
			if nodes, _ := informer.Items(); len(nodes) == 1 && nodes[0].Name == "restored" {
				return
			}
		case <-ctx.Done():
			t.Fatal("the cache still has the state from before the restore")
		}
	}
}
