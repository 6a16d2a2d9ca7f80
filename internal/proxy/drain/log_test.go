package drain

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/shm"
)

func TestALogGivesEachTransferOnceOrCountsItLost(t *testing.T) {
	const size = 8
	log := NewLog(shm.Bytes(make([]uint64, LogBytes(size)/8)))
	var next int64
	for _, count := range []int{0, 3, size - 1, size, 0, 3*size + 1, 1} {
		for range count {
			next++
			log.Add(Transfer{Bytes: next})
		}
		transfers, lost := log.Take()
		require.Len(t, transfers, min(count, size-1))
		require.Equal(t, count-len(transfers), lost)
		for i, transfer := range transfers {
			require.Equal(t, next-int64(len(transfers)-1-i), transfer.Bytes)
		}
	}
}
