# One set of flags for every target, so that everything is compiled once.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

BUILD = go build -o bin/belljar ./cmd/belljar
# ENGINE picks a private engine in place of the running Docker. scripts/with-engine lists the names.
WITH_TOOLS = scripts/with-engine --tests $(if $(ENGINE),--engine $(ENGINE))
EXAMPLE ?= obligation-tracing
OUT ?= runs/$(EXAMPLE)-$(shell date +%Y%m%d-%H%M%S)

.PHONY: build demo test test-fast test-race test-engine bench soak soak-load soak-clients soak-engines soak-arm64 dist image help

build: ## Write bin/belljar
	$(BUILD)

# The engine comes before the compiler, so that a machine without one hears of it at once.
demo: ## Run an example on the scripted model: [EXAMPLE=NAME] [OUT=RUN]
	@scripts/with-engine sh -c '$(BUILD) && exec scripts/demo bin/belljar "$$@"' sh '$(EXAMPLE)' '$(OUT)'

test: ## Run every test, against real engines and clients: [ENGINE=NAME]
	$(WITH_TOOLS) go test -timeout 45m ./...

test-fast: ## Run the tests that need no engine, browser or network
	go test -short ./...

# Compiling for the race detector is slow. So it gets only the packages that start a goroutine or hold a lock, and of those not the ones
# that import the large clients of Kubernetes and containerd.
RACE ?= $(shell git grep -lE '^[[:space:]]+go [a-z]|\.Go[^a-z]|sync\.(RW)?Mutex' -- '*.go' \
	| grep -vE '^(cmd|test|sandbox/kubernetes|sandbox/containerd)/' | sed 's|^|./|; s|/[^/]*$$||' | sort -u)

test-race: ## Run those of concurrent packages under the race detector, which needs a C compiler: [RACE=PACKAGES]
	CGO_ENABLED=1 GOGC=400 go test -race -short -exec 'env -u GOGC' $(RACE)

test-engine: ## Run the conformance suite, image builds and a real client on one engine: ENGINE=NAME
	$(WITH_TOOLS) sh -ec '\
		go test -count 1 -skip Soak ./sandbox/docker ./sandbox/containerd; \
		go test -count 1 ./images ./clients/conformance -run "TestFromTheEngine|TestCapsAndImport/claude"; \
		go test -count 1 ./cmd/belljar -run "TestScenarios/^(bundle|image)$$"'

bench: ## Run the benchmarks: [BENCH=REGEXP] [COUNT=N] [ENGINE=NAME]
	$(WITH_TOOLS) go test -p 1 -count $(or $(COUNT),1) -timeout 60m -run '^$$' -bench '$(or $(BENCH),.)' ./...

soak: ## Run all that takes too long for CI, which takes hours. Its four parts follow
	$(MAKE) --keep-going --jobs 1 soak-load soak-clients soak-engines soak-arm64

soak-load soak-clients soak-engines soak-arm64: export BELLJAR_TEST_SOAK := 1

soak-load: ## Seeded faults, load at full size, other client versions, Firefox, emulated machines, and all races
	$(WITH_TOOLS) go test -p 1 -count 1 -timeout 3h -v -run 'Seeded|Soak' ./...
	BELLJAR_TEST_SOAK= $(MAKE) test-race RACE=./...

soak-clients: ## Every test of the clients, for the slow clients too
	$(WITH_TOOLS) go test -count 1 -timeout 1h -skip Soak ./clients/conformance

soak-engines: ## test-engine on the older releases of Docker and containerd
	$(MAKE) test-engine ENGINE=docker-26
	$(MAKE) test-engine ENGINE=docker-20

# qemu-user cannot run a program that a test starts, nor the supervisor. TestSoakEmulatedMachine covers those.
soak-arm64: ## The tests of statistics, stored runs and the audit, as arm64 programs under qemu-user, and a build for macOS
	scripts/with-engine --tests env BELLJAR_TEST_SOAK= GOARCH=arm64 \
		go test -short -timeout 1h -exec qemu-aarch64 ./scoring/... ./traces/... ./audit/...
	GOOS=darwin GOARCH=arm64 go build ./...

dist: ## Write release archives and their checksums to dist/
	scripts/dist

image: ## Build belljar-cli, an image that holds belljar: [BASE=IMAGE]
	rm -rf bin/release && OUT=bin/release scripts/dist linux/$(shell go env GOARCH)
	tar -xzf bin/release/*.tar.gz -C bin/release --strip-components=1
	docker build --build-arg BINARY=bin/release/belljar $(if $(BASE),--build-arg 'BASE=$(BASE)') --tag belljar-cli .

help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile
