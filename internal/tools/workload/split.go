package workload

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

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
