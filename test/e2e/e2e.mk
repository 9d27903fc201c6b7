# The Makefile includes this file, so paths start at the repository's root.

E2E_DIR := $(CURDIR)/bin/e2e
E2E_ARCH = $(shell go env GOARCH)
E2E_ENV = LAB_HOLDFAST=$(CURDIR)/dist/holdfast-linux-$(E2E_ARCH) E2E_IMAGE=$(CURDIR)/dist/holdfast-image-$(E2E_ARCH).tar
SUITE := $(CURDIR)/bin/conformance/suite

.PHONY: e2e conformance e2e-image

e2e-image:
	@.ci/tools cluster coredns helm
	@$(MAKE) --no-print-directory image ARCHES=$(E2E_ARCH) PUSH=

# The second image is the same code under another version, for the upgrade.
e2e: e2e-image ## Install, upgrade and break Holdfast on clusters with real kubelets (root); E2E='-run Cluster/drain'
	go build -ldflags "-s -w -X main.version=next" -o $(E2E_DIR)/holdfast ./cmd/holdfast
	go run -C deploy/image . -name localhost/holdfast:next -out $(E2E_DIR) $(E2E_DIR)/holdfast
	$(E2E_ENV) E2E_NEXT_IMAGE=$(E2E_DIR)/holdfast-image-$(E2E_ARCH).tar \
	go test -C test/e2e -count=1 -timeout 20m -v -skip TestConformance $(E2E)
	LAB_HOLDFAST=$(E2E_DIR)/holdfast go test -count=1 ./test/e2e/internal/... $(E2E)

# With CI=true, a machine that cannot run the suite fails instead of skipping it.
conformance: e2e-image ## The official Multi-Cluster Services suite on two such clusters (root); CONFORMANCE='-ginkgo.v'
	go test -C test/conformance -c -o $(SUITE)
	$(E2E_ENV) CI=true E2E_RELEASE=$(RELEASE) E2E_SUITE=$(SUITE) E2E_SUITE_FLAGS='$(CONFORMANCE)' \
	go test -C test/e2e -count=1 -timeout 30m -v -run TestConformance
