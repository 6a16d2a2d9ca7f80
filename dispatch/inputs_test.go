package dispatch_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/shm"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// Inputs that have broken other dispatch libraries.

var small = dispatch.Config{Hidden: 256, Experts: 8, TopK: 2, MaxTokens: 24}

// onPair runs body on two PEs, for each layout, back end and path.
func onPair(t *testing.T, c dispatch.Config, body func(t *testing.T, r *rig)) {
	Each(t, optionTargets, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 2, func(pe *shmem.PE) {
			eachLayout(t, target, pe, c, func(r *rig) { body(t, r) })
		})
	})
}

func always(ids ...int64) routing {
	return func(_ *rand.Rand, _, token, k int) int64 { return ids[(2*token+k)%len(ids)] }
}

func TestEmptyRank(t *testing.T) {
	Label(t, Tiny)
	onPair(t, small, func(_ *testing.T, r *rig) {
		s := r.step(1, always(0, 1), 0, 1)
		out := r.lanes[0].out
		if r.me == 0 {
			out = shmem.Buffer{}
		}
		r.ok(r.Combine(r.stream, r.receive(s, 0, false), out))
		r.checkOutput(s, 0)
		r.round(r.step(2, nil, 0, 0))
		r.round(r.step(3, always(0, 3), 5, 5)) // PE 1 receives nothing
	})
}

func TestPaddingMovesNothing(t *testing.T) {
	Label(t, Tiny)
	onPair(t, small, func(t *testing.T, r *rig) {
		s := r.step(1, always(-1, -1, 3, -1), 0, 2)
		nan := float32(math.NaN())
		s.inputs[1].weights = []float32{nan, nan, 0.5, nan}
		rows := int32(0)
		for _, count := range Read[int32](t, r.pe, r.round(s).Counts) {
			rows += count
		}
		require.EqualValues(t, 1-r.me, rows)
		if r.me == 1 {
			Same(t, make([]uint16, small.Hidden), Read[uint16](t, r.pe, r.lanes[0].out)[:small.Hidden], "the padding token")
		}
	})
}

func TestRepeatedIDSharesARow(t *testing.T) {
	Label(t, Tiny)
	onPair(t, small, func(t *testing.T, r *rig) {
		b := r.round(r.step(1, always(0), small.MaxTokens, small.MaxTokens))
		if r.me == 0 && r.config.Layout == dispatch.ByExpert {
			require.Equal(t, []int32{48, 0, 0, 0}, Read[int32](t, r.pe, b.Counts))
		}
	})
}

// failBatch makes the calls of a caller who checks errors only at the end, and returns the first.
func (r *rig) failBatch(s *step) error {
	b, err := r.Dispatch(r.stream, r.load(s, 0))
	if err != nil {
		return r.settle(err)
	}
	err = r.settle(r.Combine(r.stream, b, r.lanes[0].out))
	r.requireNaN(s)
	return err
}

func TestIDOutOfRange(t *testing.T) {
	Label(t, Tiny)
	onPair(t, small, func(t *testing.T, r *rig) {
		for i, id := range []int64{int64(small.Experts), -2, 1<<32 + 1} {
			r.wideIDs = id > math.MaxInt32
			s := r.step(i, nil, 20, 20)
			s.inputs[1].ids[2*7+1], s.inputs[1].ids[2*13] = id, 99
			if err := r.failBatch(s); r.me == 1 {
				require.Equal(t, &dispatch.IDError{PE: 1, Token: 7, ID: id, Experts: small.Experts}, err)
			} else {
				require.Equal(t, &dispatch.PeerError{PE: 1}, err)
			}
			r.round(r.step(i+10, nil, 9, 20))
		}
	})
}

func TestUnlistedHiddenSizes(t *testing.T) {
	Label(t, Large)
	Each(t, optionTargets, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			c := small
			for _, c.Hidden = range []int{2880, 1536, 8, 8192, 16384} {
				for _, c.Rows = range []dispatch.RowKind{dispatch.BF16, dispatch.FP8} {
					eachLayout(t, target, pe, c, func(r *rig) { r.round(r.step(1, nil, c.MaxTokens, 3)) })
				}
			}
		})
	})
}

