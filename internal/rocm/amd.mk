.PHONY: test-rocjitsu

# The GPU tests that are small enough, under AMD's emulator: make test-rocjitsu ROCJITSU=.../bin/rocjitsu
emulated = ROCJITSU=$(abspath $(ROCJITSU)) ROCM_PATH=$(abspath $(ROCM)) MOESHMEM_TEST_REQUIRE=gpu,amd,two-gpus,ucx \
	MOESHMEM_TEST_SELECT=$(2) go test -count=1 -p 1 -timeout 2h $(TESTFLAGS) -exec '$(abspath internal/rocm/emulate) $(1) --'

test-rocjitsu: $(ROCM)/lib/libamdhip64.so
	$(call emulated,2,quick) ./shmem ./internal/endpoint ./internal/job
	$(call emulated,2,tiny) ./shmem/collective ./dispatch ./cmd/moe-demo
	$(call emulated,8,tiny) ./cmd/moe-demo
	$(call emulated,2 --daemon,tiny) ./cmd/moe-demo ./internal/job
