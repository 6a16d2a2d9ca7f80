# `make test` needs only Go. .ci/run installs the tools of the other targets.
CLANG_FORMAT ?= clang-format-22

.PHONY: test race lint

test:
	go test ./...

# The longest packages start first, and two that only read files are left out.
# internal/testing/testenv/selection.go defines the selections.
race:
	MOESHMEM_TEST_SELECT=race go test -race -vet=off ./dispatch ./shmem/... $(filter-out %/kernels %/structure,$(shell go list ./...))

# kernels/cpu has a header too, but in Go's assembly.
sources = $(shell find bench cmd examples internal kernels python shmem -regextype egrep -regex '.*\.($(1))' \
	-not -path 'kernels/cpu/*' -not -path 'python/moeshmem/native/*')

GO_FOLDERS = $(shell go list -f '{{.Dir}}' ./...)

lint:
	@test -z "$$(gofmt -l $(GO_FOLDERS))" || { gofmt -d $(GO_FOLDERS); exit 1; }
	go vet ./...
	golangci-lint run
	$(CLANG_FORMAT) --dry-run -Werror $(call sources,h|hh|c|cc|cpp|cu|cuh)
	ruff check
	ruff format --check
	mypy

# Each part keeps its own targets beside its code.
include $(wildcard */*.mk */*/*.mk */*/*/*.mk)
