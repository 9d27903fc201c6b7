package cluster

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"holdfast.dev/holdfast/test/internal/lab"
)

const (
	// StandinImage is on every node. Its arguments choose a role; see the command standin.
	StandinImage = "localhost/standin:1"
	pauseImage   = "localhost/pause:1"
)

var buildStandin = sync.OnceValues(func() (string, error) {
	path := filepath.Join(os.TempDir(), "standin") // the lab's own folder
	return path, lab.Build("test/e2e/internal/standin", path, "-ldflags=-s -w")
})

// Standin returns the path of the command standin, built on first use.
func Standin(t lab.TB) string {
	t.Helper()
	path, err := buildStandin()
	must(t, "build standin", err)
	return path
}

// Image is a container image made of programs of this machine, and the shared libraries that they need.
type Image struct {
	Name string
	// Programs maps a path, from /bin, to the file that goes there.
	Programs   map[string]string
	Entrypoint []string
}

// Write returns the path of a new tarball in the form of `docker save`.
func (i Image) Write(t lab.TB, l *lab.Lab) string {
	t.Helper()
	files := map[string][]byte{}
	add := func(name, path string) {
		content, err := os.ReadFile(path)
		must(t, "read a program", err)
		files[name] = content
	}
	for name, path := range i.Programs {
		add(filepath.Join("bin", name), path)
		for _, library := range libraries(t, path) {
			add(library[1:], library)
		}
	}
	layer := archive(t, files)
	type object = map[string]any
	config, configErr := json.Marshal(object{
		"architecture": runtime.GOARCH, "os": "linux",
		"config": object{"Entrypoint": i.Entrypoint, "Env": []string{"PATH=/bin"}},
		"rootfs": object{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}},
	})
	manifest, manifestErr := json.Marshal([]object{{"Config": "config.json", "RepoTags": []string{i.Name}, "Layers": []string{"layer.tar"}}})
	must(t, "describe an image", errors.Join(configErr, manifestErr))
	tarball := archive(t, map[string][]byte{"layer.tar": layer, "config.json": config, "manifest.json": manifest})
	return l.WriteFile(fmt.Sprintf("image-%.8x.tar", sha256.Sum256([]byte(i.Name))), string(tarball))
}

// libraries returns the absolute paths of a program's loader and shared libraries.
func libraries(t lab.TB, program string) []string {
	t.Helper()
	file, err := elf.Open(program)
	must(t, "read a program", err)
	defer file.Close()
	if file.Section(".interp") == nil {
		return nil
	}
	out, err := exec.Command(lab.Program(t, "ldd"), program).Output()
	must(t, "list the libraries of "+program, err)
	return slices.DeleteFunc(strings.Fields(string(out)), func(word string) bool { return !filepath.IsAbs(word) })
}

func archive(t lab.TB, files map[string][]byte) []byte {
	t.Helper()
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		headerErr := w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))})
		_, err := w.Write(files[name])
		must(t, "archive "+name, errors.Join(headerErr, err))
	}
	must(t, "close an archive", w.Close())
	return buffer.Bytes()
}
