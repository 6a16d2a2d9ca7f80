package endpoint

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/heap"
)

// A survivor runs a random set-up, with temporary blocks and few sizes, and later makes some of its blocks anew.
// A joiner that runs the set-up alone must then hold each lasting block where the survivor does.
func TestAJoinersSetUpEndsWithTheSurvivorsBlocks(t *testing.T) {
	for seed := range uint64(50) {
		open := func() *PE { return OpenJob(t, "cpu", "off", 1, 1<<20, 1).Endpoints[0].Info() }
		alloc := func(p *PE, bytes uint64) uint64 {
			offset, err := p.Blocks.Alloc(bytes, 0)
			require.NoError(t, err, "seed %d", seed)
			return offset
		}
		setUp := func(p *PE) (held []uint64) {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 12 {
				if len(held) == 0 || random.IntN(3) > 0 {
					held = append(held, alloc(p, heap.MinAlign*(1+random.Uint64N(3))))
					continue
				}
				at := random.IntN(len(held))
				p.Blocks.Release(held[at])
				held = slices.Delete(held, at, at+1)
			}
			return held
		}
		survivor, joiner := open(), open()
		want := setUp(survivor)
		for i := 0; i < len(want); i += 3 {
			bytes, _ := survivor.Blocks.Held(want[i])
			temporary := alloc(survivor, 7*heap.MinAlign)
			survivor.Blocks.Release(want[i])
			survivor.Blocks.Release(temporary)
			want[i] = alloc(survivor, bytes)
		}
		joiner.BeginAlone()
		joiner.Blocks.Inherit(0, survivor.Blocks.History())
		require.Equal(t, want, setUp(joiner), "seed %d", seed)
	}
}
