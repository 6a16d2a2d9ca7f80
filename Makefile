# `make test` needs only Go. .ci/run installs the tools of the other targets.
CLANG        ?= clang-22
CLANG_FORMAT ?= clang-format-22

.PHONY: test race test-hostgpu lint kernels check-kernels

test:
	go test ./...

race:
	go test -race ./...

include internal/hostgpu/hostgpu.mk

# The suites' GPU cases, with host threads standing in for two GPUs.
test-hostgpu: hostgpu
	LD_LIBRARY_PATH=$(abspath $(HOSTGPU_DIR)) MOESHMEM_HOSTGPU_COUNT=2 \
		go test -count=1 -p 1 ./shmem/... ./dispatch ./cmd/... ./bench

# kernels/cpu has a header too, but in Go's assembly.
sources = $(shell find bench cmd internal kernels -regextype egrep -regex '.*\.($(1))' -not -path 'kernels/cpu/*')

lint:
	@test -z "$$(gofmt -l .)" || { gofmt -d .; exit 1; }
	go vet ./...
	golangci-lint run
	$(CLANG_FORMAT) --dry-run -Werror $(call sources,h|hh|c|cc|cpp|cu|cuh)
	ruff check
	ruff format --check
	mypy

# Every .cpp file is a program, compiled for each GPU into objects/ beside its src/.
PROGRAMS := $(call sources,cpp)
HEADERS  := $(call sources,h)
object    = $(patsubst %/src/,%,$(dir $(1)))/objects/$(basename $(notdir $(1))).$(2)
OBJECTS  := $(foreach p,$(PROGRAMS),$(foreach t,sm_90.ptx gfx942.co gfx950.co,$(call object,$(p),$(t))))

# Sums are unfused, so that every device gives the same bits.
DEVICE_FLAGS := -std=c++17 -O3 -Wall -Wextra -Werror -ffp-contract=off -fuse-cuid=none \
	-fno-ident -fno-verbose-asm -fno-unroll-loops -mllvm -inline-all-viable-calls \
	--cuda-device-only -Ikernels/include
NVIDIA_FLAGS := -x cuda -nocudainc -nocudalib --cuda-gpu-arch=sm_90 --cuda-feature=+ptx80 \
	-Wno-unknown-cuda-version -S
AMD_FLAGS    := -x hip -nogpuinc -nogpulib --no-gpu-bundle-output -mcode-object-version=5

define program
$(call object,$(1),sm_90.ptx): $(1) $(HEADERS)
	$(CLANG) $(NVIDIA_FLAGS) $(DEVICE_FLAGS) $$< -o $$@
$(call object,$(1),gfx%.co): $(1) $(HEADERS)
	$(CLANG) $(AMD_FLAGS) --offload-arch=gfx$$* $(DEVICE_FLAGS) $$< -o $$@
	@chmod a-x $$@
endef
$(foreach p,$(PROGRAMS),$(eval $(call program,$(p))))

kernels:
	go generate ./internal/abi
	$(MAKE) -j2 -B $(OBJECTS)
	$(DIGEST) >kernels/objects/sources.sha256

# Objects differ between compiler releases, so a digest of their sources says whether
# they are current. The sources are then compiled afresh, for the warnings.
DIGEST = cat $(sort $(PROGRAMS) $(HEADERS)) | sha256sum

check-kernels:
	@$(DIGEST) | cmp -s - kernels/objects/sources.sha256 || { echo 'the objects are stale: run make kernels'; exit 1; }
	@set -e; for program in $(PROGRAMS); do \
		echo "compiling $$program"; \
		$(CLANG) $(NVIDIA_FLAGS) $(DEVICE_FLAGS) $$program -o /dev/null; \
		for gpu in gfx942 gfx950; do $(CLANG) $(AMD_FLAGS) --offload-arch=$$gpu $(DEVICE_FLAGS) -S $$program -o /dev/null; done; \
	done
