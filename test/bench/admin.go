package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"

	"holdfast.dev/holdfast/test/internal/lab"
)

// creators is how many requests the benchmark has under way when it makes many objects.
const creators = 4

// admin writes to an API server. It keeps its connections, as kubectl and controllers do: a handshake would cost more
// than the request.
type admin struct {
	t      lab.TB
	api    *lab.Kubernetes
	client *http.Client
}

func newAdmin(t lab.TB, api *lab.Kubernetes) admin {
	client := api.Host.HTTPClient()
	transport := client.Transport.(*http.Transport)
	transport.DisableKeepAlives, transport.MaxIdleConnsPerHost, client.Timeout = false, creators, lab.Patience
	t.Cleanup(transport.CloseIdleConnections)
	return admin{t, api, client}
}

func (a admin) must(err error) { lab.Must(a.t, err) }

func (a admin) post(path, object string) error {
	return a.send(http.MethodPost, "application/json", path, object)
}

func (a admin) patch(path, changes string) error {
	return a.send(http.MethodPatch, "application/merge-patch+json", path, changes)
}

func (a admin) send(method, contentType, path, body string) error {
	request, err := http.NewRequest(method, "https://"+a.api.Endpoint.String()+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + a.api.Token}, "Content-Type": {contentType}}
	response, err := a.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return err
}

func (a admin) postMany(path string, count int, object func(i int) string) {
	a.many(count, func(i int) error { return a.post(path, object(i)) })
}

func (a admin) many(count int, request func(i int) error) {
	var group errgroup.Group
	group.SetLimit(creators)
	for i := range count {
		group.Go(func() error { return request(i) })
	}
	a.must(group.Wait())
}