func TestTooManyTokens(t *testing.T) {
	Label(t, Tiny)
	onPair(t, small, func(t *testing.T, r *rig) {
		r.round(r.step(1, nil, 24, 24))
		if err := r.failBatch(r.step(2, nil, 25, 24)); r.me == 0 {
			require.Equal(t, &dispatch.TokenCountError{PE: 0, Tokens: 25, MaxTokens: 24}, err)
		} else {
			require.Equal(t, &dispatch.PeerError{PE: 0}, err)
		}
		r.round(r.step(3, nil, 24, 1))

		// The same with the halves apart: the refused PE has no batch to receive.
		b, err := r.DispatchSend(r.stream, r.load(r.step(4, nil, 25, 24), 0))
		if r.me == 1 {
			r.ok(err)
			err = r.settle(r.DispatchReceive(r.stream, b))
		}
		require.Error(t, err)
		r.round(r.step(5, nil, 2, 24))
	})
}

func TestOverCapacity(t *testing.T) {
	Label(t, Tiny)
	Each(t, optionTargets, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 2, func(pe *shmem.PE) {
			c := small
			c.Layout, c.Alignment, c.Capacity, c.Sources = dispatch.ByExpert, 4, 40, true
			r := newRig(t, target, pe, c)
			b := r.round(r.step(1, always(4, 7), 20, 0)) // exactly full
			require.Equal(t, &dispatch.CapacityError{PE: 1, Needed: 48, Allowed: 40}, r.failBatch(r.step(2, always(4, 7), 20, 1)))
			Same(t, make([]int32, 8), Read[int32](t, pe, b.SourceCounts), "a failed batch's source counts")
			r.round(r.step(3, nil, 4, 4))
			r.close()
		})
	})
}

func TestABatchWhoseOwnBufferWasShortenedIsRefused(t *testing.T) {
	c := small
	c.Maskable = true
	CPU.Run(t, 1, func(pe *shmem.PE) {
		eachOf(rankLayouts, t, CPU, pe, c, func(r *rig) {
			s := r.step(1, nil, 8)
			b := Must(r.DispatchSend(r.stream, r.load(s, 0)))(t)
			short := b
			short.IDs = b.IDs.Slice(0, 8)
			require.ErrorContains(t, r.DispatchReceive(r.stream, short), "dispatch: on PE 0")
			r.ok(r.DispatchReceive(r.stream, b))
			r.checkReceived(s, b)
		})
	})
}

// The kernel that sums the weights follows a combine that has already aborted, and must not abort again.
func TestALatePELearnsThatItWasAtFault(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Second
		aborted := make(chan struct{})
		target.Run(t, 2, func(pe *shmem.PE) {
			r := newRig(t, target, pe, small)
			b := r.receive(r.step(1, nil, 4, 4), 0, false)
			b.CombinesWeights, b.ResultWeights, b.WeightSums = true, b.Weights, r.poisoned(4*4*small.TopK)
			if r.me == 1 {
				<-aborted
			} else {
				defer close(aborted)
			}
			var lost *dispatch.LostError
			require.ErrorAs(t, r.settle(r.Combine(r.stream, b, r.lanes[0].out)), &lost)
			require.Equal(t, 1, lost.PE)
		})
	})
}

func TestStalePadding(t *testing.T) {
	Label(t, Tiny)
	onPair(t, small, func(_ *testing.T, r *rig) {
		b := r.round(r.step(1, nil, 0, 0))
		for _, buffer := range []shmem.Buffer{b.Rows, b.Scales, b.Weights} {
			r.ok(r.pe.Fill(buffer, 0xFF))
		}
		r.ok(r.pe.Barrier())
		r.round(r.step(2, nil, 24, 24))
		r.round(r.step(3, always(1, 6), 1, 1))
	})
}

