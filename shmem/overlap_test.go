package shmem_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestATransferOntoItsOwnSourceIsRefused(t *testing.T) {
	const bytes = 1 << 20
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Run(t, 1, func(pe *shmem.PE) {
			memory, data := Must(pe.Malloc(2*bytes))(t), Random(2*bytes)
			Write(t, pe, memory, data)
			low, high := memory.Slice(0, bytes), memory.Slice(128, bytes)
			err := pe.Put(high, low, 0)
			if err == nil {
				Same(t, data[:bytes], Read[byte](t, pe, high), "what was put")
			}
			require.ErrorContains(t, err, "overlap")
			require.ErrorContains(t, pe.Get(low, high, 0), "overlap")
			require.NoError(t, pe.Put(low, low, 0), "in place, there is nothing to do")
			require.NoError(t, pe.Put(memory.Slice(bytes, bytes), low, 0))
			Same(t, append(data[:bytes:bytes], data[:bytes]...), Read[byte](t, pe, memory), "the memory")
		})
	})
}
