package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// build returns an image that holds nothing but the binary. It has no timestamps, so equal binaries give equal digests.
func build(path, version string) (v1.Image, v1.Platform, error) {
	platform := v1.Platform{OS: "linux"}
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, platform, err
	}
	if platform.Architecture, err = architecture(binary); err != nil {
		return nil, platform, err
	}
	layer, err := layerOf(binary)
	if err != nil {
		return nil, platform, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/bin/holdfast"},
			Env:        []string{"PATH=/bin"},
			Labels:     map[string]string{"org.opencontainers.image.title": "holdfast", "org.opencontainers.image.version": version},
		},
	})
	if err != nil {
		return nil, platform, err
	}
	image, err := mutate.AppendLayers(base, layer)
	return image, platform, err
}

func architecture(binary []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return "", fmt.Errorf("not a Linux binary: %w", err)
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			return "", errors.New("needs a C library, which the image lacks; build it with CGO_ENABLED=0")
		}
	}
	switch file.Machine {
	case elf.EM_X86_64:
		return "amd64", nil
	case elf.EM_AARCH64:
		return "arm64", nil
	default:
		return "", fmt.Errorf("is for %s, not amd64 or arm64", file.Machine)
	}
}

func layerOf(binary []byte) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	err := errors.Join(
		w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755}),
		w.WriteHeader(&tar.Header{Name: "bin/holdfast", Mode: 0o755, Size: int64(len(binary))}),
	)
	_, writeErr := w.Write(binary)
	if err = errors.Join(err, writeErr, w.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