func TestZeroAndSubnormalRows(t *testing.T) {
	Label(t, Tiny)
	c := small
	c.Rows = dispatch.FP8
	onPair(t, c, func(t *testing.T, r *rig) {
		s := r.step(1, always(0, -1), 0, 3)
		values := shm.View[uint16](s.inputs[1].rows)
		clear(values[:256+128])
		for i := range 256 {
			values[512+i] = uint16(i%127 + 1)
		}
		b := r.round(s)
		if r.me != 0 {
			return
		}
		first := int64(slices.Index(Read[int32](t, r.pe, b.IDs), 0))
		if r.config.Layout == dispatch.ByRank {
			first /= 2
		}
		for _, scale := range Read[float32](t, r.pe, b.Scales.Slice(first*8, 3*8)) {
			require.True(t, scale > 0 && scale < 1e6, "scale %g", scale)
		}
		Same(t, make([]byte, 256+128), Read[byte](t, r.pe, b.Rows.Slice(first*256, 256+128)), "quantised zeros")
	})
}

// The groups have peaks of every finite exponent, from zeros and subnormals on.
func TestMXFP8RowsOfEveryMagnitude(t *testing.T) {
	Label(t, Tiny)
	onPair(t, dispatch.Config{Hidden: 32 * 256, Experts: 4, TopK: 2, MaxTokens: 2, Rows: dispatch.MXFP8}, func(_ *testing.T, r *rig) {
		s := r.step(1, always(0, 3), 2, 1)
		values := shm.View[uint16](s.inputs[0].rows)
		for i := range 32 * 255 {
			values[i] = values[i]&0x807F | uint16(i/32)<<7
		}
		clear(values[32*255:][:32])
		r.round(s)
	})
}

func TestUnusableBuffers(t *testing.T) {
	onPair(t, small, func(t *testing.T, r *rig) {
		s := r.step(1, nil, 8, 8)
		tokens := r.load(s, 0)
		if r.me == 0 {
			tokens.Weights = tokens.Weights.Slice(0, 60)
		}
		_, err := r.Dispatch(r.stream, tokens)
		require.ErrorContains(t, r.settle(err), []string{"Tokens.Weights has 60 bytes and needs 64", "PE 0's tokens were refused"}[r.me])

		b := r.receive(s, 0, false)
		if r.me == 0 {
			require.ErrorContains(t, r.Combine(r.stream, b, r.lanes[0].out.Slice(1, 4096)), "align")
			r.ok(r.pe.Barrier()) // the peer has finished meanwhile
		}
		r.combine(s, b, 0, false)
		if r.me == 1 {
			r.ok(r.pe.Barrier())
		}
		_, err = r.Dispatch(r.stream, dispatch.Tokens{Lane: 1})
		require.ErrorContains(t, err, "lane 1")
	})
}

func TestAMissingPEIsNamed(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{CPU, GPU, CPUMultinode, GPUMultinode}, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Second
		for _, c := range []struct {
			layout  dispatch.Layout
			combine bool
		}{{dispatch.ByRank, false}, {dispatch.ByExpert, false}, {dispatch.ByRank, true}} {
			config := small
			config.Layout = c.layout
			target.Run(t, 3, func(pe *shmem.PE) {
				r := newRig(t, target, pe, config)
				s := r.step(1, nil, 4, 4, 4)
				var b dispatch.Batch
				if c.combine {
					b = r.receive(s, 0, false)
				}
				if r.me == 1 {
					return
				}
				var err error
				if c.combine {
					err = r.settle(r.Combine(r.stream, b, r.lanes[0].out))
					require.EqualValues(t, nanBF16, Read[uint16](t, pe, r.lanes[0].out)[0])
				} else {
					_, err = r.Dispatch(r.stream, r.load(s, 0))
				}
				var timeout *shmem.TimeoutError
				require.ErrorAs(t, r.settle(err), &timeout)
				require.Equal(t, 1, timeout.Peer)
				_, err = r.Dispatch(r.stream, r.load(s, 0))
				require.ErrorIs(t, err, dispatch.ErrBroken)
				r.close()
			})
		}
	})
}
