package collective

import (
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var kinds = []kind{allReduce, reduceScatter, allGather, allToAll, allToAllV, broadcast, reduce, gather, scatter}

// chunks returns how many the longer buffer of a call has.
func chunks(k kind, size int) int64 {
	if k == allReduce || k == broadcast || k == reduce {
		return 1
	}
	return int64(size)
}

// trials are every collective, empty, odd and on both sides of each threshold. Types and reductions take turns.
func trials(config Config, size int) (all []trial) {
	for _, k := range kinds {
		lengths := []int64{0, 37, config.FlatBytes, config.FlatBytes + 1, min(9*int64(size), 40) << 10}
		if threshold := map[kind]int64{allGather: config.AllGatherSDMABytes, allToAll: config.AllToAllSDMABytes}[k]; threshold > 0 {
			lengths = append(lengths, threshold-1, threshold)
		}
		for _, bytes := range lengths {
			for way := range 4 {
				i := len(all)
				tr := trial{inHeap: way%2 == 1, inPlace: way >= 2, shifted: i%5 == 4, seed: i}
				tr.kind, tr.typ = k, Type((i+i/4)%4)
				if k.reduces() {
					tr.typ, tr.op = Type(i%3), [...]Op{Sum, Sum, Avg, Sum, Min, Sum, Max}[i%7]
				}
				if k.hasRoot() {
					tr.root = i % size
				}
				each := chunks(k, size) * tr.typ.bytes()
				if tr.count = int(bytes / each); bytes == 37 || bytes == config.FlatBytes+1 {
					tr.count++
				}
				all = append(all, tr)
			}
		}
	}
	return all
}

func (r *rig) packets() (packets uint64) {
	for _, link := range Must(r.pe.Traffic())(r.t) {
		packets += link.Packets
	}
	return packets
}

func runTrials(t *testing.T, target Target, every int) func(pe *shmem.PE) {
	return func(pe *shmem.PE) {
		config := small
		config.ScratchBytes = int64(pe.Size()) * leastScratch // the least there can be, for the most rounds
		r, used := newRig(t, pe, config, 41<<10), map[algorithm]bool{}
		for i, tr := range trials(small, r.Size()) {
			if i%every != 0 {
				continue
			}
			before := r.packets()
			r.try(tr)
			used[r.call.algorithm] = true
			dstCount, _ := tr.lengths(0, r.Size())
			bytes := int64(dstCount) * tr.typ.bytes()
			long := (tr.kind == allGather && bytes >= small.AllGatherSDMABytes) || (tr.kind == allToAll && bytes >= small.AllToAllSDMABytes)
			if r.Size() > 1 && !r.multinode() && target.Config.Heap != shmem.HostHeap {
				require.Equal(t, long && target.Packets, r.packets() > before, "whether %v used packets", tr)
			}
		}
		delete(used, packets)
		require.Len(t, used, map[bool]int{false: 3, true: 1}[r.multinode()])
		require.NoError(t, r.Barrier(r.stream))
		require.NoError(t, r.Close())
	}
}

func TestEveryCollective(t *testing.T) {
	Label(t, Core|Slow)
	Each(t, All, func(t *testing.T, target Target) {
		target.Config.SDMAThreshold = shortestShare
		for _, pes := range []int{1, 2, 3, 8} {
			every := 1
			switch {
			case target.Name == GPUAlways.Name && pes != 3:
				continue // each packet costs milliseconds
			case target.Emulated() && pes == 8:
				every = 5
			case target.Name == CPUStores.Name || (target.Emulated() && target.Packets):
				every = 3
			}
			target.Run(t, pes, runTrials(t, target, every))
		}
	})
}

func TestProcesses(t *testing.T) {
	Label(t, Slow)
	Each(t, everywhere, func(t *testing.T, target Target) {
		target.Config.SDMAThreshold = shortestShare
		target.RunProcesses(t, 2, runTrials(t, target, 5))
	})
}

// This is short enough for an emulated GPU.
func TestOneCaseOfEachAlgorithm(t *testing.T) {
	Label(t, Tiny)
	config := Config{FlatBytes: 256, AllGatherSDMABytes: 1024, AllToAllSDMABytes: 1024, LowPrecision: true, LowPrecisionBytes: 2048, ScratchBytes: 8 << 10, Workgroups: 1}
	Each(t, []Target{CPU, GPU, GPUAlways}, func(t *testing.T, target Target) {
		target.Config.HeapBytes, target.Config.SDMAThreshold = 1<<20, shortestShare
		target.Run(t, 2, func(pe *shmem.PE) {
			r, used := newRig(t, pe, config, 4<<10), map[string]bool{}
			for i, k := range kinds {
				for way, bytes := range []int64{40, 520, 1024, 2200} {
					tr := trial{signature: signature{kind: k, typ: Type((i + way) % 3)}, inHeap: way == 2}
					if tr.count = int(bytes / chunks(k, 2) / tr.typ.bytes()); way == 3 && i < 4 {
						tr.algorithm = lowPrecision
					}
					r.try(tr)
					used[r.Algorithm()] = true
				}
			}
			require.Subset(t, slices.Collect(maps.Keys(used)), []string{"flat", "tree", "tree-staged", "tree-fp8", "direct", "staged", "fp8"})
			require.Equal(t, target.Packets, used["sdma"])
			require.NoError(t, r.Close())
		})
	})
}

func TestTheLargestTeam(t *testing.T) {
	target := CPU
	target.Config.HeapBytes, target.Config.SDMAThreshold = 1<<20, 1
	target.Run(t, shmem.MaxMachinePEs, func(pe *shmem.PE) {
		r := newRig(t, pe, Config{FlatBytes: 1024, ScratchBytes: 256 << 10, AllGatherSDMABytes: 1}, 8<<10)
		for i, k := range kinds {
			r.try(trial{signature: signature{kind: k}, count: 4})
			r.try(trial{signature: signature{kind: k}, count: 8 * (1 + 40/int(chunks(k, r.Size()))), inHeap: i%2 == 0})
		}
	})
}

func TestTheDefaultThresholds(t *testing.T) {
	Each(t, []Target{CPU, GPUHost}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			c := Must(New(pe, Config{LowPrecision: true, Workgroups: 2}))(t)
			heap, private := Must(pe.Malloc(32<<20))(t), Must(pe.Alloc(32<<20))(t)
			flatBytes := map[shmem.Backend]int64{shmem.CPU: 16 << 10, shmem.GPU: 128 << 10}[target.Config.Backend]
			for _, want := range []struct {
				signature
				bytes   int64
				packets bool
			}{
				{signature{kind: allReduce, algorithm: flat}, flatBytes, false},
				{signature{kind: allReduce, algorithm: staged}, flatBytes + 4, false},
				{signature{kind: allReduce, algorithm: staged}, 16<<20 - 4, false},
				{signature{kind: allReduce, algorithm: lowPrecision}, 16 << 20, false},
				{signature{kind: allReduce, op: Max, algorithm: staged}, 16 << 20, false},
				{signature{kind: allGather, algorithm: direct}, 512<<10 - 8, false},
				{signature{kind: allGather, algorithm: direct}, 512 << 10, true},
				{signature{kind: allToAll, typ: Byte, algorithm: direct}, 32<<20 - 2, false},
				{signature{kind: allToAll, typ: Byte, algorithm: direct}, 32 << 20, true},
			} {
				dstParts, srcParts := c.parts(want.signature)
				planned := call{signature: want.signature, dst: heap.Slice(0, want.bytes), src: private.Slice(0, want.bytes/dstParts*srcParts)}
				require.NoError(t, c.check(&planned, nil, nil))
				c.plan(&planned)
				require.Equal(t, []any{want.algorithm, want.packets}, []any{planned.algorithm, planned.direct.packets != 0}, "%+v", want)
			}
		})
	})
}

