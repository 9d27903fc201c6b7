# The Makefile includes this file, so paths start at the repository's root.

E2E_DIR := $(CURDIR)/bin/e2e
E2E_ARCH = $(shell go env GOARCH)

.PHONY: e2e

# The second image is the same code under another version, for the upgrade.
e2e: ## Install, upgrade and break Holdfast on a cluster with real kubelets (root); E2E='-run Cluster/drain'
	@.ci/tools cluster helm
	@$(MAKE) --no-print-directory image ARCHES=$(E2E_ARCH) PUSH=
	go build -ldflags "-s -w -X main.version=next" -o $(E2E_DIR)/holdfast ./cmd/holdfast
	go run -C deploy/image . -name localhost/holdfast:next -out $(E2E_DIR) $(E2E_DIR)/holdfast
	LAB_HOLDFAST=$(CURDIR)/dist/holdfast-linux-$(E2E_ARCH) \
	E2E_IMAGE=$(CURDIR)/dist/holdfast-image-$(E2E_ARCH).tar E2E_NEXT_IMAGE=$(E2E_DIR)/holdfast-image-$(E2E_ARCH).tar \
	go test -C test/e2e -count=1 -timeout 20m -v $(E2E)
	LAB_HOLDFAST=$(E2E_DIR)/holdfast go test -count=1 ./test/e2e/internal/... $(E2E)
