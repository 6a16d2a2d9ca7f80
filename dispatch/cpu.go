package dispatch

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

// cpuLane runs the kernels' protocol in Go, on the same layout.
type cpuLane struct {
	*plan
	pe          *endpoint.CPU
	me          int
	at          abi.Lane
	shape       abi.Shape
	scaleLayout abi.ScaleLayout // of the rows by expert
	private     []byte
	state       *abi.LaneState
	owners      []uint8 // by expert
	stamp       uint64
	pushed      [abi.MaxPEs]bool // each source's flag says that its results are in the inbox

	// Scratch, so that no call allocates.
	mine            []uint32 // this PE's tokens for each expert
	wireRow         []byte
	wireScale       []float32
	targets, staged [][]byte
	terms           [][]uint16
}

func newCPULane(ex *Exchange, at abi.Lane) *cpuLane {
	p := ex.plan
	l := &cpuLane{
		plan: p, pe: endpoint.Of(ex.pe).(*endpoint.CPU), me: ex.info.Me, at: at, shape: p.shape(), scaleLayout: p.expertScales(),
		stamp:   p.routingStamp(ex.info.Me),
		private: ex.private.Host, state: shm.At[abi.LaneState](ex.private.Host[at.State:]),
		mine: make([]uint32, p.Experts), wireRow: make([]byte, p.rowBytes), wireScale: make([]float32, p.scaleBytes/4),
		targets: make([][]byte, 0, abi.MaxTopK), staged: make([][]byte, 0, abi.MaxTopK), terms: make([][]uint16, 0, abi.MaxTopK),
	}
	for pe := range p.pes {
		_, count := p.LocalExperts(pe, p.pes)
		l.owners = append(l.owners, slices.Repeat([]uint8{uint8(pe)}, count)...)
	}
	return l
}

func (l *cpuLane) dispatch(_ shmem.Stream, out outgoing, phases uint32) error {
	return l.conclude(l.runDispatch(&out, phases))
}

func (l *cpuLane) runDispatch(out *outgoing, phases uint32) (badInput error) {
	if phases&abi.PhaseSend != 0 {
		var err error
		if badInput, err = l.send(out, phases == bothPhases); err != nil {
			return err
		}
	}
	if phases&abi.PhaseReceive != 0 {
		if err := l.receive(out.totals); err != nil {
			return err
		}
	}
	return badInput
}

func (l *cpuLane) beginEpoch() {
	l.state.Epoch++
	l.state.Combined, l.state.Round = 0, 0
	l.state.Origin = (l.at.Mail<<13^l.state.Epoch)<<1 | 1
}

// dispatchFlag returns this epoch's flag for a batch, before its rows are added.
func (l *cpuLane) dispatchFlag(tag uint32, refused bool) uint64 {
	return l.state.Epoch<<abi.FlagEpochShift | uint64(tag)<<abi.FlagTagShift | uint64(abi.FlagError*one(refused))
}

func isOfEpoch(flag, epoch uint64) bool {
	return (flag^epoch<<abi.FlagEpochShift)>>abi.FlagEpochShift == 0
}

func tagOf(flag uint64) uint32 { return uint32(flag >> abi.FlagTagShift) }

func (l *cpuLane) fault(fault uint32, pe int, value int64) error {
	return l.explain(l.pe.PE, abi.Status{Fault: fault, PE: int32(pe), Value: value})
}

// Offsets of the words of a mailbox.
const (
	dispatchedWord = unsafe.Offsetof(abi.Mailbox{}.Dispatched)
	combinedWord   = unsafe.Offsetof(abi.Mailbox{}.Combined)
	brokenWord     = unsafe.Offsetof(abi.Mailbox{}.Broken)
	releasedWord   = unsafe.Offsetof(abi.Mailbox{}.Released)
	declinedWord   = unsafe.Offsetof(abi.Mailbox{}.Declined)
)

func (l *cpuLane) mailOffset(source int, word uintptr) int64 {
	return int64(l.at.Mail) + int64(uintptr(source)*unsafe.Sizeof(abi.Mailbox{})+word)
}

// mail returns a word that source writes here.
func (l *cpuLane) mail(source int, word uintptr) *atomic.Uint64 {
	return l.pe.Word(l.me, l.mailOffset(source, word))
}

// flag sets this PE's word on pe, behind the packets that are out to it.
func (l *cpuLane) flag(pe int, word uintptr, value uint64) error {
	if !l.isLive(pe) {
		return nil
	}
	return l.lostIf(pe, l.pe.Signal(endpoint.Signal{Offset: l.mailOffset(l.me, word), Value: value, Op: abi.SignalSet}, pe))
}

// lostIf marks the error of the queue to pe.
func (l *cpuLane) lostIf(pe int, err error) error {
	if err != nil {
		return stalledQueue(l.pe.PE, pe, err)
	}
	return nil
}

func (l *cpuLane) isLive(pe int) bool { return l.state.AllMasked[pe/64]>>(pe%64)&1 == 0 }

// tell sets this PE's word on every PE that is not masked, ahead of any packets if that is near.
func (l *cpuLane) tell(word uintptr, value uint64) {
	for pe := range l.pes {
		if !l.pe.Near(pe) {
			_ = l.flag(pe, word, value) // if the queue has stalled, the wait that follows says so
		} else if l.isLive(pe) {
			l.pe.Word(pe, l.mailOffset(l.me, word)).Store(value)
			l.pe.Wake(pe)
		}
	}
}

// rowsOn returns count rows, from first on, of an array in pe's heap.
func (l *cpuLane) rowsOn(pe int, array uint64, rowBytes, first, count int) []byte {
	return l.pe.Heaps[pe].Host[int(array)+first*rowBytes:][:count*rowBytes]
}

// words returns a private array.
func (l *cpuLane) words(array uint64, count int) []uint32 {
	return shm.View[uint32](l.private[array:][:4*count])
}

func (l *cpuLane) keptWeights(count int) []float32 {
	return shm.View[float32](l.private[l.at.Weights:][:4*count])
}

// ownWords returns an array in this PE's heap.
func (l *cpuLane) ownWords(array uint64, count int) []uint32 {
	return shm.View[uint32](l.rowsOn(l.me, array, 4, 0, count))
}

// outgrowsCache takes the other PEs to be writing as much as this one.
func (l *cpuLane) outgrowsCache(bytes int) bool {
	return shm.OutgrowsCache(int64(bytes) * int64(l.pes))
}

func (l *cpuLane) packs(pe, rows, rowBytes int) bool {
	return l.pe.Links[pe].PacksSegment(int64(rows) * int64(rowBytes))
}

// chunkRows keeps chunks as short as packets may be, so that the proxy reads them from the cache.
// The last chunk may be nearly twice as long, and must fit a staging buffer.
func (l *cpuLane) chunkRows(rowBytes int) int {
	return min(rowsToReach(l.pe.Threshold, rowBytes), abi.StagingSlotBytes/2/rowBytes)
}

// chunks is how a segment is cut. The last chunk takes the remainder, so none is short.
type chunks struct{ run, rows, count int }

func cutSegment(run, rows int) chunks { return chunks{run, rows, max(1, run/rows)} }

func (c chunks) bounds(chunk int) (first, rows int) {
	if first = chunk * c.rows; chunk+1 == c.count {
		return first, c.run - first
	}
	return first, c.rows
}

func makeRoute(target, place int) uint32 { return uint32(target<<abi.RouteBits | place) }

func splitRoute(route uint32) (target, place int) {
	return int(route >> abi.RouteBits), int(route % (1 << abi.RouteBits))
}
