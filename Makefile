BERTH := bin/berth
FIRST ?= 2
SEEDS ?= 100000
SOAK ?= 20m
VM_PACKAGES = $(sort $(dir $(shell grep -rl --include='*_test.go' '^func TestVM' .)))
PARTS ?= .
DIST ?= dist
REVISION ?= $(shell git describe --always --dirty --abbrev=40 --exclude='*' 2>/dev/null)
STAMP = -X github.com/berth-project/berth/internal/cli.revision=$(REVISION)

.PHONY: build dist demo quick test simulate lint compatibility bench soak image clean

build:
	go build -ldflags '$(STAMP)' -o $(BERTH) ./cmd/berth

# A static binary, in a tarball and a .deb.
dist:
	packaging/dist.sh '$(DIST)' '$(STAMP)'

# Shows that data outlives a job. It uses sudo if it must.
demo: build
	examples/demo.sh $(BERTH)

# The everyday lane: all that neither mounts nor starts a daemon.
quick:
	go test -short ./...

# Everything. A test that lacks root or a tool skips and says which; with
# BERTH_TEST_NO_SKIP=1 it fails instead. Most tests mainly wait, so more run at once than there
# may be cores. An emulated machine needs a core to itself, so those tests run apart.
test:
	go test -v -count=1 -timeout 20m -parallel 4 -skip '^TestVM' ./...
	go test -v -count=1 -timeout 20m -run '^TestVM' $(VM_PACKAGES)

# The simulator, on all cores, with every second seed from FIRST: even ones are about the
# cluster, and odd ones add the life of volumes. FIRST=n SEEDS=1 replays a seed.
simulate:
	GOGC=400 go test -count=1 -timeout 0 -run TestTheGuaranteesHold ./internal/sim -first $(FIRST) -seeds $(SEEDS)

lint:
	go vet -tags bench ./...
	golangci-lint run --build-tags bench ./...

# Rewrites the tables of docs/compatibility.md from the code.
compatibility:
	go test -p 1 -run '^TestEvery' ./internal/nomadcompat ./internal/daemon -update

# Needs root and an idle machine. PARTS is a pattern for -run: SideBySide is the comparison with
# the nomad on PATH, and SideBySide/exec/start one part of that.
bench:
	BERTH_TEST_SHOW=1 go test -tags bench -v -count=1 -timeout 90m -run '$(PARTS)' -skip Soak ./bench

# A small cluster under churn and faults, for as long as SOAK. Needs root.
soak:
	BERTH_TEST_SHOW=1 go test -tags bench -v -count=1 -timeout 0 -run Soak ./bench -soak $(SOAK)

# The built-in plugins as a container image, for `docker load`.
image: build
	go run ./packaging/image -berth $(BERTH) -o bin/berth-csi.tar

clean:
	rm -rf bin dist
