# Packaging. The Makefile includes this file, so paths start at the repository's root.

RELEASE ?= $(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
IMAGE ?= localhost/holdfast:$(RELEASE)
ARCHES ?= amd64 arm64
DIST_BINARIES = $(ARCHES:%=dist/holdfast-linux-%)

.PHONY: manifest dist image test-image $(DIST_BINARIES)

generate: manifest
test-unit: test-image

# NooBaa's rights are apart: they need a namespace, and deleting a manifest that had it would delete the volumes.
manifest: ## Render deploy/holdfast.yaml and deploy/noobaa-rights.yaml from the chart
	@.ci/tools helm
	PATH="$$PATH:$(TOOLS)/helm/bin:$(TOOLS)/bin"; manifest=$$(helm template holdfast deploy/chart --namespace holdfast-system \
		--set installCRDs=false,createNamespace=true,noobaa.grantRights=false) && printf '%s\n' "$$manifest" > deploy/holdfast.yaml
	PATH="$$PATH:$(TOOLS)/helm/bin:$(TOOLS)/bin"; manifest=$$(helm template holdfast deploy/chart --namespace holdfast-system \
		--show-only templates/noobaa-rights.yaml) && printf '%s\n' "$$manifest" > deploy/noobaa-rights.yaml

$(DIST_BINARIES): dist/holdfast-linux-%:
	CGO_ENABLED=0 GOOS=linux GOARCH=$* go build -trimpath -ldflags "-s -w -X main.version=$(RELEASE)" -o $@ ./cmd/holdfast

dist: $(DIST_BINARIES) ## Build static binaries, the systemd unit and their checksums in dist/
	cp deploy/systemd/holdfast.service dist/
	cd dist && sha256sum $(notdir $(DIST_BINARIES)) holdfast.service > SHA256SUMS

image: $(DIST_BINARIES) ## Write dist/holdfast-image-ARCH.tar; with PUSH=1, push IMAGE instead
	go run -C deploy/image . -name '$(IMAGE)' $(if $(PUSH),-push,-out '$(CURDIR)/dist') $(DIST_BINARIES:%='$(CURDIR)/%')

test-image: ## Vet and test the image builder, which is a module of its own
	go vet -C deploy/image ./...
	go test -C deploy/image ./...
