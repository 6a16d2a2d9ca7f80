package dispatch_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/testing/proptest"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// What only a job of several machines has. The other tests run there too.

func internodeScenarios(pes int) *rapid.Generator[scenario] {
	return rapid.Custom(func(t *rapid.T) scenario {
		s := scenarios(pes).Draw(t, "scenario")
		s.config.Maskable = rapid.Bool().Draw(t, "maskable")
		s.config.SumOnMachine = rapid.Bool().Draw(t, "sum on machine") && s.config.Results != dispatch.FP8 && !s.config.Elastic
		return s
	})
}

func TestRandomShapesMatchTheModelAcrossMachines(t *testing.T) {
	Label(t, Core)
	Each(t, []Target{CPUMultinode}, func(t *testing.T, target Target) {
		proptest.Check(t, 10, func(rt *rapid.T) {
			pes := rapid.IntRange(2, 9).Draw(rt, "PEs")
			machines := rapid.IntRange(2, pes).Draw(rt, "machines")
			drawn := rapid.SliceOfN(internodeScenarios(pes), 4, 4).Draw(rt, "scenarios")
			lowThreshold(target.Split(machines)).Run(t, pes, func(pe *shmem.PE) {
				for _, s := range drawn {
					s.play(t, target, pe)
				}
			})
		})
	})
	Each(t, []Target{GPUMultinode, GPUHostMultinode}, func(t *testing.T, target Target) {
		pes, machines := 5, 2
		if target.Config.Heap == shmem.HostHeap {
			pes, machines = 4, 3
		}
		lowThreshold(target.Split(machines)).Run(t, pes, func(pe *shmem.PE) {
			for seed := range 8 {
				internodeScenarios(pes).Example(100*pes+seed).play(t, target, pe)
			}
		})
	})
}

var manyPEs = flag.Int("pes", 66, "the size of TestMorePEsThanAMachineHolds, up to 256")

func TestMorePEsThanAMachineHolds(t *testing.T) {
	Label(t, Large)
	pes := *manyPEs
	Each(t, []Target{CPU.Split((pes-1)/shmem.MaxMachinePEs + 1)}, func(t *testing.T, target Target) {
		target.Config.HeapBytes, target.Config.Timeout = 4<<20, 2*time.Minute
		target.Run(t, pes, func(pe *shmem.PE) {
			eachLayout(t, target, pe, dispatch.Config{Hidden: 8, Experts: 300, TopK: 4, MaxTokens: 2}, func(r *rig) {
				r.round(r.step(1, nil, slices.Repeat([]int{2}, pes)...))
			})
		})
	})
}

// remoteTraffic returns the packets and bytes that a call sends to each machine but this one.
func (r *rig) remoteTraffic(call func()) (packets, bytes []int) {
	before := Must(r.pe.Traffic())(r.t)
	call()
	after := Must(r.pe.Traffic())(r.t)
	for _, machine := range r.pe.Machines() {
		if machine.Start <= r.me && r.me < machine.Start+machine.Size {
			continue
		}
		var sum shmem.Traffic
		for pe := machine.Start; pe < machine.Start+machine.Size; pe++ {
			sum.Packets += after[pe].Packets - before[pe].Packets
			sum.PacketBytes += after[pe].PacketBytes - before[pe].PacketBytes
			require.Equal(r.t, before[pe].StoreBytes, after[pe].StoreBytes)
		}
		packets, bytes = append(packets, int(sum.Packets)), append(bytes, int(sum.PacketBytes))
	}
	return packets, bytes
}

// Every token has two experts on each PE of the other machine.
func TestATokenCrossesToAMachineOnce(t *testing.T) {
	const tokens, rowBytes, perMachine = 10, 4096, 3
	toAllRemote := func(_ *rand.Rand, pe, _, k int) int64 { return int64((1-pe/perMachine)*2*perMachine + k) }
	Each(t, []Target{CPUMultinode, GPUMultinode}, func(t *testing.T, target Target) {
		target.Run(t, 2*perMachine, func(pe *shmem.PE) {
			c := dispatch.Config{Hidden: rowBytes / 2, Experts: 4 * perMachine, TopK: 2 * perMachine, MaxTokens: tokens}
			for _, c.SumOnMachine = range []bool{false, true} {
				eachLayout(t, target, pe, c, func(r *rig) {
					s := r.step(1, toAllRemote, slices.Repeat([]int{tokens}, pe.Size())...)
					var b dispatch.Batch
					packets, bytes := r.remoteTraffic(func() { b = r.receive(s, 0, false) })
					require.Equal(t, []int{1}, packets, "one message")
					require.Equal(t, []int{r.MessageBytes(tokens)}, bytes)
					require.InEpsilon(t, tokens*rowBytes, bytes[0], 0.04, "each row once, and what describes it")

					messages, rows := perMachine, perMachine*tokens
					if c.SumOnMachine {
						messages, rows = 1, tokens
					} else if s.byExpert() {
						rows *= 2
					}
					packets, bytes = r.remoteTraffic(func() { r.combine(s, b, 0, false) })
					require.Equal(t, []int{messages}, packets)
					require.InEpsilon(t, rows*rowBytes, bytes[0], 0.01)
				})
			}
		})
	})
}

