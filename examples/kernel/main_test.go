package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestChunksArriveByStoresAndByPackets(t *testing.T) {
	Each(t, []Target{GPU, GPUHost}, func(t *testing.T, target Target) { require.NoError(t, run(target.With(3), nil)) })
}

func TestTheCPUHasNoKernelContext(t *testing.T) {
	CPU.Run(t, 1, func(pe *shmem.PE) {
		_, err := pe.KernelContext()
		require.ErrorContains(t, err, "set Config.Backend to GPU")
	})
}
