# A stand-in for the CUDA driver that runs the device programs on x86-64 host threads:
#
#   make hostgpu && LD_LIBRARY_PATH=$PWD/build/hostgpu go test -count=1 ./...
#
# HOSTGPU_WAVE=64 builds it with AMD's geometry: wide waves and no bulk copy unit.
# settings.hh lists what the environment can change.
HOSTGPU_CXX  ?= clang++-22
HOSTGPU_WAVE ?= 32
HOSTGPU_DIR  ?= build/hostgpu

HOSTGPU_SOURCES  := $(wildcard internal/hostgpu/*.cc internal/hostgpu/*.hh)
HOSTGPU_PROGRAMS := $(patsubst ./%,%,$(shell find . -path '*/src/*.cpp' -not -path './.*'))
HOSTGPU_OBJECTS  := $(patsubst %,$(HOSTGPU_DIR)/%.o,$(filter %.cc,$(HOSTGPU_SOURCES)) $(HOSTGPU_PROGRAMS))
HOSTGPU_FLAGS    := -std=c++17 -O2 -g -fPIC -Wall -Wextra -Werror -ffp-contract=off \
	-fno-strict-aliasing -fno-c++-static-destructors -fcf-protection=none \
	-DMOESHMEM_HOST -DHOSTGPU_WAVE=$(HOSTGPU_WAVE) -Ikernels/include -Iinternal/hostgpu

.PHONY: hostgpu hostgpu-always
hostgpu: $(HOSTGPU_DIR)/libcuda.so.1

# Every thread-local array that a program leaves undefined is its dynamic shared memory.
$(HOSTGPU_DIR)/libcuda.so.1: $(HOSTGPU_OBJECTS)
	$(HOSTGPU_CXX) -shared -fuse-ld=lld -pthread -Wl,-Bsymbolic -Wl,-z,defs $^ -o $@ \
		$$(readelf -sW $(filter %.cpp.o,$^) | awk '$$4 == "TLS" && $$7 == "UND" \
			{ print "-Wl,--defsym=" $$8 "=hostgpu_dynamic_shared" }' | sort -u)

$(HOSTGPU_DIR)/%.cc.o: %.cc $(HOSTGPU_DIR)/flags
	@mkdir -p $(@D)
	$(HOSTGPU_CXX) $(HOSTGPU_FLAGS) -MMD -MP -c $< -o $@

$(HOSTGPU_DIR)/%.cpp.o: %.cpp internal/hostgpu/register_kernels.sed $(HOSTGPU_DIR)/flags
	@mkdir -p $(@D)
	$(HOSTGPU_CXX) $(HOSTGPU_FLAGS) -MMD -MP -MT $@ -E $< -o $(@:.o=.ii)
	sed -Ezi -f internal/hostgpu/register_kernels.sed $(@:.o=.ii)
	$(HOSTGPU_CXX) $(filter-out -D% -I%,$(HOSTGPU_FLAGS)) -Wno-ignored-attributes -Wno-pass-failed \
		-c $(@:.o=.ii) -o $@

$(HOSTGPU_DIR)/flags: hostgpu-always
	@mkdir -p $(@D)
	@echo '$(HOSTGPU_FLAGS)' | cmp -s - $@ || echo '$(HOSTGPU_FLAGS)' >$@

-include $(HOSTGPU_OBJECTS:.o=.d)

.PHONY: test-hostgpu
# The suites' GPU cases, with host threads standing in for two GPUs.
test-hostgpu: hostgpu
	LD_LIBRARY_PATH=$(abspath $(HOSTGPU_DIR)) MOESHMEM_HOSTGPU_COUNT=2 \
		go test -count=1 -p 1 ./shmem/... ./dispatch ./cmd/... ./bench
