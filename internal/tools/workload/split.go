package workload

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// Block deals total things to PEs in order, and returns those of pe. The first
// PEs take one more when the PEs do not divide them.
func Block(total, pe, pes int) (first, count int) {
	start := func(pe int) int { return pe*(total/pes) + min(pe, total%pes) }
	return start(pe), start(pe+1) - start(pe)
}

// InPieces cuts total things into pieces of at most piece, and calls work for each
// on up to workers goroutines. It stops at the first error, or when ctx ends.
func InPieces(ctx context.Context, total, piece, workers int, work func(first, count int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	piece = max(piece, 1)
	var taken atomic.Int64
	var running sync.WaitGroup
	for range min(max(workers, 1), (total+piece-1)/piece) {
		running.Go(func() {
			for ctx.Err() == nil {
				first := int(taken.Add(int64(piece))) - piece
				if first >= total {
					return
				}
				if err := work(first, min(piece, total-first)); err != nil {
					fail(err)
				}
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

func onAllCores(total int, work func(i int)) {
	const piece = 64
	_ = InPieces(context.Background(), total, piece, runtime.GOMAXPROCS(0), func(first, count int) error {
		for i := range count {
			work(first + i)
		}
		return nil
	})
}
