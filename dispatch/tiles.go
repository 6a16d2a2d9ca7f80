package dispatch

import (
	"cmp"
	"errors"
	"math"

	"github.com/moeshmem/moeshmem/dispatch/internal/cpu"
	"github.com/moeshmem/moeshmem/dispatch/internal/gpu"
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Done lets a combine begin while the experts are still writing results, in Tiled, Masked and Flexible.
// The experts add to a counter for each row tile, with release order, and a tile leaves once its counter is full.
type Done struct {
	// Threshold is the value of a full counter. With 0 there are no signals, and the results must be written before the call.
	Threshold int
	// Counters is uint32, and the caller zeroes it for each batch. The combine then waits on the stream that it is
	// given, so give it another than the experts'. If it is empty, the counters are those of Batch.Tiles, and
	// the exchange waits on a stream of its own.
	Counters shmem.Buffer
	// Rows is the rows for each of Counters. In Masked and Flexible they start afresh for each local expert.
	Rows int
}

// Overlap is what the experts' kernels should know of a tiled exchange.
type Overlap struct {
	// Workgroups is the multiprocessors that the exchange's kernels take beside the experts'. It is 0 on the CPU.
	Workgroups int
	// Returning is those that stay until the combine, to await the signals of scattered results.
	Returning int
	// Signals says that results leave sooner if the experts signal them. Otherwise their own stores are the whole transfer.
	Signals bool
}

// Overlap describes the exchange's work beside the experts. LimitWorkgroups changes it.
func (ex *Exchange) Overlap() Overlap { return Overlap(ex.lanes[0].executor.Overlap()) }

// AwaitTile waits until a row tile's rows and scales have arrived. If it returns false, the combine will say why.
// This and the next two are for a batch of layout Tiled on the CPU, and any goroutine may call them.
// A kernel uses moeshmem/row_tiles.h.
func (b *Batch) AwaitTile(tile int) (arrived bool) {
	b.withTiles(func(e *cpu.Executor) { arrived = e.AwaitTile(tile) })
	return arrived
}

// ReturnAddress returns where a used row's BF16 result belongs if the batch is Scattered, or else nil.
func (b *Batch) ReturnAddress(row int) (result []uint16) {
	b.withTiles(func(e *cpu.Executor) { result = e.ReturnAddress(row) })
	return result
}

// SignalTile adds to a row tile's done counter, after the caller's writes of its results.
func (b *Batch) SignalTile(tile, amount int) {
	b.withTiles(func(e *cpu.Executor) { e.SignalTile(tile, uint32(amount)) })
}

func (b *Batch) withTiles(use func(*cpu.Executor)) {
	if b.lane == nil || b.Tiles.Len() == 0 {
		return
	}
	if e, onCPU := b.lane.executor.(*cpu.Executor); onCPU && b.lane.exchange.life.Enter() == nil {
		defer b.lane.exchange.life.Leave()
		use(e)
	}
}

func (l *lane) checkDone(b *Batch) error {
	ex, p, done := l.exchange, l.exchange.plan, &b.Done
	switch given := done.Counters.Len() != 0; {
	case b.Scattered && (!p.Tiled || b.resumed):
		return ex.refuse("Batch.Scattered is set, but the batch has no return addresses: take it from a dispatch in layout %s", Tiled)
	case b.Scattered && !l.ownsResults(b):
		return ex.refuse("Batch.Scattered is set, and Batch.Results is replaced: the results can be in only one of those places")
	case done.Threshold == 0 && !given && done.Rows == 0:
		return nil
	case !p.AlwaysPushes:
		return ex.refuse("Batch.Done is set in layout %s: use layout %s, %s or %s", p.Name, Tiled, Masked, Flexible)
	case done.Threshold < 1 || done.Threshold > math.MaxInt32:
		return ex.refuse("Done.Threshold is %d: use 1 to %d, or leave all of Batch.Done zero", done.Threshold, math.MaxInt32)
	case !given && (!p.Tiled || b.resumed || done.Rows != 0):
		return ex.refuse("Done.Counters is empty: give counters, or in layout %s leave Done.Rows 0 to use those of Batch.Tiles", Tiled)
	case !given:
		return nil
	case done.Rows < 1 || done.Rows > math.MaxInt32:
		return ex.refuse("Done.Rows is %d: give the rows for each of Done.Counters, from 1 to %d", done.Rows, math.MaxInt32)
	}
	_, counters := p.DoneCounters(ex.info.Me, done.Rows)
	return cmp.Or(ex.check("Done.Counters", done.Counters, counters, 4, 4), l.checkRead("Done.Counters", done.Counters))
}

// passDone has the combine itself wait for the experts where it can, and otherwise waits for all of them first.
func (l *lane) passDone(stream shmem.Stream, b *Batch, call *plan.Combine) error {
	p, done := l.exchange.plan, plan.Done(b.Done)
	switch {
	case b.Scattered && p.Overlaps():
		call.Scattered, call.Done = true, done
	case done.Threshold != 0 && p.ReturnsByTile():
		call.Done = done
	case done.Threshold != 0 || p.Tiled:
		return l.executor.AwaitTiles(stream, b.shape, done)
	}
	return nil
}

// loadTiledKernels is called with every PE between collectives, so loading holds nobody up.
func (ex *Exchange) loadTiledKernels() error {
	if !ex.plan.AlwaysPushes {
		return nil
	}
	module, err := ex.gpu.TiledModule()
	if err == nil {
		ex.tiled, err = gpu.LoadTiled(ex.plan, module, ex.gpu.Geometry)
	}
	return err
}

// resetTiles clears a lane's counters, and writes what its experts read.
func (l *lane) resetTiles() error {
	ex, p, t := l.exchange, l.exchange.plan, &l.slot.Tiling
	if !p.Tiled {
		return nil
	}
	at := func(address uint64) uint64 { return ex.privatePart(address, 1).Address() }
	tiles := abi.RowTiles{
		Pending: at(t.Pending), Returns: at(t.Returns), Done: at(t.Done),
		TimeoutNs: uint64(plan.WaitLimit(ex.info.Timeout)), TileRows: uint64(p.Alignment),
	}
	returns := make([]uint64, p.Capacity)
	for row := range returns {
		returns[row] = l.batch.Results.Address() + uint64(row*p.OutputBytes)
	}
	return errors.Join(
		ex.pe.Fill(ex.privatePart(t.Tiles, int64(t.Returns-t.Tiles)), 0), upload(ex, t.Tiles, &tiles),
		ex.pe.Copy(ex.privatePart(t.Returns, int64(8*len(returns))), shmem.HostBuffer(returns)))
}

// settle waits for the rows that are still being pulled, which no stream of the caller's covers before a combine.
func (ex *Exchange) settle(each func(plan.Executor) error) (err error) {
	if !ex.plan.Overlaps() || ex.life.Enter() != nil {
		return nil
	}
	defer ex.life.Leave()
	for _, l := range ex.lanes {
		err = errors.Join(err, each(l.executor))
	}
	return err
}