// PE 0's link to PE 1 takes shares from 2 KiB on, and its link to PE 2 none. The others keep the threshold.
func TestEachLinkChoosesThePathOfItsShare(t *testing.T) {
	const threshold, members = 1024, 3
	target := CPU
	target.Config.SDMAThreshold = threshold
	target.Run(t, members, func(pe *shmem.PE) {
		if links := endpoint.Of(pe).Info().Links; pe.Rank() == 0 {
			links[1].ShareCrossover, links[2].ShareCrossover = 2*threshold*8/5+1, endpoint.Never // two that leave together need 5/8 of a lone one
		}
		r := newRig(t, pe, Config{FlatBytes: 16, AllGatherSDMABytes: 1, AllToAllSDMABytes: 1}, 8<<10)
		for _, c := range []struct{ share, fromFirst, fromOthers int }{
			{threshold - 1, 0, 0}, {threshold, 0, 2}, {2*threshold - 1, 0, 2}, {2 * threshold, 1, 2},
		} {
			for _, k := range []kind{allGather, allToAll} {
				want, before := c.fromOthers, r.packets()
				if pe.Rank() == 0 {
					want = c.fromFirst
				}
				r.try(trial{signature: signature{kind: k, typ: Byte}, count: c.share, inHeap: true, seed: c.share})
				require.EqualValues(t, want, r.packets()-before, "shares of %d bytes", c.share)
			}
		}
		require.NoError(t, r.Close())
	})
}

