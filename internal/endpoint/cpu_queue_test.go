package endpoint

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// stagedPut returns a PE, and random bytes that its proxy does not reach.
func stagedPut(t testing.TB, bytes int64) (*CPU, Span) {
	src := Span{Host: make([]byte, bytes), Len: bytes}
	_, _ = rand.NewChaCha8([32]byte{}).Read(src.Host)
	return OpenJob(t, "cpu", "on", 2, bytes, 128<<10).Endpoints[0].(*CPU), src
}

func TestALongPutsStagingFitsTheCache(t *testing.T) {
	const leastL2, line = 1 << 20, 64
	c, src := stagedPut(t, 8<<20+24)
	require.NoError(t, errors.Join(c.Put(abi.HeapReserve, src, 1), c.Quiet()))
	require.True(t, slices.Equal(src.Host, c.Heaps[1].Host[abi.HeapReserve:]))
	touched := 0
	for bytes := range slices.Chunk(c.pool.Host, line) {
		if slices.Max(bytes) != 0 {
			touched += line
		}
	}
	require.True(t, 0 < touched && touched <= leastL2, "%d bytes of staging were written", touched)
}

func BenchmarkStagedPut(b *testing.B) {
	c, src := stagedPut(b, 16<<20)
	b.SetBytes(src.Len)
	for b.Loop() {
		require.NoError(b, errors.Join(c.Put(abi.HeapReserve, src, 1), c.Quiet()))
	}
}
