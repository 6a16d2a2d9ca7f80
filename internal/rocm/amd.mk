.PHONY: validate-node test-rocjitsu

# All that the owner of a node of GPUs needs to run: what is there, the suites, a layer, and its speed.
validate-node:
	go run ./cmd/moe-demo -doctor -backend gpu
	go test -count=1 -p 1 -timeout 1h ./...
	go run ./cmd/moe-demo -backend gpu -model deepseek-v3 -dtype fp8 -layout expert -procs
	go run ./bench put -backend gpu -pes 2
	set -ex; for flags in '' '-sdma off' '-layout expert' '-layout expert -sdma off' \
			'-workgroups 16' '-workgroups 32' '-workgroups 128'; do \
		for call in dispatch combine; do \
			go run ./bench $$call -backend gpu -procs -model deepseek-v3 -dtype fp8 -tokens 16,128,4096 $$flags; \
		done; \
	done

# The GPU tests that are small enough, under AMD's emulator: make test-rocjitsu ROCJITSU=.../bin/rocjitsu
emulated = ROCJITSU=$(abspath $(ROCJITSU)) ROCM_PATH=$(abspath $(ROCM)) MOESHMEM_TEST_REQUIRE=gpu,amd,two-gpus \
	MOESHMEM_TEST_SELECT=$(2) go test -count=1 -p 1 -timeout 2h $(TESTFLAGS) -exec '$(abspath internal/rocm/emulate) $(1) --'

test-rocjitsu: $(ROCM)/lib/libamdhip64.so
	$(call emulated,2,quick) ./shmem ./internal/endpoint ./internal/job
	$(call emulated,2,tiny) ./shmem/collective ./dispatch ./cmd/moe-demo
	$(call emulated,8,tiny) ./cmd/moe-demo
	$(call emulated,2 --daemon,tiny) ./cmd/moe-demo ./internal/job
