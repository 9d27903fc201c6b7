// Command image wraps static holdfast binaries in container images, without a container engine.
// It is a module of its own, so that its dependencies stay out of Holdfast's.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	reference := flag.String("name", "", "the image's `repository:tag`")
	out := flag.String("out", ".", "the `folder` for holdfast-image-ARCH.tar")
	push := flag.Bool("push", false, "push one image for all architectures, with the credentials of `docker login`, and write no tarball")
	flag.Parse()
	if err := run(*reference, *out, *push, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(reference, out string, push bool, binaries []string) error {
	tag, err := name.NewTag(reference)
	if err != nil {
		return fmt.Errorf("-name %q: %w", reference, err)
	}
	if len(binaries) == 0 {
		return errors.New("name one static Linux binary for each architecture")
	}
	var index v1.ImageIndex = empty.Index
	for _, binary := range binaries {
		image, platform, err := build(binary, tag.TagStr())
		if err != nil {
			return fmt.Errorf("%s: %w", binary, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
		if push {
			continue
		}
		path := filepath.Join(out, "holdfast-image-"+platform.Architecture+".tar")
		if err := tarball.WriteToFile(path, tag, image); err != nil {
			return err
		}
		fmt.Println("wrote", reference, "to", path)
	}
	if !push {
		return nil
	}
	if !namesRegistry(reference) {
		return fmt.Errorf("-name %q: begin the name with the registry to push to", reference)
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s: %w", reference, err)
	}
	fmt.Println("pushed", reference)
	return nil
}

// namesRegistry keeps a push from going to the library's default registry by accident.
func namesRegistry(reference string) bool {
	tag, err := name.NewTag(reference, name.WithDefaultRegistry(""))
	return err == nil && tag.RegistryStr() != ""
}
