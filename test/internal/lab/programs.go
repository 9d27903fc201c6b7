package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	// binaryEnv names a built holdfast. It avoids the HOLDFAST_ prefix, which belongs to flags.
	binaryEnv     = "LAB_HOLDFAST"
	buildErrorEnv = "LAB_BUILD_ERROR"
)

// Binary returns the path of the holdfast under test: $LAB_HOLDFAST, or one built at start-up.
func Binary(t TB) string {
	t.Helper()
	path := os.Getenv(binaryEnv)
	if path == "" {
		t.Fatalf("no holdfast binary: %s", os.Getenv(buildErrorEnv))
	}
	return path
}

// buildBinary returns the environment entry that tells the inner process the outcome.
func buildBinary(dir string) string {
	if path := os.Getenv(binaryEnv); path != "" {
		return binaryEnv + "=" + path
	}
	path := filepath.Join(dir, "holdfast")
	cmd := exec.Command("go", "build", "-trimpath", "-o", path, "holdfast.dev/holdfast/cmd/holdfast")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Sprintf("%s=go build: %v\n%.4000s", buildErrorEnv, err, out)
	}
	return binaryEnv + "=" + path
}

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

// Program finds a program in $KUBEBUILDER_ASSETS, on PATH or under .tools, and skips without it.
func Program(t TB, name string) string {
	t.Helper()
	var candidates []string
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		candidates = append(candidates, filepath.Join(assets, name))
	}
	candidates = append(candidates, name)
	if root, err := repoRoot(); err == nil {
		candidates = append(candidates, filepath.Join(root, ".tools/kubernetes/bin", name), filepath.Join(root, ".tools/bin", name))
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Skip(t, "%s is not installed; see docs/development.md", name)
	return ""
}
