package dispatch

import (
	"fmt"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// Footprint is the bytes that an exchange takes on each PE: Heap in the symmetric heap, and Private outside it.
type Footprint = plan.Footprint

// Usage is how each PE uses an exchange, on average.
type Usage = plan.Usage

func measure(config Config, topology plan.Topology, size func(*plan.Plan) Footprint) (Footprint, error) {
	spec, err := config.spec(topology.PEs)
	if err != nil {
		return Footprint{}, err
	}
	p := plan.New(spec, topology)
	return size(p), checkRoom(p, config)
}

func footprint(p *plan.Plan) Footprint { return p.Footprint }

// Size returns what New will allocate in a job of pes PEs on one machine. packets is
// [shmem.PE.UsesPackets]; before the job starts, true gives a bound. It is exact, unless a GPU's heap is in host
// memory. With packets, ByRank and Compact then also take private room for each lane's results. Tiled then has its rows and
// a second inbox in private memory.
func Size(config Config, pes int, packets bool) (Footprint, error) {
	return measure(config, plan.Topology{PEs: pes, Packets: packets}, footprint)
}

// SizeAcross is Size for a job of several machines, the smallest of which has perMachine PEs.
// Before the job starts, 1 gives a bound.
func SizeAcross(config Config, pes, perMachine int) (Footprint, error) {
	if most := min(pes, abi.MaxNearPEs); pes > 0 && (perMachine < 1 || perMachine > most) {
		return Footprint{}, fmt.Errorf("dispatch: the smallest machine has %d of %d PEs: use 1 to %d", perMachine, pes, most)
	}
	return measure(config, plan.Topology{PEs: pes, PerMachine: perMachine}, footprint)
}

// Resident estimates how much of an exchange's memory a PE on the CPU touches, in this machine's pages.
func Resident(config Config, pes int, usage Usage) (Footprint, error) {
	topology := plan.Topology{PEs: pes, Packets: usage.PacketBytes > 0}
	if usage.Machines > 1 {
		topology = plan.Topology{PEs: pes, PerMachine: max(pes/usage.Machines, 1)}
	}
	return measure(config, topology, func(p *plan.Plan) Footprint { return p.Resident(usage) })
}

// markSparse keeps huge pages, until Close, from those of a slot's arrays that even a full batch leaves mostly untouched.
func (ex *Exchange) markSparse(l *lane) {
	arrays := ex.plan.FullRowArrays(&l.slot, ex.info.Threshold)
	if ex.plan.Flexible { // its shapes are not known yet
		arrays = []plan.RowArray{{Segments: shm.Segments{Count: 1, Bytes: l.memory.Len()}, Offset: l.slot.Mailboxes}}
	}
	for _, array := range arrays {
		switch bytes := array.Count * array.Bytes; {
		case !array.Sparse():
		case array.Private:
			shm.SetSparse(ex.private.Host[array.Offset:][:bytes], true)
		default:
			// Each process has its own view of a heap, and a page is as large as its first writer asks.
			mark := func(sparse bool) {
				for _, heap := range ex.info.Heaps[ex.info.Home.First:][:ex.info.Home.Count] {
					shm.SetSparse(heap.Host[array.Offset:][:bytes], sparse)
				}
			}
			mark(true)
			ex.life.OnClose(func() error { mark(false); return nil })
		}
	}
}
