package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    users: ["system:serviceaccount:` + namespace + `:holdfast"]
`

// audit is the API server's record of what the chart's service account asked for.
type audit struct {
	path  string
	flags []string
	since time.Time
}

func newAudit(l *lab.Lab) *audit {
	path := filepath.Join(l.Dir, "audit.log")
	return &audit{path: path, flags: []string{"--audit-log-path=" + path, "--audit-policy-file=" + l.WriteFile("audit.yaml", auditPolicy)}}
}

// reset overlooks the requests so far. Refusals are normal during an uninstall, and while the API server starts.
func (a *audit) reset() { a.since = time.Now() }

// nothingRefused is a check: the account has made requests, and its roles allowed them all.
func (a *audit) nothingRefused() error {
	text, err := os.ReadFile(a.path)
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(text)) {
		var event struct {
			Verb, RequestURI         string
			ResponseStatus           struct{ Code int }
			RequestReceivedTimestamp time.Time
		}
		if !strings.HasSuffix(line, "\n") {
			break // it is being written
		}
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			return err
		}
		if event.ResponseStatus.Code == http.StatusForbidden && event.RequestReceivedTimestamp.After(a.since) {
			return fmt.Errorf("the chart's roles do not allow %s %s", event.Verb, event.RequestURI)
		}
	}
	if len(text) == 0 {
		return errors.New("the chart's service account has made no request")
	}
	return nil
}
