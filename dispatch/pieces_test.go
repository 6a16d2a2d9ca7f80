package dispatch_test

import (
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// A long message leaves in pieces, and is unpacked in pieces. With four PEs, 0 and 1 are the gateways of 2 and 3.

var (
	// Under lowThreshold a piece has 16 of these tokens.
	pieceShape   = dispatch.Config{Hidden: 2048, Experts: 8, TopK: 3, MaxTokens: 60, Sources: true}
	pieceTargets = []Target{CPUMultinode, GPUHostMultinode}
	pieceCounts  = []int{9, 60, 60, 41}
)

// toBothMachines makes every token a record of both messages.
func toBothMachines(random *rand.Rand, _, _, k int) int64 {
	return [...]int64{random.Int64N(4), 4 + random.Int64N(4), random.Int64N(8)}[k]
}

// sendAndLand sends a batch, and returns once every PE's messages are whole.
func (r *rig) sendAndLand(s *step) dispatch.Batch {
	b := Must(r.DispatchSend(r.stream, r.load(s, 0)))(r.t)
	r.ok(r.Wait(r.stream))
	r.ok(r.pe.Barrier())
	return b
}

// hasRows says whether a source's first tokens are in their rows.
func (r *rig) hasRows(s *step, source, tokens int) bool {
	arrivals, _, _ := s.arrivals(r.me)
	return !slices.ContainsFunc(arrivals, func(a arrival) bool {
		row, _ := s.wire(a.source, a.token)
		return a.source == source && a.token < tokens && !slices.Equal(row, r.ReceivedRow(a.row))
	})
}

// Each piece is let through only once the last is in its rows. PE 2's are held until all of PE 3's are.
func TestAMessageIsUnpackedPieceByPiece(t *testing.T) {
	Label(t, Core)
	Each(t, pieceTargets, func(t *testing.T, target Target) {
		var laterSourceIsPlaced [2]sync.Mutex
		lowThreshold(target).Run(t, 4, func(pe *shmem.PE) {
			for i, layout := range layouts {
				config := pieceShape
				config.Layout, config.SumOnMachine = layout, i == 1
				r := newRig(t, target, pe, config)
				s := r.step(1, toBothMachines, pieceCounts...)
				b := r.sendAndLand(s)
				var letting sync.WaitGroup
				if source := r.me + 2; source < 4 {
					let := r.HoldMessage(source)
					if let(1); source == 3 {
						laterSourceIsPlaced[i].Lock()
					}
					r.meet()
					letting.Go(func() {
						if source == 2 {
							laterSourceIsPlaced[i].Lock()
						}
						defer laterSourceIsPlaced[i].Unlock()
						for _, records := range []int{16, 17, 40, pieceCounts[source]} {
							let(records)
							assert.Eventually(t, func() bool { return r.hasRows(s, source, records) }, time.Minute, time.Millisecond,
								"%d tokens of PE %d by %s", records, source, layout)
						}
					})
				} else {
					r.meet()
				}
				err := r.settle(r.DispatchReceive(r.stream, b))
				letting.Wait()
				r.ok(err)
				r.checkReceived(s, b)
				r.writeResults(s, b)
				r.combine(s, b, 0, false)
				r.round(r.step(2, nil, pieceCounts...))
				r.close()
			}
		})
	})
}

// Otherwise the source could go two batches on, and overwrite a message that is still leaving.
func TestAFailedBatchWaitsForWholeMessages(t *testing.T) {
	Each(t, pieceTargets, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 2, func(pe *shmem.PE) {
			eachLayout(t, target, pe, pieceShape, func(r *rig) {
				s := r.step(1, toBothMachines, 60, 60)
				b := r.sendAndLand(s)
				r.RejectMessage(1 - r.me)
				let, whole := r.HoldMessage(1-r.me), new(atomic.Bool)
				let(16)
				time.AfterFunc(50*time.Millisecond, func() {
					whole.Store(true)
					let(60)
				})
				require.Error(t, r.settle(r.DispatchReceive(r.stream, b)))
				require.True(t, whole.Load())
				r.round(r.step(2, toBothMachines, 60, 60))
			})
		})
	})
}

func TestASourceThatIsLostBetweenPiecesIsNamed(t *testing.T) {
	Label(t, Slow)
	const lost = 2
	Each(t, pieceTargets, func(t *testing.T, target Target) {
		impatient(target).Run(t, 4, func(pe *shmem.PE) {
			config := pieceShape
			config.Layout, config.Maskable = dispatch.ByExpert, true
			r := newRig(t, target, pe, config)
			b := r.sendAndLand(r.step(1, toBothMachines, pieceCounts...))
			if r.me == 0 {
				r.HoldMessage(lost)(16)
			}
			if r.meet(); r.me == lost {
				return
			}
			err := r.settle(r.DispatchReceive(r.stream, b))
			if r.me == 3 { // it has the whole of its own machine's message
				r.ok(err)
				err = r.settle(r.Combine(r.stream, b, r.lanes[0].out))
			}
			r.requireLost(err, lost)
			r.survive(lost, pieceCounts)
		})
	})
}

