# The C library. It needs a C compiler as well as Go.
PREFIX  ?= /usr/local
LIB_DIR ?= build/lib

LIB_SONAME := libmoeshmem.so.1
OPENSHMEM_SONAME := libmoeshmem-openshmem.so.1

.PHONY: lib openshmem install test-lib python-abi check-python-abi

# Lays the files out as `make install` does. The proxy's program, moeshmem-engine, must lie beside the library.
lib:
	CGO_ENABLED=1 go build -trimpath -buildmode=c-shared -o $(LIB_DIR)/lib/$(LIB_SONAME) -ldflags \
		'-s -extldflags=-Wl,-soname,$(LIB_SONAME),--version-script,$(CURDIR)/cmd/libmoeshmem/exports.map' ./cmd/libmoeshmem
	CGO_ENABLED=0 go build -trimpath -ldflags -s -o $(LIB_DIR)/lib/moeshmem-engine ./cmd/libmoeshmem/proxy
	@rm -f $(LIB_DIR)/lib/*.h
	ln -sf $(LIB_SONAME) $(LIB_DIR)/lib/libmoeshmem.so
	install -D -m 644 -t $(LIB_DIR)/lib/pkgconfig cmd/libmoeshmem/moeshmem.pc
	install -D -m 644 -t $(LIB_DIR)/include cmd/libmoeshmem/include/*.h
	install -D -m 644 -t $(LIB_DIR)/include/moeshmem kernels/include/moeshmem/*.h

# OpenSHMEM's names are in a library of their own, so that libmoeshmem can share a process with another OpenSHMEM.
# Its integer reductions wrap around, and it moves values of every type as words.
openshmem: lib
	$(CC) -std=gnu11 -D_GNU_SOURCE -O2 -Wall -Wextra -fwrapv -fno-strict-aliasing -fPIC -fvisibility=hidden -shared -pthread \
		$(CFLAGS) cmd/libmoeshmem/openshmem/*.c -o $(LIB_DIR)/lib/$(OPENSHMEM_SONAME) -L$(LIB_DIR)/lib -lmoeshmem \
		-Wl,-soname,$(OPENSHMEM_SONAME),-rpath,'$$ORIGIN',-z,defs
	ln -sf $(OPENSHMEM_SONAME) $(LIB_DIR)/lib/libmoeshmem-openshmem.so
	install -m 644 -t $(LIB_DIR)/lib/pkgconfig cmd/libmoeshmem/openshmem/*.pc
	install -m 644 -t $(LIB_DIR)/include cmd/libmoeshmem/openshmem/include/*.h

install: lib openshmem
	install -D -t $(DESTDIR)$(PREFIX)/lib $(addprefix $(LIB_DIR)/lib/,$(LIB_SONAME) $(OPENSHMEM_SONAME) moeshmem-engine)
	ln -sf $(OPENSHMEM_SONAME) $(DESTDIR)$(PREFIX)/lib/libmoeshmem-openshmem.so
	ln -sf $(LIB_SONAME) $(DESTDIR)$(PREFIX)/lib/libmoeshmem.so
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/pkgconfig $(LIB_DIR)/lib/pkgconfig/*.pc
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include $(LIB_DIR)/include/*.h
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include/moeshmem $(LIB_DIR)/include/moeshmem/*.h

# Python's copy of the headers is committed, so that installing the package needs no clang.
PYTHON_ABI := python/moeshmem/_abi.py
python_abi = $(CLANG) -fsyntax-only -Wno-pragma-once-outside-header -Xclang -ast-dump=json -x c cmd/libmoeshmem/bridge.h | \
	python3 python/generate_abi.py

python-abi:
	text=$$($(python_abi)) && printf '%s\n' "$$text" >$(PYTHON_ABI)

lint: check-python-abi
check-python-abi:
	@$(python_abi) | diff -u $(PYTHON_ABI) - || { echo '$(PYTHON_ABI) is stale: run make python-abi'; exit 1; }

# Installs into a temporary folder, and builds and runs C programs against that.
test-lib: hostgpu
	cmd/libmoeshmem/test/run