// With the heap in host memory, only a source on the device can be sent as packets.
func TestPacketsCrossToAHostHeap(t *testing.T) {
	eachJob(t, []Target{GPUHost}, 3, func(t *testing.T, pe *shmem.PE) {
		const chunk = 200 << 10
		r := newRig(t, pe, small, 3*chunk)
		dst, src := r.heap.Slice(0, 3*chunk), r.private.Slice(0, 3*chunk)
		Write(t, pe, src, Random(3*chunk, r.Rank()))
		var gathered, exchanged []byte
		for rank := range 3 {
			gathered = append(gathered, Random(chunk, rank)...)
			exchanged = append(exchanged, Random(3*chunk, rank)[r.Rank()*chunk:][:chunk]...)
		}
		require.NoError(t, r.AllGather(r.stream, dst, src.Slice(0, chunk), Byte))
		Same(t, gathered, Read[byte](t, pe, dst), "the all-gather")
		require.NoError(t, r.AllToAll(r.stream, dst, src, Byte))
		Same(t, exchanged, Read[byte](t, pe, dst), "the all-to-all")
		require.EqualValues(t, 6, r.packets())
		require.NoError(t, r.Close())
	})
}

// foreign returns memory that no proxy reaches, as a PyTorch tensor's is on NVIDIA.
func foreign(t *testing.T, pe *shmem.PE, bytes int64) shmem.Buffer {
	if pe.Device() == nil {
		return shmem.HostBuffer(make([]byte, bytes))
	}
	device := pe.Device()
	at := Must(device.Malloc(bytes))(t)
	t.Cleanup(func() { require.NoError(t, device.Free(at)) })
	return shmem.DeviceBuffer(at, bytes)
}

func TestTheCopyEngineTakesAnyMemory(t *testing.T) {
	Label(t, Core)
	eachJob(t, []Target{CPU, GPUHost, GPUAlways}, 3, func(t *testing.T, pe *shmem.PE) {
		const chunk = 300<<10 + 5
		r := newRig(t, pe, Config{AllToAllSDMABytes: 512 << 10, ScratchBytes: 6 * 128 << 10, Workgroups: 2}, 3*chunk)
		other := foreign(t, pe, 6*chunk)
		for i, c := range []struct {
			dst, src shmem.Buffer
			want     string
		}{{r.private, r.private, "sdma-staged"}, {other, other, "sdma-staged"}, {r.heap, other, "sdma"}} {
			dst, src := c.dst.Slice(0, 3*chunk), c.src.Slice(3*chunk, 3*chunk)
			Write(t, pe, src, Random(3*chunk, i, r.Rank()))
			var gathered, exchanged, delivered []byte
			for rank := range 3 {
				gathered = append(gathered, Random(3*chunk, i, rank)[:chunk]...)
				exchanged = append(exchanged, Random(3*chunk, i, rank)[r.Rank()*chunk:][:chunk]...)
			}
			// The same goes for sends.
			var transfers []Transfer
			for rank := range 3 {
				delivered = append(delivered, Random(3*chunk, i, rank)[chunk:][:chunk]...)
				transfers = append(transfers, Transfer{Peer: rank, Buffer: src.Slice(chunk, chunk), Type: Byte},
					Transfer{Receive: true, Peer: rank, Buffer: dst.Slice(int64(rank)*chunk, chunk), Type: Byte})
			}
			for way, call := range []func() error{
				func() error { return r.AllGather(r.stream, dst, src.Slice(0, chunk), Byte) },
				func() error { return r.AllToAll(r.stream, dst, src, Byte) },
				func() error { return r.Group(r.stream, transfers...) },
			} {
				before := r.packets()
				require.NoError(t, r.outcome(call()))
				Same(t, [][]byte{gathered, exchanged, delivered}[way], Read[byte](t, pe, dst), "case %d, call %d", i, way)
				require.Equal(t, []any{c.want, true}, []any{r.Algorithm(), r.packets() >= before+2})
			}
		}
		require.NoError(t, pe.Barrier())
	})
}

