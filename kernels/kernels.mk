CLANG   ?= clang-22
OBJDUMP ?= llvm-objdump-22
READELF ?= llvm-readelf-22
# A ROCm with its headers, to check against. By default conda-forge's is installed.
ROCM    ?= .tools/rocm

.PHONY: kernels check-kernels check-objects check-instructions check-rocm always

# Every .cpp file is a program, compiled for each GPU into objects/ beside its src/.
PROGRAMS := $(call sources,cpp)
TARGETS  := sm_90.ptx gfx942.co gfx950.co
object    = $(patsubst %/src/,%,$(dir $(1)))/objects/$(basename $(notdir $(1))).$(2)

# Sums are unfused, so that every device gives the same bits.
# For a GPU, clang 22 hoists a call above its guard without dropping the call's noundef attribute,
# and then deletes the guard. So no call is given that attribute.
DEVICE_FLAGS := -std=c++17 -O3 -Wall -Wextra -Werror -ffp-contract=off -fuse-cuid=none \
	-fno-ident -fno-verbose-asm -fno-unroll-loops -mllvm -inline-all-viable-calls \
	-Xclang -no-enable-noundef-analysis --cuda-device-only -Ikernels/include
NVIDIA_FLAGS := -x cuda -nocudainc -nocudalib --cuda-gpu-arch=sm_90 --cuda-feature=+ptx80 \
	-Wno-unknown-cuda-version -S
# Past its default limit, the compiler copies a large kernel's arguments to scratch memory.
AMD_FLAGS    := -x hip -nogpuinc -nogpulib --no-gpu-bundle-output -mcode-object-version=5 \
	-mllvm -instcombine-max-copied-from-constant-users=100000
flags         = $(if $(filter %.ptx,$(1)),$(NVIDIA_FLAGS),$(AMD_FLAGS) --offload-arch=$(basename $(1))) $(DEVICE_FLAGS)

# A program's .sha256 file binds each object to the flags and the preprocessed source that
# made it. Unlike a file's date, that survives a checkout, a merge and an edit of comments.
digest  = { echo '$(call flags,$(2))'; $(CLANG) $(call flags,$(2)) -w -E -P $(1) -o - | tr -s ' \n' ' '; \
	cat $(call object,$(1),$(2)) 2>/dev/null; } | sha256sum | sed 's/-$$/$(2)/'
current = grep -qsxF "$$($(call digest,$(1),$(2)))" $(call object,$(1),sha256)

compile = $(call current,$(1),$(2)) || { echo 'compiling $@'; mkdir -p $(@D); \
	$(CLANG) $(call flags,$(2)) $(1) -o $@ && chmod a-x $@; }

define program
$(foreach t,$(TARGETS),$(call object,$(1),$(t))): $(call object,$(1),%): always
	@$$(call compile,$(1),$$*)
$(call object,$(1),sha256): $(foreach t,$(TARGETS),$(call object,$(1),$(t)))
	@{ $$(foreach t,$(TARGETS),$$(call digest,$(1),$$(t));) } >$$@
endef
$(foreach p,$(PROGRAMS),$(eval $(call program,$(p))))

kernels:
	go generate ./internal/abi
	@$(MAKE) --no-print-directory -j2 $(foreach p,$(PROGRAMS),$(call object,$(p),sha256))

check-objects:
	@$(foreach p,$(PROGRAMS),$(foreach t,$(TARGETS),$(call current,$(p),$(t)) || \
		{ echo '$(call object,$(p),$(t)) does not match its source: run make kernels'; exit 1; };))

check-instructions:
	$(foreach t,$(TARGETS),COMPILE_$(basename $(t))='$(CLANG) $(call flags,$(t))') \
		OBJDUMP=$(OBJDUMP) READELF=$(READELF) \
		LIST_AMD_OBJECTS='echo $(foreach p,$(PROGRAMS),$(call object,$(p),gfx942.co) $(call object,$(p),gfx950.co))' \
		MOESHMEM_TEST_REQUIRE=clang go test -count=1 ./kernels

.tools/rocm/lib/libamdhip64.so:
	@command -v micromamba >/dev/null || { echo 'ROCm is needed: install micromamba, which fetches it from' \
		'conda-forge, or name your own, as in make check-kernels ROCM=/opt/rocm'; exit 1; }
	micromamba create -y -q -p $(abspath .tools/rocm) -c conda-forge hip-runtime-amd=6.3.3

check-rocm: $(ROCM)/lib/libamdhip64.so
	ROCM_PATH=$(abspath $(ROCM)) CC_FOR_HEADERS=$(CLANG) MOESHMEM_TEST_REQUIRE=rocm,clang MOESHMEM_TEST_SELECT=cpu \
		go test -count=1 ./hip ./internal/rocm

check-kernels: check-objects check-instructions check-rocm
