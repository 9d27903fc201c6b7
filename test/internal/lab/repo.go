package lab

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// RepoPath returns the absolute form of a path given from the repository's root.
func RepoPath(t TB, elem ...string) string {
	t.Helper()
	root, err := repoRoot()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return filepath.Join(append([]string{root}, elem...)...)
}

func repoRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is outside the repository")
}

// Upstream returns the path of an original project's CRD or sample, which may be beside the repository.
func Upstream(t TB, name string) (path string, found bool) {
	t.Helper()
	path = RepoPath(t, "../shared/upstream", name)
	_, err := os.Stat(path)
	return path, err == nil
}

// UpstreamOr is [Upstream] with a file of the repository to fall back on.
func UpstreamOr(t TB, name, ours string) string {
	t.Helper()
	if path, found := Upstream(t, name); found {
		return path
	}
	t.Logf("%s is not at hand, so %s stands in", name, ours)
	return RepoPath(t, ours)
}

// CodeBlock returns the first fenced block of a Markdown page that contains the text.
func CodeBlock(t TB, page, text string) string {
	t.Helper()
	markdown, err := os.ReadFile(RepoPath(t, page))
	Must(t, err)
	for i, part := range strings.Split(string(markdown), "```") {
		if _, code, _ := strings.Cut(part, "\n"); i%2 == 1 && strings.Contains(code, text) {
			return code
		}
	}
	t.Fatalf("%s has no code block with %q", page, text)
	return ""
}
