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
emulated = ROCJITSU=$(abspath $(ROCJITSU)) ROCM_PATH=$(abspath $(ROCM)) go test -count=1 -p 1 -timeout 2h $(TESTFLAGS) \
	-exec '$(abspath internal/rocm/emulate) $(1) --'
EMULATED_DISPATCH := EmptyRank|Padding|RepeatedID|IDOutOfRange|TooManyTokens|OverCapacity|ZeroAndSub|Scales|Weights|CallersMemory
EMULATED_DISPATCH := $(EMULATED_DISPATCH)|TagsThatDiffer|RefusedResults|RefusedCalls|SkippedCombine
EMULATED_DISPATCH := $(EMULATED_DISPATCH)|DroppedAtTheCombine|AChangedID|OutputMayBe

test-rocjitsu: $(ROCM)/lib/libamdhip64.so
	$(call emulated,2) ./shmem ./internal/endpoint -skip 'Processes|/cpu'
	$(call emulated,2) ./shmem/collective -run 'OneCaseOfEachAlgorithm/gpu'
	$(call emulated,2) ./cmd/moe-demo -run 'ATraceCrossesGPUs/goroutines'
	$(call emulated,8) ./cmd/moe-demo -run 'ATraceCrossesGPUs/goroutines'
	$(call emulated,2 --daemon) ./cmd/moe-demo -run 'ATraceCrossesGPUs/processes'
	$(call emulated,2 --daemon) ./internal/endpoint -run AHeapIsFreedOnly
	$(call emulated,2) ./dispatch -run '$(EMULATED_DISPATCH)' -skip /cpu
