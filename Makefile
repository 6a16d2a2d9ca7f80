# Only Go is needed for `make test`. The device targets need Debian's clang-22,
# lld-22 and clang-format-22.
CLANG        ?= clang-22
CLANG_FORMAT ?= clang-format-22

.PHONY: test race lint kernels check-kernels

test:
	go test ./...

race:
	go test -race ./...

DEVICE_SOURCES := $(shell find . -name '*.h' -o -name '*.cpp' | grep -v -e '^./[.]' -e kernels/cpu)

lint:
	@test -z "$$(gofmt -l .)" || { gofmt -d .; exit 1; }
	go vet ./...
	golangci-lint run
	$(CLANG_FORMAT) --dry-run -Werror $(DEVICE_SOURCES)

# Every .cpp file is a program, compiled for each GPU into objects/ beside it.
PROGRAMS := $(filter %.cpp,$(DEVICE_SOURCES))
HEADERS  := $(filter %.h,$(DEVICE_SOURCES))
object    = $(dir $(1))../objects/$(basename $(notdir $(1))).$(2)
OBJECTS  := $(foreach p,$(PROGRAMS),$(foreach t,sm_90.ptx gfx942.co gfx950.co,$(call object,$(p),$(t))))

# Sums are unfused, so that every device gives the same bits.
DEVICE_FLAGS := -std=c++17 -O3 -Wall -Wextra -Werror -ffp-contract=off -fuse-cuid=none \
	-fno-ident -fno-verbose-asm -fno-unroll-loops -mllvm -inline-threshold=100000 \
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
