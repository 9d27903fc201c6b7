package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// program is the smallest ELF file with one segment.
func program(t *testing.T, machine elf.Machine, segment elf.ProgType) (path string, content []byte) {
	t.Helper()
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	var file bytes.Buffer
	must(t, binary.Write(&file, binary.LittleEndian, header))
	must(t, binary.Write(&file, binary.LittleEndian, elf.Prog64{Type: uint32(segment)}))
	path = filepath.Join(t.TempDir(), "holdfast")
	must(t, os.WriteFile(path, file.Bytes(), 0o600))
	return path, file.Bytes()
}

func checkImage(t *testing.T, image v1.Image, arch string) {
	t.Helper()
	must(t, validate.Image(image))
	config, err := image.ConfigFile()
	must(t, err)
	if config.Architecture != arch {
		t.Errorf("architecture is %s, want %s", config.Architecture, arch)
	}
	files := tar.NewReader(mutate.Extract(image))
	for {
		header, err := files.Next()
		must(t, err)
		if "/"+header.Name != config.Config.Entrypoint[0] {
			continue
		}
		got, err := io.ReadAll(files)
		must(t, err)
		if _, want := program(t, machines[arch], elf.PT_LOAD); !bytes.Equal(got, want) || header.Mode != 0o755 {
			t.Errorf("the %s image's entry point is not its binary, executable", arch)
		}
		return
	}
}

func TestTarballsAndPush(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/holdfast:1")
	must(t, err)
	var binaries []string
	for _, machine := range machines {
		path, _ := program(t, machine, elf.PT_LOAD)
		binaries = append(binaries, path)
	}
	out := t.TempDir()
	must(t, run(tag.String(), out, false, binaries))
	must(t, run(tag.String(), out, true, binaries))

	for arch := range machines {
		saved, err := tarball.ImageFromPath(filepath.Join(out, "holdfast-image-"+arch+".tar"), &tag)
		must(t, err)
		checkImage(t, saved, arch)
		pushed, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		must(t, err)
		checkImage(t, pushed, arch)
	}
}

func TestRefusesDynamicBinary(t *testing.T) {
	path, _ := program(t, elf.EM_X86_64, elf.PT_INTERP)
	if err := run("localhost/holdfast:1", t.TempDir(), false, []string{path}); err == nil || !strings.Contains(err.Error(), "CGO_ENABLED=0") {
		t.Errorf("got %v", err)
	}
}

func TestPushNeedsARegistry(t *testing.T) {
	for reference, want := range map[string]bool{"holdfast:1": false, "team/holdfast:1": false, "registry.example/holdfast:1": true} {
		if namesRegistry(reference) != want {
			t.Errorf("namesRegistry(%q) is not %v", reference, want)
		}
	}
}
