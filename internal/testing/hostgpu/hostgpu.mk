# A stand-in for the CUDA driver that runs the device programs on x86-64 host threads:
#
#   make hostgpu && LD_LIBRARY_PATH=$PWD/build/hostgpu go test -count=1 ./...
#
# HOSTGPU_WAVE=64 builds it with AMD's geometry: wide waves and no bulk copy unit.
# HOSTGPU_CHECKS=1 adds AddressSanitizer, and the check of releases and acquires in ordering.hh.
# settings.hh lists what the environment can change.
HOSTGPU_CXX  ?= clang++-22
HOSTGPU_WAVE ?= 32
HOSTGPU_DIR  ?= build/hostgpu

HOSTGPU_SOURCES  := $(wildcard internal/testing/hostgpu/*.cc internal/testing/hostgpu/*.hh)
HOSTGPU_PROGRAMS := $(patsubst ./%,%,$(shell find . -path '*/src/*.cpp' -not -path './.*'))
HOSTGPU_OBJECTS  := $(patsubst %,$(HOSTGPU_DIR)/%.o,$(filter %.cc,$(HOSTGPU_SOURCES)) $(HOSTGPU_PROGRAMS))
HOSTGPU_FLAGS    := -std=c++17 -O2 -g -fPIC -Wall -Wextra -Werror -ffp-contract=off \
	-fno-strict-aliasing -fno-c++-static-destructors -fcf-protection=none \
	-DMOESHMEM_HOST -DHOSTGPU_WAVE=$(HOSTGPU_WAVE) -Ikernels/include -Iinternal/testing/hostgpu

ifdef HOSTGPU_CHECKS
HOSTGPU_FLAGS   += -DHOSTGPU_CHECKS -O1 -gline-tables-only
# Checks by calls compile several times faster than checks in line.
HOSTGPU_WATCHED := -fsanitize=address -fsanitize-address-outline-instrumentation \
	-fsanitize-address-use-after-return=never -fsanitize-coverage=func,trace-loads,trace-stores
HOSTGPU_RUNTIME  = $(shell $(HOSTGPU_CXX) -print-file-name=libclang_rt.asan-x86_64.so)
# Go has its own signal handlers and leaves the driver's memory to the end of the process.
HOSTGPU_EXEC     = LD_PRELOAD=$(HOSTGPU_RUNTIME) \
	ASAN_OPTIONS=handle_segv=0:use_sigaltstack=0:detect_leaks=0:intercept_tls_get_addr=0
endif

.PHONY: hostgpu hostgpu-always
HOSTGPU_CARD = $(if $(filter /%,$(shell $(HOSTGPU_CXX) -print-file-name=libucp.so.0)),$(HOSTGPU_DIR)/libcard.so)
hostgpu: $(HOSTGPU_DIR)/libcuda.so.1 $(HOSTGPU_CARD)

# Every thread-local array that a program leaves undefined is its dynamic shared memory.
$(HOSTGPU_DIR)/libcuda.so.1: $(HOSTGPU_OBJECTS)
	$(HOSTGPU_CXX) -shared -fuse-ld=lld -pthread -Wl,-Bsymbolic -Wl,-z,defs $^ $(HOSTGPU_RUNTIME) -o $@ \
		$$(readelf -sW $(filter %.cpp.o,$^) | awk '$$4 == "TLS" && $$7 == "UND" \
			{ print "-Wl,--defsym=" $$8 "=hostgpu_dynamic_shared" }' | sort -u)
	ln -sf $(@F) $(@D)/libnvidia-ml.so.1

# A stand-in for an RDMA card. It needs Debian's libucx0.
$(HOSTGPU_DIR)/libcard.so: internal/testing/hostgpu/card/card.cc $(HOSTGPU_DIR)/libcuda.so.1
	$(HOSTGPU_CXX) $(HOSTGPU_FLAGS) -shared -fuse-ld=lld $< -L$(@D) -l:libcuda.so.1 -l:libucp.so.0 -o $@

$(HOSTGPU_DIR)/%.cc.o: %.cc $(HOSTGPU_DIR)/flags
	@mkdir -p $(@D)
	$(HOSTGPU_CXX) $(HOSTGPU_FLAGS) -MMD -MP -c $< -o $@

$(HOSTGPU_DIR)/%.cpp.o: %.cpp internal/testing/hostgpu/register_kernels.sed $(HOSTGPU_DIR)/flags
	@mkdir -p $(@D)
	$(HOSTGPU_CXX) $(HOSTGPU_FLAGS) -MMD -MP -MT $@ -E $< -o $(@:.o=.ii)
	sed -Ezi -f internal/testing/hostgpu/register_kernels.sed $(@:.o=.ii)
	$(HOSTGPU_CXX) $(filter-out -D% -I%,$(HOSTGPU_FLAGS)) -Wno-ignored-attributes -Wno-pass-failed \
		$(HOSTGPU_WATCHED) -c $(@:.o=.ii) -o $@

$(HOSTGPU_DIR)/flags: hostgpu-always
	@mkdir -p $(@D)
	@echo '$(HOSTGPU_FLAGS)$(HOSTGPU_WATCHED)' | cmp -s - $@ || echo '$(HOSTGPU_FLAGS)$(HOSTGPU_WATCHED)' >$@

-include $(HOSTGPU_OBJECTS:.o=.d)

.PHONY: test-hostgpu test-hostgpu-checked test-hostgpu-wave64 test-hostgpu-card test-hostgpu-thread
# The GPU cases, with host threads standing in for two GPUs. What the stand-in provides may not be missing.
HOSTGPU_SELECT   ?= gpu
HOSTGPU_PACKAGES ?= ./...
test-hostgpu: hostgpu
	MOESHMEM_TEST_SELECT=$(HOSTGPU_SELECT) MOESHMEM_HOSTGPU_COUNT=2 MOESHMEM_TEST_CARD=$(abspath $(HOSTGPU_CARD)) \
	MOESHMEM_TEST_REQUIRE=$$MOESHMEM_TEST_REQUIRE,gpu,two-gpus,nvidia,nvml,stand-in,copy-batches,clock,shared-gpu \
		go test -count=1 -p 2 -exec 'env LD_LIBRARY_PATH=$(abspath $(HOSTGPU_DIR)) $(HOSTGPU_EXEC)' $(HOSTGPU_PACKAGES)

# NVIDIA's geometry and then the core cases of AMD's, with every check. That is too slow for the large cases, which run unchecked.
checked = $(MAKE) test-hostgpu HOSTGPU_CHECKS=1 HOSTGPU_WAVE=$(1) HOSTGPU_DIR=build/checked$(1) \
	HOSTGPU_SELECT=$(2) HOSTGPU_PACKAGES='$(3)'
test-hostgpu-checked:
	+$(call checked,32,checked32,./dispatch/... ./shmem/... ./internal/proxy ./examples/kernel)
	+$(call checked,32,core,./cmd/moe-demo ./bench)
	+$(call checked,64,checked64,./dispatch ./shmem/collective)
	+$(call checked,64,checked64,./shmem -run KernelsCollectives)
	$(MAKE) test-hostgpu HOSTGPU_SELECT=large HOSTGPU_PACKAGES='./dispatch ./shmem/collective'
	$(MAKE) test-hostgpu-card
	$(MAKE) test-hostgpu-thread

# The other cases of AMD's geometry, unchecked. CI has no time for them.
test-hostgpu-wave64:
	$(MAKE) test-hostgpu HOSTGPU_WAVE=64 HOSTGPU_DIR=build/wave64 HOSTGPU_SELECT=wave64 HOSTGPU_PACKAGES='./dispatch ./shmem/collective'

# The cases of several machines, with every copy and most flags as the stand-in card's puts.
# Of dispatch's, only those whose transfers or flags differ, as the options never reach the card.
on_card = MOESHMEM_UCX_RMA=always MOESHMEM_UCX_LIBRARY=$(abspath $(HOSTGPU_DIR))/libcard.so \
	$(MAKE) test-hostgpu HOSTGPU_SELECT=multinode HOSTGPU_PACKAGES='$(1)'
test-hostgpu-card:
	+$(call on_card,./shmem ./shmem/collective)
	+$(call on_card,./dispatch -run Machine\|Gateway\|Piece\|Message\|Sums\|UCX\|Card)

# The conformance suite across machines with AMD's geometry and network proxy: over TCP, and then with the card.
test-hostgpu-thread: export MOESHMEM_TEST_NETWORK_THREAD = 1
test-hostgpu-thread:
	+$(call checked,64,multinode,./shmem -run TestGoroutines\|ApplicationFrees)
	+MOESHMEM_UCX_LIBRARY=$(abspath build/checked64/libcard.so) $(call checked,64,multinode,./shmem -run TestGoroutines/gpu-on)
