package dispatch_test

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// handover is how the experts give their results to the combine.
type handover struct {
	scattered, ownMemory, signals bool
	counterRows                   int // for each of the caller's counters, or 0 for the lane's
}

var (
	scatteredSignalled = handover{scattered: true, signals: true}
	callersCounters    = []handover{{signals: true, counterRows: 3}, {signals: true, ownMemory: true, counterRows: 1 << 20}}
	handovers          = append([]handover{
		scatteredSignalled, {scattered: true}, {}, {signals: true}, {signals: true, ownMemory: true}, {scattered: true, signals: true, counterRows: 2},
	}, callersCounters...)
)

// threshold is what the parts of a counter's rows add between them.
const threshold = 1 << 20

// tileRig adds experts that run beside the exchange. They keep what had arrived when each wait ended.
type tileRig struct {
	*rig
	kernel *probe.Experts
	beside shmem.Stream
	delay  time.Duration

	work, given, own, counters, seenRows, seenScales shmem.Buffer
	running                                          sync.WaitGroup
}

// withExperts gives body a way to add the experts to any number of rigs.
func withExperts(t *testing.T, pe *shmem.PE, body func(add func(*rig) *tileRig)) {
	var common tileRig
	if device := pe.Device(); device != nil {
		common.kernel, common.beside = Must(probe.LoadExperts(pe))(t), Must(device.NewStream())(t)
	}
	body(func(r *rig) *tileRig { return &tileRig{rig: r, kernel: common.kernel, beside: common.beside} })
	if common.kernel != nil {
		Must(0, cmp.Or(common.kernel.Close(), pe.Device().DestroyStream(common.beside)))(t)
	}
}

// prepare poisons all that the experts write, and lists their work. It returns the batch's tokens.
func (r *tileRig) prepare(s *step, lane int, h handover) dispatch.Tokens {
	b := r.BatchOf(lane)
	if r.work.Len() == 0 {
		r.work, r.counters = r.poisoned(16*(b.Capacity+1)), r.poisoned(4*b.Capacity+4)
		r.given, r.own = r.poisoned(int(b.Results.Len())+16), r.poisoned(int(b.Results.Len())+16)
		r.seenRows, r.seenScales = r.poisoned(int(b.Rows.Len())+16), r.poisoned(int(b.Scales.Len())+16)
	}
	r.ok(cmp.Or(r.pe.Fill(r.counters, 0), r.pe.Fill(r.own, 0xFF), r.pe.Fill(r.seenRows, 0xA5), r.pe.Fill(r.seenScales, 0xA5)))
	Write(r.t, r.pe, r.given, r.results(s, int(b.Results.Len())/(2*s.Hidden)))
	Write(r.t, r.pe, r.work, shm.Bytes(append(r.workOf(s, b, h), abi.ProbedTile{})))
	return r.load(s, lane)
}

// workOf cuts the used rows where a row tile or a counter ends, and after a row tile's first row.
// A counter is full once all its parts are done, in any order.
func (r *tileRig) workOf(s *step, b dispatch.Batch, h handover) (work []abi.ProbedTile) {
	tileRows := cmp.Or(h.counterRows, s.Alignment)
	counterOf := func(row int) uint32 {
		if b.ExpertRows == 0 {
			return uint32(row / tileRows)
		}
		return uint32(row/b.ExpertRows*((b.ExpertRows+tileRows-1)/tileRows) + row%b.ExpertRows/tileRows)
	}
	arrivals, _, _ := s.arrivals(r.me)
	for i, a := range arrivals {
		last := len(work) - 1
		if i == 0 || a.row != arrivals[i-1].row+1 || a.row%max(s.Alignment, 2) <= 1 || counterOf(a.row) != work[last].Counter {
			work = append(work, abi.ProbedTile{Row: uint32(a.row), Counter: counterOf(a.row)})
		}
		work[len(work)-1].Rows++
	}
	left := map[uint32]uint32{}
	for i, part := range work {
		work[i].Signal = 1
		if left[part.Counter] = cmp.Or(left[part.Counter], threshold) - 1; i+1 == len(work) || work[i+1].Counter != part.Counter {
			work[i].Signal += left[part.Counter]
		}
	}
	return work
}

// start launches the experts, and returns the batch as they will have left it.
func (r *tileRig) start(b dispatch.Batch, h handover) dispatch.Batch {
	if b.Scattered = h.scattered; h.ownMemory {
		b.Results = r.own
	}
	if h.signals {
		b.Done = dispatch.Done{Threshold: threshold, Rows: h.counterRows}
	}
	if h.counterRows != 0 {
		b.Done.Counters = r.counters
	}
	if r.kernel == nil {
		if r.running.Go(func() { r.runOnCPU(b) }); !h.signals {
			r.running.Wait()
		}
		return b
	}
	stream := r.stream
	if b.Tiles.Len() == 0 {
		r.ok(r.Wait(r.stream))
		stream = r.beside
	}
	r.ok(r.kernel.Launch(stream, 2, r.arguments(b, r.work)))
	return b
}