func TestWhereStagingByPacketsPays(t *testing.T) {
	CPU.Run(t, 2, func(pe *shmem.PE) {
		link := &endpoint.Of(pe).Info().Links[1-pe.Rank()]
		for storeRate, want := range []string{"sdma-staged", "staged"} {
			// Only PE 0 has measured its link, and both must follow it.
			link.StoreRate = float64(1-pe.Rank()) * []float64{20e9, 300e9}[storeRate]
			r := newRig(t, pe, Config{}, 512<<10)
			r.try(trial{signature: signature{kind: allGather}, count: 64 << 10})
			require.Equal(t, want, r.Algorithm())
			r.try(trial{signature: signature{kind: allGather}, count: 64<<10 - 1})
			require.Equal(t, "staged", r.Algorithm())
			require.NoError(t, r.Close())
		}
	})
}

// Values far beyond FP8's range, and far below it, keep the documented bound. Every member, on every back end, gets the
// same bits.
func TestLowPrecision(t *testing.T) {
	config := small
	config.LowPrecision = true
	var outputs sync.Map
	Each(t, everywhere, func(t *testing.T, target Target) {
		for _, pes := range []int{2, 5} {
			target.Run(t, pes, func(pe *shmem.PE) {
				r := newRig(t, pe, config, 64<<10)
				for i := range 12 {
					tr := trial{signature: signature{kind: kinds[i%4], typ: Type(i % 3), algorithm: lowPrecision}, seed: i, inPlace: i%5 < 2, shifted: i%7 == 1}
					tr.magnitude = [...]int{Float32: 100 - 150*(i%2), BFloat16: 30, Float16: 13}[tr.typ]
					if tr.kind.reduces() && i > 6 {
						tr.op = Avg
					}
					tr.count = int(config.LowPrecisionBytes/chunks(tr.kind, pes)/tr.typ.bytes()) + 1 + 301*i/pes
					output := r.try(tr)
					require.Equal(t, lowPrecision, r.call.algorithm)
					key := [3]int{pes, i, r.Rank()}
					if tr.kind == allReduce || tr.kind == allGather {
						key[2] = 0
					}
					if device := pe.Device(); device == nil || device.Arch != "gfx942" {
						first, _ := outputs.LoadOrStore(key, output)
						Same(t, first.([]byte), output, "%v, beside another member or back end", tr)
					}
				}
				r.try(trial{signature: signature{kind: allReduce}, count: int(config.LowPrecisionBytes/4 - 1)})
				require.NoError(t, r.Close())
			})
		}
	})
}

func TestNaNsAndInfinitiesAreNotLost(t *testing.T) {
	config := small
	config.LowPrecision = true
	nan, infinity := float32(math.NaN()), float32(math.Inf(1))
	eachJob(t, everywhere, 2, func(t *testing.T, pe *shmem.PE) {
		r := newRig(t, pe, config, 32<<10)
		for _, count := range []int64{300, 1000, 8000} {
			for op := range Max + 1 {
				values, b := make([]float32, count), shmem.Elements[float32](r.private, 0, count)
				values[r.Rank()], values[200] = nan, infinity
				Write(t, pe, b, values)
				require.NoError(t, r.AllReduce(r.stream, b, b, Float32, op))
				got := Read[float32](t, pe, b)
				require.True(t, got[0] != got[0] && got[1] != got[1] && !(got[200] < infinity), "%v of %d", op, count)
				require.Equal(t, []float32{0, 0}, []float32{got[2], got[299]})
			}
		}
		require.NoError(t, r.Close())
	})
}

