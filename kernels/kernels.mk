CLANG ?= clang-22

.PHONY: kernels check-kernels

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
