package collective

import (
	"fmt"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// The calls differ in nothing else, as when a member has skipped a layer.
func TestCallsWithDifferentTagsFailWithNaN(t *testing.T) {
	eachJob(t, everywhere, 2, func(t *testing.T, pe *shmem.PE) {
		r, number := newRig(t, pe, small, 32<<10), 0
		tags := [2]uint32{7, 1<<32 - 1}
		for i, k := range kinds {
			for way, count := range []int{13, 1601, 1600} {
				tr := trial{signature: signature{kind: k, typ: Type((i + way) % 3)}, count: count, inHeap: way == 2, inPlace: (i+way)%2 == 0, shifted: way < 2, seed: i}
				if k == allGather && way == 0 {
					tr.typ = Byte
				}
				call, _ := r.prepare(tr)
				r.SetTag(tags[r.Rank()])
				var mismatch *shmem.MismatchError
				require.ErrorAs(t, r.outcome(call()), &mismatch, tr)
				for rank, text := range mismatch.Calls {
					require.Regexp(t, fmt.Sprintf(`^%v\(.*\) as call %d with tag %d$`, k, number+1, tags[rank]), text)
				}
				r.checkFailure()
				r.SetTag(tags[1])
				r.try(tr)
				number += 2
			}
		}
		require.NoError(t, r.Close())
	})
}

// PE 1 is refused in each way. Had it lost its turn, PE 0's call would pair with its next.
func TestEveryRefusalTakesItsTurn(t *testing.T) {
	Each(t, []Target{CPU, CPUMultinode, GPUShared, GPUMultinode}, func(t *testing.T, target Target) {
		target.Config.Devices = []int{0}
		target.Run(t, 2, func(pe *shmem.PE) {
			r := newRig(t, pe, small, 1024)
			b := r.heap.Slice(0, 64)
			refusals := []func(){
				func() { require.NoError(t, r.Refuse(r.stream)) },
				func() {
					require.ErrorContains(t, r.AllReduce(r.stream, r.shared.Slice(0, 64), b, Float32, Sum), "own memory")
				},
			}
			if pe.Device() != nil {
				refusals = append(refusals, func() { require.ErrorContains(t, r.AllReduce(0, b, b, Float32, Sum), "default stream") })
			}
			if target.Emulated() { // a real driver may crash on a stream that does not exist
				refusals = append(refusals, func() { require.ErrorContains(t, r.AllReduce(77, b, b, Float32, Sum), "invalid resource handle") })
			}
			for i, refuse := range refusals {
				tr := trial{signature: signature{kind: allReduce}, count: 16, seed: i}
				if r.Rank() == 1 {
					refuse()
				} else {
					call, _ := r.prepare(tr)
					require.ErrorContains(t, r.outcome(call()), "PE 1 called a collective with bad arguments")
					r.checkFailure()
				}
				tr.seed += 100
				r.try(tr)
			}
			require.NoError(t, r.Close())
		})
	})
}

// PE 0 finds its mail as if PE 1 had begun the call, and then stalled.
func TestACallThatFailsMidwayLeavesNaN(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Second
		trials := []trial{{count: 4000, inPlace: true}, {count: 4000, inHeap: true}}
		if target.Config.Backend == shmem.GPU {
			trials = append(trials, trial{count: 380}) // on the CPU a flat call's header is its last wait
		}
		for _, tr := range trials {
			tr.kind = allReduce
			target.Run(t, 2, func(pe *shmem.PE) {
				r := newRig(t, pe, small, 16<<10)
				r.try(tr)
				require.NoError(t, pe.Barrier())
				if r.Rank() == 1 {
					return
				}
				const epoch = 2
				header := r.call.header
				for i := range header {
					if pe.Device() != nil || i == abi.HeaderCall {
						header[i] |= epoch << abi.HeaderBits
					}
				}
				Write(t, pe, r.shared.Slice(int64(unsafe.Sizeof(abi.Header{})), 8*abi.HeaderWords), header[:])
				call, _ := r.prepare(tr)
				require.ErrorContains(t, r.outcome(call()), "PE 0 waited 1s for PE 1")
				r.checkFailure()
			})
		}
	})
}

// A member's calls are all alike, so they pair in any order.
func TestCallsOfSeveralGoroutinesTakeTurns(t *testing.T) {
	Each(t, everywhere, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			const goroutines, count = 4, 1000
			r, rounds := newRig(t, pe, small, 4*count*goroutines), 200
			if target.Emulated() || r.multinode() {
				rounds = 10
			}
			tr := trial{signature: signature{kind: allReduce}, count: count}
			src := r.heap.Slice(0, 4*count)
			Write(t, pe, src, tr.values(r.Rank(), 0, count))
			var calling sync.WaitGroup
			for i := range int64(goroutines) {
				calling.Go(func() {
					dst := r.private.Slice(i*4*count, 4*count)
					for range rounds {
						assert.NoError(t, pe.Fill(dst, poison))
						assert.NoError(t, r.outcome(r.AllReduce(r.stream, dst, src, Float32, Sum)))
						r.verify(tr, false, Read[byte](t, pe, dst))
					}
				})
			}
			calling.Wait()
			require.NoError(t, r.Close())
		})
	})
}

// PE 1 does not call, so PE 0's first kernel is still waiting when its second starts.
func TestKernelsThatRunAtOnceBreakTheCommunicator(t *testing.T) {
	eachJob(t, []Target{GPU, GPUMultinode}, 2, func(t *testing.T, pe *shmem.PE) {
		r, other := newRig(t, pe, small, 1024), Must(pe.Device().NewStream())(t)
		if r.Rank() == 0 {
			call, _ := r.prepare(trial{signature: signature{kind: allReduce}, count: 100})
			require.NoError(t, call())
			require.NoError(t, r.Barrier(other))
			require.NoError(t, pe.Device().Sync(other))
			err := r.Wait(r.stream)
			require.ErrorIs(t, err, ErrBroken)
			require.ErrorContains(t, err, "two calls on PE 0 ran at once")
			r.checkFailure()
		}
		require.NoError(t, pe.Barrier())
		require.NoError(t, pe.Device().DestroyStream(other))
	})
}