// By expert, runs lie end to end in an inbox, so a late one would land on the next batch's.
func TestAnAbandonedCombineIsSeenThrough(t *testing.T) {
	Each(t, []Target{CPUMultinode, GPUMultinode}, func(t *testing.T, target Target) {
		var lateOneSends atomic.Bool
		target.Run(t, 3, func(pe *shmem.PE) {
			config := optionShape
			config.Layout = dispatch.ByExpert
			r := newRig(t, target, pe, config)
			b := r.receive(r.step(1, nil, 40, 31, 9), 0, false)
			if r.dawdle(2, 200*time.Millisecond); r.me == 2 {
				lateOneSends.Store(true)
			}
			r.ok(r.CombineSend(r.stream, b))
			s := r.step(2, nil, 7, 40, 40)
			b = Must(r.DispatchSend(r.stream, r.load(s, 0)))(t)
			r.ok(r.Wait(r.stream))
			require.True(t, lateOneSends.Load(), "PE %d sent before all results were in", r.me)
			r.ok(r.DispatchReceive(r.stream, b))
			r.checkReceived(s, b)
			r.writeResults(s, b)
			r.combine(s, b, 0, false)
		})
	})
}

// Machines of three and two. Each PE of the first is another's gateway.
func TestSurvivorsFindOtherGateways(t *testing.T) {
	Label(t, Slow)
	counts := []int{30, 7, 30, 19, 11}
	Each(t, []Target{CPUMultinode, GPUMultinode}, func(t *testing.T, target Target) {
		for lost, layout := range map[int]dispatch.Layout{0: dispatch.ByRank, 4: dispatch.ByExpert} {
			config := maskableShape
			config.Layout, config.SumOnMachine = layout, lost == 4
			impatient(target).Run(t, len(counts), func(pe *shmem.PE) {
				r := newRig(t, target, pe, config)
				s := r.step(1, nil, counts...)
				r.round(s)
				tokens := r.load(s, 0)
				if r.ok(pe.Barrier()); r.me != lost {
					_, err := r.Dispatch(r.stream, tokens)
					r.requireLost(r.settle(err), lost)
					r.survive(lost, counts)
				}
			})
		}
	})
}

// PE 2's message is lost with its gateway, PE 0, and PE 2 comes to its own wait much later than PE 1.
func TestADeadGatewayIsBlamedAndNotItsSource(t *testing.T) {
	Label(t, Core|Slow)
	Each(t, []Target{CPUMultinode, GPUMultinode}, func(t *testing.T, target Target) {
		target = impatient(target)
		target.Run(t, 3, func(pe *shmem.PE) {
			r := newRig(t, target, pe, maskableShape)
			b := Must(r.DispatchSend(r.stream, r.load(r.step(1, nil, 4, 4, 4), 0)))(t)
			r.ok(pe.Barrier())
			if r.me == 0 {
				r.ok(r.LoseDispatchFlag(2))
			}
			r.ok(pe.Barrier())
			if r.me == 0 {
				return
			}
			err := r.DispatchReceive(r.stream, b)
			if r.me == 2 {
				r.ok(r.settle(err))
				time.Sleep(target.Config.Timeout / 2)
				err = r.Combine(r.stream, b, r.lanes[0].out)
			}
			r.requireLost(r.settle(err), 0)
			r.survive(0, []int{4, 4, 4})
		})
	})
}

func TestSizeAcrossIsExact(t *testing.T) {
	Each(t, []Target{CPUMultinode}, func(t *testing.T, target Target) {
		c := optionShape
		for _, c.Layout = range layouts {
			target.Config.HeapBytes = Must(dispatch.SizeAcross(c, 5, 2))(t).Heap
			require.Less(t, target.Config.HeapBytes, Must(dispatch.SizeAcross(c, 5, 1))(t).Heap)
			target.Run(t, 5, func(pe *shmem.PE) {
				r := newRig(t, target, pe, c)
				_, err := pe.Malloc(1)
				require.Error(t, err, "the heap is exactly full")
				r.round(r.step(1, nil, 40, 40, 40, 40, 40))
			})
		}
	})
	_, err := dispatch.SizeAcross(optionShape, 5, 0)
	require.ErrorContains(t, err, "0 of 5 PEs")
}
