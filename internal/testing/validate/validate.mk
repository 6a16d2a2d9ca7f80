# validate-node runs the suites and the main benchmarks on this machine's GPUs, and writes build/validate/report.md.
# Its two halves can run on different machines: validate-run needs the checkout, build/validate and Python, but no Go.
VALIDATE          := build/validate
VALIDATE_PACKAGES ?= ./...
PYTHON            ?= python3

.PHONY: validate-node validate-build validate-run
validate-node: validate-build
	@$(MAKE) --no-print-directory validate-run

# suites lists each package that has tests, with "gpu" behind it if they run on testenv's targets.
validate-build:
	rm -rf $(VALIDATE)
	CGO_ENABLED=0 go build -ldflags -s -o $(VALIDATE)/ ./cmd/moe-demo ./bench
	CGO_ENABLED=0 go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.Dir}} {{.TestImports}}{{.XTestImports}}{{end}}' $(VALIDATE_PACKAGES) | \
		sed 's|^$(CURDIR)/||; s| .*/testenv.*| gpu|; s| \[.*||' >$(VALIDATE)/suites
	while read -r package _; do \
		CGO_ENABLED=0 go test -c -vet=off -ldflags -s -o $(VALIDATE)/tests/$$package.test ./$$package || exit; \
	done <$(VALIDATE)/suites
	git describe --always --dirty >$(VALIDATE)/version || true
	mkdir $(VALIDATE)/python && cp -r python/moeshmem python/moeshmem_plugin.py $(VALIDATE)/python
	if command -v cc >/dev/null; then $(MAKE) -s lib LIB_DIR=$(VALIDATE)/python/moeshmem/native; fi

validate-run:
	$(PYTHON) internal/testing/validate/run.py $(VALIDATE_FLAGS)
