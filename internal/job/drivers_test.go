package job_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// onTwoRanks runs body in two processes with more variables, in which RANK stands for the process's rank.
// It returns what they printed, and false in those processes themselves.
func onTwoRanks(t *testing.T, variables string, body func(pe *shmem.PE, err error)) (output string, parent bool) {
	if os.Getenv("MOESHMEM_RANK") != "" {
		config := GPU.With(2)
		config.Devices, config.HeapBytes, config.Timeout = nil, 1<<20, 10*config.Timeout
		pe, err := shmem.Init(t.Context(), config)
		if body(pe, err); err == nil {
			require.NoError(t, pe.Close())
		}
		return "", false
	}
	var outputs [2]strings.Builder
	err := bootstrap.Launch(t.Context(), 2, func(rank int) *exec.Cmd {
		command := exec.Command(os.Args[0], OnlyThis(t))
		command.Env = append(os.Environ(), strings.Fields(strings.ReplaceAll(variables, "RANK", strconv.Itoa(rank)))...)
		command.Stdout, command.Stderr = &outputs[rank], &outputs[rank]
		return command
	})
	output = outputs[0].String() + outputs[1].String()
	require.NoError(t, err, output)
	return output, true
}

// needTwoGPUs skips a test unless the process that launches its ranks has two, and if standIn the stand-in driver's.
func needTwoGPUs(t *testing.T, standIn bool) {
	if os.Getenv("MOESHMEM_RANK") == "" {
		devices := NeedGPUs(t)
		GPU.NeedsProcesses(t)
		need.That(t, need.TwoGPUs, len(devices) > 1)
		need.That(t, need.StandIn, !standIn || devices[0].Name == "host threads")
	}
}

// swapLongPuts has two PEs put to each other, and returns whether that took packets.
func swapLongPuts(t *testing.T, pe *shmem.PE) (packets bool) {
	const bytes = 128 << 10
	peer, src, dst := 1-pe.Rank(), Must(pe.Malloc(bytes))(t), Must(pe.Malloc(bytes))(t)
	Write(t, pe, src, Random(bytes, pe.Rank()))
	require.NoError(t, pe.Put(dst, src, peer))
	require.NoError(t, pe.Barrier())
	Same(t, Random(bytes, peer), Read[byte](t, pe, dst), "the peer's put")
	return Must(pe.Traffic())(t)[peer].Packets > 0
}

func TestAProcessThatSeesOneGPUKnowsItsLinks(t *testing.T) {
	Label(t, Tiny)
	needTwoGPUs(t, false)
	output, parent := onTwoRanks(t, "CUDA_VISIBLE_DEVICES=RANK HIP_VISIBLE_DEVICES=RANK", func(pe *shmem.PE, err error) {
		require.NoError(t, err)
		require.Len(t, Must(hip.Devices())(t), 1)
		require.True(t, swapLongPuts(t, pe))
		fmt.Println("native atomics:", endpoint.Of(pe).Info().Links[1-pe.Rank()].Atomics == endpoint.NativeAtomics)
	})
	if parent {
		devices := NeedGPUs(t)
		_, atomics, err := devices[0].Reaches(devices[1])
		require.NoError(t, err)
		require.Equal(t, 2, strings.Count(output, fmt.Sprintln("native atomics:", atomics)), output)
	}
}

func TestAnAddOverPCIeIsRefusedThoughThePeersGPUIsHidden(t *testing.T) {
	needTwoGPUs(t, true)
	onTwoRanks(t, "CUDA_VISIBLE_DEVICES=RANK MOESHMEM_HOSTGPU_NVLINK=0", func(pe *shmem.PE, err error) {
		require.NoError(t, err)
		require.ErrorContains(t, shmem.Atomic(pe, shmem.AtomicAdd, Must(pe.Malloc(8))(t), uint64(1), 1-pe.Rank()), "atomic")
		swapLongPuts(t, pe)
	})
}

func TestAGPUThatACgroupHidesIsNamedWithItsCures(t *testing.T) {
	needTwoGPUs(t, true)
	t.Run("error", func(t *testing.T) {
		onTwoRanks(t, "MOESHMEM_HOSTGPU_CGROUP=RANK", func(_ *shmem.PE, err error) {
			require.Regexp(t, `mapping the heap of PE \d: .*invalid argument.* srun --gpus-per-node .* Config.Heap`, err)
		})
	})
	t.Run("host heap", func(t *testing.T) {
		onTwoRanks(t, "MOESHMEM_HOSTGPU_CGROUP=RANK MOESHMEM_HEAP=host", func(pe *shmem.PE, err error) {
			require.NoError(t, err)
			require.True(t, swapLongPuts(t, pe))
		})
	})
}

func TestExclusiveProcessModeTakesStoresOrMPS(t *testing.T) {
	needTwoGPUs(t, true)
	for name, mps := range map[string]int{"alone": 0, "under MPS": 1} {
		t.Run(name, func(t *testing.T) {
			variables := fmt.Sprintf("MOESHMEM_HOSTGPU_EXCLUSIVE=%s MOESHMEM_HOSTGPU_MPS=%d", t.TempDir(), mps)
			output, parent := onTwoRanks(t, variables, func(pe *shmem.PE, err error) {
				require.NoError(t, err)
				require.Equal(t, mps == 1, swapLongPuts(t, pe))
			})
			if parent {
				require.Equal(t, 1-mps, strings.Count(output, "exclusive-process mode, which admits no proxy: start MPS"), output)
			}
		})
	}
	t.Run("two ranks on one GPU", func(t *testing.T) {
		onTwoRanks(t, "MOESHMEM_DEVICES=0 MOESHMEM_HOSTGPU_EXCLUSIVE="+t.TempDir(), func(_ *shmem.PE, err error) {
			require.ErrorContains(t, err, "another process has GPU 0 in exclusive-process mode: start MPS")
		})
	})
}

func TestAGPUWithTooLittleSharedMemoryIsRefusedByName(t *testing.T) {
	needTwoGPUs(t, true)
	onTwoRanks(t, "MOESHMEM_HOSTGPU_SHARED_BYTES=16384", func(_ *shmem.PE, err error) {
		require.ErrorContains(t, err, "gives a workgroup 16384 bytes of shared memory")
	})
}
