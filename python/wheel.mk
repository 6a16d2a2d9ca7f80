# A wheel for any Linux with glibc 2.28 or later. `pip install .` needs none of this.
WHEEL_DIR   ?= build/wheel
WHEEL_GLIBC ?= .tools/glibc

.PHONY: wheel

wheel_machine := $(shell uname -m)
wheel_sysroot := $(abspath $(WHEEL_GLIBC))/$(wheel_machine)-conda-linux-gnu/sysroot

$(wheel_sysroot):
	@command -v micromamba >/dev/null || { echo 'make wheel needs micromamba, which fetches glibc 2.28 from' \
		'conda-forge: install it, or build for this machine alone with pip wheel --no-deps .'; exit 1; }
	micromamba create -y -q -p $(abspath $(WHEEL_GLIBC)) -c conda-forge sysroot_linux-$(wheel_machine:x86_%=%)=2.28

# With --sysroot alone, Debian's compiler still finds the machine's own libc first.
wheel: $(wheel_sysroot)
	CC='$(CC) --sysroot=$< -B$</usr/lib64 -L$</usr/lib64' MOESHMEM_MANYLINUX=1 \
		$(PYTHON) -m pip wheel --no-deps --wheel-dir $(WHEEL_DIR) $(WHEEL_FLAGS) .
