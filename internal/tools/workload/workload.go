// Package workload makes the inputs of an MoE layer. A token's row and routing
// depend on the seed and its global index alone, so any PE can make any token.
package workload

import (
	"context"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/kernels/cpu"
)

const (
	quantileCount = 1 << 12
	goldenGamma   = 0x9E3779B97F4A7C15
)

// quantiles holds the normal distribution's quantiles in BF16, so that a random index gives a normal value.
var quantiles = sync.OnceValue(func() *[quantileCount]uint16 {
	var exact [quantileCount]float32
	for i := range exact {
		exact[i] = float32(math.Sqrt2 * math.Erfinv(float64(2*i+1)/quantileCount-1))
	}
	var rounded [quantileCount]uint16
	cpu.EncodeBF16(rounded[:], exact[:])
	return &rounded
})

// stream is SplitMix64, whose nth value is a hash of a key and n.
type stream uint64

func newStream(seed uint64, token int) stream {
	bySeed := stream(seed)
	byToken := stream(bySeed.next() + uint64(token))
	return stream(byToken.next())
}

func (s *stream) next() uint64 {
	*s += goldenGamma
	x := uint64(*s)
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

// Row fills dst with a token's first channels: BF16 values from the standard normal distribution.
func Row(dst []uint16, seed uint64, token int) {
	values, random := quantiles(), newStream(seed, token)
	for ; len(dst) >= 4; dst = dst[4:] {
		bits := random.next()
		dst[0], dst[1] = values[bits%quantileCount], values[bits>>16%quantileCount]
		dst[2], dst[3] = values[bits>>32%quantileCount], values[bits>>48%quantileCount]
	}
	bits := random.next()
	for i := range dst {
		dst[i] = values[bits>>(16*i)%quantileCount]
	}
}

// Rows returns the rows of the first count tokens, made on all cores.
func Rows(seed uint64, count, hidden int) []uint16 {
	rows := make([]uint16, count*hidden)
	onAllCores(count, func(i int) { Row(rows[i*hidden:][:hidden], seed, i) })
	return rows
}

// Share deals total things to PEs in order, and returns those of pe. The first
// PEs take one more when the PEs do not divide them.
func Share(total, pe, pes int) (first, count int) {
	start := func(pe int) int { return pe*(total/pes) + min(pe, total%pes) }
	return start(pe), start(pe+1) - start(pe)
}

// InChunks cuts total things into chunks of at most chunk, and calls work for each
// on up to workers goroutines. It stops at the first error, or when ctx ends.
func InChunks(ctx context.Context, total, chunk, workers int, work func(first, count int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	chunk = max(chunk, 1)
	var taken atomic.Int64
	var running sync.WaitGroup
	for range min(max(workers, 1), (total+chunk-1)/chunk) {
		running.Go(func() {
			for ctx.Err() == nil {
				first := int(taken.Add(int64(chunk))) - chunk
				if first >= total {
					return
				}
				if err := work(first, min(chunk, total-first)); err != nil {
					fail(err)
				}
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

func onAllCores(total int, work func(i int)) {
	const chunk = 64
	_ = InChunks(context.Background(), total, chunk, runtime.GOMAXPROCS(0), func(first, count int) error {
		for i := range count {
			work(first + i)
		}
		return nil
	})
}