func TestAnElasticBatchHasNoRowsOfASourceThatIsLostBetweenPieces(t *testing.T) {
	const lost = 2
	Each(t, pieceTargets, func(t *testing.T, target Target) {
		for _, layout := range layouts {
			config := pieceShape
			config.Layout, config.Elastic = layout, true
			lowThreshold(target).Run(t, 4, func(pe *shmem.PE) {
				e := newElasticRig(newRig(t, target, pe, config), false)
				s := e.step(1, toBothMachines, pieceCounts...)
				e.batch = e.sendAndLand(s)
				if e.me == 0 {
					e.HoldMessage(lost)(16)
				}
				if e.me < 2 {
					e.LosePostedWord(lost)
				}
				if e.meet(); e.me == lost {
					time.Sleep(20 * time.Millisecond) // so that the others are usually waiting
					e.ok(pe.Exclude(lost))
					return
				}
				e.ok(e.settle(e.DispatchReceive(e.stream, e.batch)))
				if e.me < 2 {
					rest := *s
					rest.inputs = slices.Clone(s.inputs)
					rest.inputs[lost] = input{}
					e.compareReceived(&rest, e.batch)
				}
			})
		}
	})
}

// The source's rows end early, at a page that cannot be read, so it never gets to the end of its packing.
func TestOnlyALongMessageLeavesBeforeItIsPacked(t *testing.T) {
	const rowBytes, piece = 4096, 16
	Each(t, []Target{CPUMultinode}, func(t *testing.T, target Target) {
		for tokens, early := range map[int]int{2*piece - 1: 0, 2 * piece: piece, 60: 3 * piece} {
			lowThreshold(target).Run(t, 2, func(pe *shmem.PE) {
				r := newRig(t, target, pe, pieceShape)
				require.Equal(t, piece, r.PieceRecords())
				if r.me == 1 {
					readable, page := (tokens-1)*rowBytes, os.Getpagesize()
					end := (readable + page - 1) / page * page
					memory := Must(syscall.Mmap(-1, 0, end+max(page, rowBytes), syscall.PROT_READ, syscall.MAP_ANON|syscall.MAP_PRIVATE))(t)
					defer func() { r.ok(syscall.Munmap(memory)) }()
					r.ok(syscall.Mprotect(memory[end:], syscall.PROT_NONE))
					input := r.load(r.step(1, toBothMachines, 0, tokens), 0)
					input.Rows = shmem.HostBuffer(memory[end-readable:])
					defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
					require.Panics(t, func() { _, _ = r.DispatchSend(r.stream, input) })
				}
				if r.ok(pe.Barrier()); r.me == 0 {
					records, whole := r.Landed(1, 1)
					require.False(t, whole)
					require.True(t, records >= early && (records == 0) == (early == 0), "%d of %d tokens have come", records, tokens)
				}
			})
		}
	})
}

// PE 0 has abandoned a combine, so the launch that follows its packing waits until PE 1 has sent its results.
func TestPiecesLeaveFromTheLaunchThatPacks(t *testing.T) {
	Label(t, Core)
	Each(t, []Target{GPUHostMultinode}, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 2, func(pe *shmem.PE) {
			eachLayout(t, target, pe, pieceShape, func(r *rig) {
				b := r.receive(r.step(1, nil, 3, 3), 0, false)
				s := r.step(2, toBothMachines, 60, 60)
				input := r.load(s, 0)
				if r.meet(); r.me == 1 {
					require.Eventually(t, func() bool {
						records, whole := r.Landed(0, 2)
						return records == 3*r.PieceRecords() && !whole
					}, time.Minute, time.Millisecond)
				}
				r.ok(r.CombineSend(r.stream, b))
				b = Must(r.Dispatch(r.stream, input))(t)
				r.checkReceived(s, b)
				r.writeResults(s, b)
				r.combine(s, b, 0, false)

				for _, want := range []struct{ tokens, packets int }{{31, 1}, {32, 2}, {49, 4}} {
					s = r.step(3, toBothMachines, want.tokens, want.tokens)
					packets, bytes := r.remoteTraffic(func() { b = r.receive(s, 0, false) })
					require.Equal(t, []int{want.packets, r.MessageBytes(want.tokens)}, []int{packets[0], bytes[0]})
					r.combine(s, b, 0, false)
				}
			})
		})
	})
}

// PE 0 has abandoned a combine, and masks its gateway as it waits for the results. On a GPU some pieces have left by then.
func TestAMessageStartsAgainAtTheNextGateway(t *testing.T) {
	const lost = 2
	Each(t, pieceTargets, func(t *testing.T, target Target) {
		config := pieceShape
		config.Layout, config.Elastic = dispatch.ByExpert, true
		lowThreshold(target).Run(t, 4, func(pe *shmem.PE) {
			e := newElasticRig(newRig(t, target, pe, config), false)
			b := e.receive(e.step(1, nil, 3, 3, 3, 3), 0, false)
			if e.meet(); e.me == lost {
				require.Eventually(t, func() bool {
					records, _ := e.Landed(0, 2)
					return records > 0 || pe.Device() == nil
				}, time.Minute, time.Millisecond)
				e.ok(pe.Exclude(lost))
				return
			}
			e.ok(e.CombineSend(e.stream, b))
			s := e.step(2, toBothMachines, 60, 60, 0, 41)
			require.Equal(t, e.lossesWithout(s, lost), e.play(s, false))
		})
	})
}

func TestNoMessageOfADecodeStepIsCut(t *testing.T) {
	Each(t, []Target{CPUMultinode}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			r := newRig(t, target, pe, dispatch.Config{Hidden: 7168, Experts: 256, TopK: 8, MaxTokens: 1})
			require.Greater(t, 2*r.PieceRecords(), 256)
		})
	})
}
