# Jobs of two hosts and a third outside them, in network namespaces. It needs UCX, Open MPI, PyTorch and iproute2.
MULTINODE := $(CURDIR)/build/multinode

.PHONY: test-multinode
test-multinode:
	go build -o $(MULTINODE)/moe-demo ./cmd/moe-demo
	go test -c -o $(MULTINODE)/shmem.test ./shmem
	PATH=$(MULTINODE):$(CURDIR)/.tools/torch/bin:$$PATH \
		go test -tags multinode -exec '$(CURDIR)/internal/testing/multinode/bin/hosts -n 3' -count 1 -timeout 5m $(TEST_FLAGS) ./internal/testing/multinode
