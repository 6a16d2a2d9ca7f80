package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
)

func TestAMoveStandsBesideTheLinksRate(t *testing.T) {
	Each(t, []Target{CPU, GPUHost}, func(t *testing.T, target Target) {
		results := bench(t, "move -pes 3 -sizes 1,1MiB"+flagsOf(target))
		require.Len(t, results, 4)
		for i, r := range results {
			require.Equal(t, []any{[]string{"store", "sdma"}[i/2], []int64{moveSlots, 1 << 20}[i/2]}, []any{r.Path, r.Bytes})
			require.InEpsilon(t, r.FloorUS/r.US, r.OfLink, 1e-9)
			require.Positive(t, r.CommitUS)
		}
	})
}
