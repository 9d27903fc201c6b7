package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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
	if err := Build("cmd/holdfast", path); err != nil {
		return buildErrorEnv + "=" + err.Error()
	}
	return binaryEnv + "=" + path
}

// Build makes a static program from a package, given from the repository's root.
func Build(pkg, path string, flags ...string) error {
	cmd := exec.Command("go", slices.Concat([]string{"build", "-trimpath", "-o", path}, flags, []string{"holdfast.dev/holdfast/" + pkg})...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%.4000s", err, out)
	}
	return nil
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
