package dispatch_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

func (r *rig) gpu() *endpoint.GPU { return endpoint.Of(r.pe).(*endpoint.GPU) }

// meet is a barrier of the hosts alone, so it works while the proxy is stopped.
func (r *rig) meet() { r.ok(endpoint.Of(r.pe).Info().Agree("meet")) }

// whileProxyIsStopped runs body on every PE, and returns once all have.
func (r *rig) whileProxyIsStopped(body func()) {
	r.ok(r.pe.Barrier())
	if r.meet(); r.me == 0 {
		defer StopProxy(r.t)()
	}
	r.meet()
	body()
	r.meet()
}

// pendingCopies returns the lengths of the copies in the ring to pe.
func (r *rig) pendingCopies(pe int) (lengths []int) {
	for _, packet := range Must(r.gpu().PendingPackets(pe))(r.t) {
		if packet.Op == sdma.Copy {
			lengths = append(lengths, int(packet.Bytes))
		}
	}
	return lengths
}

// A send ends with the proxy stopped, so no ring waits for another, and its packets can be counted.
func TestADecodeCallFillsEveryRingWithFewPacketsAndDriverCalls(t *testing.T) {
	const pes, tokens = 8, 128
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		c := dispatch.Config{Hidden: 7168, Experts: 256, TopK: 8, MaxTokens: tokens, Rows: dispatch.FP8}
		if target.Emulated() {
			c.Hidden, target.Config.SDMAThreshold = c.Hidden/8, 16<<10
		} else {
			target.Config.HeapBytes = 512 << 20
		}
		target.Run(t, pes, func(pe *shmem.PE) {
			eachLayout(t, target, pe, c, func(r *rig) {
				check := func(call string, send, receive func()) {
					r.whileProxyIsStopped(func() {
						send()
						r.ok(r.Wait(r.stream))
						for step := 1; step < pes; step++ {
							require.Contains(t, []int{1, 2}, len(r.pendingCopies((r.me+step)%pes)), "%s by %s", call, r.config.Layout)
						}
					})
					receive()
					r.ok(pe.Quiet())
					counts := Must(r.gpu().TakeProxyCounts())(t)
					require.Contains(t, []int{2, 3, 4}, counts.DriverCalls, "%s by %s", call, r.config.Layout)
					require.GreaterOrEqual(t, counts.MostRings, pes/2, "%s by %s", call, r.config.Layout)
				}
				// The first round releases the rows, so that the send needs nothing of its peers.
				s := r.step(1, nil, slices.Repeat([]int{tokens}, pes)...)
				b := r.round(s)
				r.ok(pe.Quiet())
				Must(r.gpu().TakeProxyCounts())(t)
				s = r.step(2, nil, slices.Repeat([]int{tokens}, pes)...)
				input := r.load(s, 0)
				check("dispatch", func() { b = Must(r.DispatchSend(r.stream, input))(t) }, func() {
					r.ok(r.DispatchReceive(r.stream, b))
					r.checkReceived(s, b)
				})
				r.writeResults(s, b)
				check("combine", func() { r.ok(r.CombineSend(r.stream, b)) }, func() {
					r.ok(r.CombineReceive(r.stream, b, r.lanes[0].out))
					r.checkOutput(s, 0)
				})
			})
		})
	})
}

// Rows of 4 KiB and a threshold of 4 KiB make a first chunk of 16 rows.
func TestALongSegmentsChunksDouble(t *testing.T) {
	const rowBytes = 4096
	toPeer := func(_ *rand.Rand, pe, _, _ int) int64 { return int64(1 - pe) }
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 2, func(pe *shmem.PE) {
			eachLayout(t, target, pe, dispatch.Config{Hidden: rowBytes / 2, Experts: 2, TopK: 1, MaxTokens: 200}, func(r *rig) {
				r.round(r.step(0, toPeer, 1, 1))
				for _, chunks := range [][]int{{31}, {16, 16}, {16, 47}, {16, 16, 32}, {16, 32, 64, 88}} {
					tokens := 0
					for i, rows := range chunks {
						tokens, chunks[i] = tokens+rows, rows*rowBytes
					}
					sent := func(send func()) {
						r.whileProxyIsStopped(func() {
							send()
							r.ok(r.Wait(r.stream))
							require.ElementsMatch(t, chunks, r.pendingCopies(1-r.me), "%d rows by %s", tokens, r.config.Layout)
						})
					}
					s := r.step(tokens, toPeer, tokens, tokens)
					var b dispatch.Batch
					input := r.load(s, 0)
					sent(func() { b = Must(r.DispatchSend(r.stream, input))(t) })
					r.ok(r.DispatchReceive(r.stream, b))
					r.checkReceived(s, b)
					r.writeResults(s, b)
					sent(func() { r.ok(r.CombineSend(r.stream, b)) })
					r.ok(r.CombineReceive(r.stream, b, r.lanes[0].out))
					r.checkOutput(s, 0)
				}
			})
		})
	})
}

// The first combine's packets are still in the ring when the second stores to the same inbox.
func TestPacketsOfAnAbandonedCombineLandBeforeLaterStores(t *testing.T) {
	toPeer := func(_ *rand.Rand, pe, _, _ int) int64 { return int64(1 - pe) }
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 2, func(pe *shmem.PE) {
			// Only four results, and no number of rows, reach the threshold.
			c := dispatch.Config{Hidden: 512, Experts: 2, TopK: 1, MaxTokens: 4, Rows: dispatch.Opaque, RowBytes: 16}
			eachLayout(t, target, pe, c, func(r *rig) {
				first, second := r.step(1, toPeer, 4, 4), r.step(2, toPeer, 3, 3)
				b := r.receive(first, 0, false)
				results := place(r, r.results(second, b.Capacity))
				r.whileProxyIsStopped(func() {
					r.ok(r.CombineSend(r.stream, b))
					b = r.dispatchAndCheck(second, r.load(second, 0))
					require.Len(t, r.pendingCopies(1-r.me), 1)
					b.Results = results
					r.ok(r.CombineSend(r.stream, b))
					time.Sleep(200 * time.Millisecond) // a kernel that did not wait for the ring would store now
				})
				r.ok(pe.Barrier())
				r.ok(r.CombineReceive(r.stream, b, r.lanes[0].out))
				r.checkOutput(second, 0)
			})
		})
	})
}
