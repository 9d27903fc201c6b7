# `make help` lists the targets; docs/development.md says more.

PREFIX ?= /usr/local
TOOLS := $(CURDIR)/.tools
BINARY := $(CURDIR)/bin/holdfast

# Everything but the race detector shares these settings, so dependencies compile twice and no more.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath
export PATH := $(PATH):/usr/sbin:/sbin
# The lab runs this binary, and lists in that file what it had to skip.
export LAB_HOLDFAST := $(BINARY)
export LAB_SKIPPED := $(CURDIR)/bin/skipped.txt

SIMULATOR := ./vip/internal/sim
UNIT = $(shell go list ./... | grep -v -e '/holdfast/test/' -e '$(SIMULATOR:.%=%)$$')
IN_THE_LAB := ./test/internal/... ./test/bench ./test/soak ./test/standalone ./test/kubernetes ./test/faults
GENERATED := controller/api deploy

.DEFAULT_GOAL := build
.NOTPARALLEL:
.PHONY: help build install demo test test-unit test-sim test-lab tools lint check-generated generate bench bench-docs soak clean

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 18

build: ## Build bin/holdfast
	go build -o $(BINARY) ./cmd/holdfast

install: build ## Install it in PREFIX/bin (/usr/local/bin)
	install -D -m 755 $(BINARY) $(DESTDIR)$(PREFIX)/bin/holdfast

demo: build ## Watch a failover in private network namespaces
	@go run ./test/demo

test: test-unit test-sim test-lab ## Run the next three

test-unit: tools ## Unit tests, with the race detector
	CGO_ENABLED=1 go test -race -trimpath=false $(UNIT)

test-sim: ## A few thousand schedules in the simulator
	go test $(SIMULATOR)

# One package at a time: each runs many labs at once. Results depend on the binary, so none is cached.
test-lab: build tools ## The real binary in namespaces, with a real API server
	@rm -f $(LAB_SKIPPED)
	go test -count=1 -p 1 $(IN_THE_LAB)
	@if [ -s $(LAB_SKIPPED) ]; then echo; echo 'NOT EVERYTHING RAN ON THIS MACHINE:'; cat $(LAB_SKIPPED); fi

tools: ## Fetch etcd, kube-apiserver, kubectl, Helm and Prometheus into .tools, unless they are installed
	@.ci/tools kubernetes helm prometheus

lint: check-generated ## Run go vet and golangci-lint, and check the generated files
	go vet ./...
	go vet -C test/conformance ./...
	@.ci/tools golangci-lint
	GOLANGCI_LINT_CACHE=$(TOOLS)/lint-cache $(TOOLS)/bin/golangci-lint run
	cd test/conformance && GOLANGCI_LINT_CACHE=$(TOOLS)/lint-cache $(TOOLS)/bin/golangci-lint run
	cd deploy/image && GOLANGCI_LINT_CACHE=$(TOOLS)/lint-cache $(TOOLS)/bin/golangci-lint run

check-generated:
	@sums() { find $(GENERATED) -type f -exec sha256sum {} + | sort -k 2; }; \
	before=$$(sums) && $(MAKE) --no-print-directory generate && \
	if sums | grep -vxF "$$before"; then echo 'These generated files were out of date; commit them.'; exit 1; fi

generate: ## Regenerate the CRDs, deep copies and the manifest
	@.ci/tools controller-gen
	PATH="$(TOOLS)/bin:$$PATH" go generate ./...

bench: build tools ## Measure against keepalived, about 30 minutes; BENCH='-rows death -trials 3'
	@go run ./test/bench $(BENCH)

bench-docs: build tools ## The same, and put the table and the chart in docs/
	@go run ./test/bench -publish $(BENCH)

soak: build ## 100,000 simulated schedules, then 30 minutes of real faults; SOAK='-duration 2m -seed 1'
	go test -count=1 -timeout 0 $(SIMULATOR) -schedules 100000
	@go run ./test/soak $(SOAK)

clean: ## Remove what was built, but not .tools
	rm -rf bin dist

-include deploy/deploy.mk
-include test/e2e/e2e.mk