func (r *tileRig) arguments(b dispatch.Batch, work shmem.Buffer) abi.ExpertsProbeArgs {
	args := abi.ExpertsProbeArgs{
		Tiles: probe.At(b.Tiles), Work: probe.At(work), Rows: probe.At(b.Rows), Scales: probe.At(b.Scales),
		SeenRows: probe.At(r.seenRows), SeenScales: probe.At(r.seenScales), Given: probe.At(r.given), Counters: probe.At(b.Done.Counters),
		RowBytes: uint32(b.RowStride), ScaleBytes: uint32(r.scaleBytes(b)), ResultBytes: uint32(2 * r.config.Hidden), DelayNs: uint64(r.delay),
	}
	if !b.Scattered {
		args.Results = probe.At(b.Results)
	}
	return args
}

// scaleBytes is 0 unless each row's scales lie together.
func (r *tileRig) scaleBytes(b dispatch.Batch) int {
	if r.config.ColumnMajor || r.config.Swizzled {
		return 0
	}
	return b.ScaleStride
}

func (r *tileRig) runOnCPU(b dispatch.Batch) {
	bytes, hidden := shmem.View[byte], r.config.Hidden
	for _, work := range shm.View[abi.ProbedTile](bytes(r.work)) {
		first, end := int(work.Row), int(work.Row+work.Rows)
		if work.Rows == 0 || b.Tiles.Len() != 0 && !b.AwaitTile(first/r.config.Alignment) {
			return
		}
		copy(bytes(r.seenRows)[first*b.RowStride:end*b.RowStride], bytes(b.Rows)[first*b.RowStride:])
		copy(bytes(r.seenScales)[first*r.scaleBytes(b):end*r.scaleBytes(b)], bytes(b.Scales)[first*r.scaleBytes(b):])
		time.Sleep(r.delay)
		for row := first; row < end; row++ {
			to := shmem.View[uint16](b.Results)[row*hidden:][:hidden]
			if b.Scattered {
				to = b.ReturnAddress(row)
			}
			copy(to, shmem.View[uint16](r.given)[row*hidden:])
		}
		if b.Done.Counters.Len() != 0 {
			atomic.AddUint32(&shmem.View[uint32](b.Done.Counters)[work.Counter], work.Signal)
		} else {
			b.SignalTile(int(work.Counter), int(work.Signal))
		}
	}
}

// layer queues a dispatch, the experts and the combine.
func (r *tileRig) layer(tokens dispatch.Tokens, h handover, split bool) (b dispatch.Batch, err error) {
	out := r.lanes[tokens.Lane].out
	if !split {
		if b, err = r.Dispatch(r.stream, tokens); err != nil {
			return b, err
		}
		return b, r.Combine(r.stream, r.start(b, h), out)
	}
	if b, err = r.DispatchSend(r.stream, tokens); err == nil {
		err = r.DispatchReceive(r.stream, b)
	}
	if err != nil {
		return b, err
	}
	started := r.start(b, h)
	return b, cmp.Or(r.CombineSend(r.stream, started), r.CombineReceive(r.stream, started, out))
}

func (r *tileRig) awaitExperts() {
	if r.running.Wait(); r.kernel != nil {
		r.ok(r.pe.Device().Sync(r.beside))
	}
}

// check compares what the experts saw, and the output.
func (r *tileRig) check(s *step, b dispatch.Batch, lane int) {
	r.checkOutput(s, lane)
	r.awaitExperts()
	if b.Rows = r.seenRows; r.scaleBytes(b) != 0 {
		b.Scales = r.seenScales
	}
	r.compareReceived(s, b)
}

func (r *tileRig) overlappedRound(s *step, lane int, h handover, split bool) {
	b, err := r.layer(r.prepare(s, lane, h), h, split)
	r.ok(err)
	r.check(s, b, lane)
}

// edit changes the work that prepare has listed.
func (r *tileRig) edit(change func(work []abi.ProbedTile)) {
	work := shm.View[abi.ProbedTile](Read[byte](r.t, r.pe, r.work))
	change(work[:slices.IndexFunc(work, func(w abi.ProbedTile) bool { return w.Rows == 0 })])
	Write(r.t, r.pe, r.work, shm.Bytes(work))
}