// Of five PEs, 0 and 2 are one team, 1 and 3 another, and 4 looks on. On two machines only the second is split.
func TestTeams(t *testing.T) {
	eachJob(t, everywhere, 5, func(t *testing.T, pe *shmem.PE) {
		config := small
		config.Team = Must(pe.World().Split(pe.Rank()%2, 2, 2))(t)
		r := newRig(t, pe, config, 32<<10)
		require.Equal(t, []int{0, 0, 1, 1, -1}[pe.Rank()], r.Rank())
		if r.Rank() < 0 {
			require.ErrorContains(t, r.Barrier(r.stream), "PE 4 is not in the team")
		}
		for i := 0; r.Rank() >= 0 && i < 3*len(kinds); i++ {
			r.try(trial{signature: signature{kind: kinds[i/3]}, count: []int{9, 2000, 2000}[i%3] + 4*(pe.Rank()%2), inHeap: i%3 == 2, seed: pe.Rank() % 2})
		}
		require.NoError(t, r.Close())

		config.Team = Must(pe.World().Split(0, 1, 2+pe.Rank()%2))(t)
		_, err := New(pe, config)
		require.ErrorContains(t, err, "PE 0 called collective.New(team {Start:0 Stride:1 Size:2}) but PE 1 called collective.New(team {Start:0 Stride:1 Size:3})")
	})
}

// Nothing waits between these calls, so a member that ran ahead would overwrite what another
// still reads. Each doubles its input or moves it, so that any stale value shows at the end.
func TestCallsBackToBack(t *testing.T) {
	eachJob(t, everywhere, 2, func(t *testing.T, pe *shmem.PE) {
		const count, replays = 12000, 10
		r := newRig(t, pe, small, 4*count)
		values := make([]float32, count)
		for i := range values {
			values[i] = float32(i + 1)
		}
		prefix := func(b shmem.Buffer, count int64) shmem.Buffer { return shmem.Elements[float32](b, 0, count) }
		heap, private := prefix(r.heap, count), prefix(r.private, count)
		own := func(b shmem.Buffer) shmem.Buffer { return b.Slice(int64(r.Rank())*b.Len()/2, b.Len()/2) }
		sequence := func() error {
			return errors.Join(
				r.AllReduce(r.stream, heap, private, Float32, Sum),
				r.AllReduce(r.stream, prefix(heap, 300), prefix(heap, 300), Float32, Sum),
				r.AllReduce(r.stream, prefix(heap, 8), prefix(heap, 8), Float32, Sum),
				r.AllReduce(r.stream, heap, heap, Float32, Sum),
				r.ReduceScatter(r.stream, own(private), heap, Float32, Sum),
				r.AllGather(r.stream, heap, own(private), Float32),
				r.AllToAll(r.stream, private, heap, Float32),
				r.AllToAll(r.stream, private, private, Float32))
		}
		ways := []func() error{sequence}
		if pe.Device() != nil {
			graph := Must(pe.Device().Capture(r.stream, sequence))(t)
			defer func() { require.NoError(t, graph.Close()) }()
			ways = append(ways, func() error { return graph.Launch(r.stream) })
		}
		Write(t, pe, private, values)
		require.NoError(t, pe.Barrier())
		for i := range replays {
			require.NoError(t, ways[i%len(ways)]())
			for _, doubled := range []int{count, 300, 8, count, count} {
				for j := range doubled {
					values[j] *= 2
				}
			}
		}
		require.NoError(t, r.Wait(r.stream))
		Same(t, values, Read[float32](t, pe, private), "the last result")
		require.NoError(t, pe.Barrier())
	})
}

func TestCallsAllocateNothing(t *testing.T) {
	CPU.Run(t, 1, func(pe *shmem.PE) {
		r, counts := newRig(t, pe, small, 8<<10), []int64{5}
		calls := func() {
			for _, b := range []shmem.Buffer{r.heap.Slice(0, 64), r.heap.Slice(0, 8<<10), r.private.Slice(0, 8<<10)} {
				require.NoError(t, r.AllReduce(0, b, b, Float16, Sum))
				require.NoError(t, r.AllGather(0, b, b, Byte))
				require.NoError(t, r.AllToAllV(0, b, b, Byte, counts, counts))
			}
		}
		require.Zero(t, testing.AllocsPerRun(3, calls))
	})
}
