package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch/internal/cpu"
	"github.com/moeshmem/moeshmem/dispatch/internal/gpu"
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

// Exchange is one PE's end of an all-to-all of tokens. A lane's calls take turns,
// and on a GPU must be in stream order. Different lanes are independent.
type Exchange struct {
	plan  *plan.Plan
	pe    *shmem.PE
	info  *endpoint.PE
	life  *endpoint.Lifecycle
	lanes []*lane
	*shapes

	shared  shmem.Buffer // in the symmetric heap
	private endpoint.Span
	losses  endpoint.Span // in host memory, if the exchange is elastic

	// The rest is unused on the CPU.
	gpu         *endpoint.GPU
	reports     *endpoint.Reports
	workgroups  *gpu.Workgroups
	internode   *hip.Module
	elastic     *hip.Module
	blockScaled gpu.BlockScaledKernels
	tiled       gpu.TiledKernels
}

var exchangeKind = endpoint.Kind{Name: "an exchange", ErrClosed: ErrClosed, ErrBroken: ErrBroken}

// New allocates an exchange. It is collective, and fails on every PE or on none.
func New(pe *shmem.PE, config Config) (*Exchange, error) {
	if err := pe.Quiet(); err != nil {
		_ = pe.Refuse() // if the others do not come, the next call says so
		return nil, err
	}
	ex := &Exchange{pe: pe, info: endpoint.Of(pe).Info(), life: endpoint.NewLifecycle(endpoint.Of(pe), exchangeKind)}
	ex.gpu, _ = endpoint.Of(pe).(*endpoint.GPU)
	config = config.withDefaults()
	spec, invalid := config.spec(pe.Size())
	call := fmt.Sprintf("dispatch.New(%+v)", config)
	if spec.Format.Element == plan.E4M3 || spec.FP8Results {
		call += fmt.Sprintf(" on a device whose FP8 is %s", pe.Device().FP8())
	}
	// PEs that disagree learn that first, since then only some may have an invalid configuration.
	if err := cmp.Or(ex.info.Agree(call), invalid); err != nil {
		return nil, err
	}
	ex.plan, ex.life.Elastic = plan.New(spec, ex.topology()), spec.Elastic
	ex.shapes, ex.workgroups = newShapes(ex, config), new(gpu.Workgroups)
	if err := cmp.Or(checkRoom(ex.plan, config), ex.checkMasking()); err != nil {
		return nil, err
	}

	var err error
	if ex.shared, err = pe.Malloc(ex.plan.Footprint.Heap); err != nil {
		if full, ok := errors.AsType[*heap.FullError](err); ok {
			return nil, &SizeError{Heap: full, MaxTokens: ex.plan.MostTokensIn(int64(full.Largest))}
		}
		return nil, err
	}
	ex.life.OwnBlock(ex.shared.Address())
	if ex.gpu != nil {
		err = ex.openOnGPU(config.Workgroups)
	} else {
		err = ex.openOnCPU()
	}
	if err == nil {
		err = ex.loadBlockScaledKernels()
	}
	if err := ex.life.InStep(err, slices.Collect(ex.info.Live())); err != nil {
		return nil, errors.Join(err, ex.Close())
	}
	ex.life.OnAdmit(ex.admit)
	ex.info.Log.Debug("made an exchange", "pe", ex.info.Me, "config", config, "heap_bytes", ex.plan.Footprint.Heap)
	return ex, nil
}

func (ex *Exchange) topology() plan.Topology {
	pe := ex.info
	if !pe.Multinode() {
		return plan.Topology{PEs: pe.PEs, Packets: pe.Process.UsesPackets, HostHeap: pe.HostHeap && ex.gpu != nil}
	}
	smallest := pe.PEs
	for _, machine := range pe.Machines {
		smallest = min(smallest, machine.Count)
	}
	return plan.Topology{PEs: pe.PEs, PerMachine: smallest}
}

func (ex *Exchange) openOnCPU() (err error) {
	if ex.private, err = ex.life.Own(endpoint.Of(ex.pe).Alloc(ex.plan.Footprint.Private)); err != nil {
		return err
	}
	return ex.makeLanes()
}

func (ex *Exchange) openOnGPU(workgroups int) (err error) {
	if err := ex.workgroups.Choose(workgroups, ex.plan.Lanes, ex.gpu.Program); err != nil {
		return err
	}
	if ex.private, err = ex.life.Own(ex.gpu.AllocForProxy(ex.plan.Footprint.Private)); err != nil {
		return err
	}
	if ex.reports, err = ex.life.OwnReports(ex.gpu.NewReports(ex.private.Device, ex.explain)); err != nil {
		return err
	}
	if ex.plan.Multinode() {
		if ex.internode, err = ex.loadInternodeKernels(); err != nil {
			return err
		}
	}
	if err := ex.loadTiledKernels(); err != nil {
		return err
	}
	return ex.makeLanes()
}

// loadInternodeKernels is called with every PE between collectives, so loading holds nobody up.
func (ex *Exchange) loadInternodeKernels() (*hip.Module, error) {
	if !ex.gpu.ProxyReaches(ex.private) {
		return nil, ex.refuse("the proxy has no room for the exchange's memory, as it serves %d buffers: close other exchanges first", abi.MaxRegions)
	}
	image, err := kernels.InternodeObject(ex.gpu.Device.Arch)
	if err != nil {
		return nil, err
	}
	return ex.life.Load(image)
}

func (ex *Exchange) makeLanes() error {
	if err := ex.prepareElastic(); err != nil {
		return err
	}
	err := errors.Join(ex.pe.Fill(ex.privatePart(ex.private.Device, plan.PrivateHeader), 0), ex.placeLanes())
	for _, l := range ex.lanes {
		if l.laneState = new(laneState); ex.gpu == nil && !ex.plan.External {
			ex.markSparse(l)
		}
		err = errors.Join(err, l.reset(abi.SlotState{}))
	}
	return err
}

// placeLanes gives each lane its buffers and its executor, and touches no memory.
func (ex *Exchange) placeLanes() (err error) {
	for index, slot := range ex.plan.Slots(plan.Footprint{Heap: int64(ex.heapOffset()), Private: int64(ex.private.Device)}) {
		slot.Internode.Machines, slot.Internode.PieceRecords = uint32(len(ex.info.Machines)), ex.plan.PieceRecords(ex.info.Threshold)
		executor, failure := ex.newExecutor(slot, index)
		l := &lane{executor: executor, exchange: ex, slot: slot, shapeTag: ex.plan.ShapeTag()}
		l.batch, l.memory = ex.batchOf(l), ex.heapPart(slot.Mailboxes, int64(slot.HeapEnd-slot.Mailboxes))
		l.routedIDs = ex.privatePart(slot.RoutedIDs, int64(4*ex.plan.MaxTokens*ex.plan.MostChoices()))
		ex.lanes, err = append(ex.lanes, l), errors.Join(err, failure)
	}
	return err
}

func (ex *Exchange) newExecutor(slot plan.Slot, lane int) (plan.Executor, error) {
	if ex.gpu == nil {
		return cpu.New(ex.plan, endpoint.Of(ex.pe).(*endpoint.CPU), slot, ex.private.Host, ex.lossRecord(lane)), nil
	}
	ex.placeInHostMemory(&slot, lane)
	executor := gpu.New(ex.plan, ex.gpu, &slot, ex.workgroups, ex.reports.FaultSink)
	var branch *hip.Branch
	if ex.plan.Overlaps() {
		var err error
		if branch, err = ex.life.OwnBranch(); err != nil {
			return executor, err
		}
	}
	if ex.tiled != nil {
		executor.UseTiled(ex.tiled, slot.Tiling, branch)
	}
	if ex.elastic != nil {
		if err := executor.UseElastic(ex.elastic); err != nil {
			return executor, err
		}
	}
	if ex.internode == nil {
		return executor, nil
	}
	return gpu.NewInternode(executor, ex.internode, slot.Internode)
}

// heapOffset returns where the exchange's memory starts in the heap.
func (ex *Exchange) heapOffset() uint64 { return ex.info.HeapOffset(ex.shared.Address()) }

// heapPart and privatePart return a buffer that a plan.Slot locates.
func (ex *Exchange) heapPart(offset uint64, bytes int64) shmem.Buffer {
	if bytes == 0 {
		return shmem.Buffer{}
	}
	return ex.shared.Slice(int64(offset-ex.heapOffset()), bytes)
}

func (ex *Exchange) privatePart(address uint64, bytes int64) shmem.Buffer {
	if ex.gpu != nil {
		return shmem.DeviceBuffer(hip.Ptr(address), bytes)
	}
	return shmem.HostBuffer(ex.private.Host[address:][:bytes])
}

// LimitWorkgroups has this PE's later calls use at most that many workgroups, in place of the
// default, which 0 brings back. They never use more than fit, or than Config.Workgroups if that
// is set. PEs need not agree, and the CPU ignores it.
func (ex *Exchange) LimitWorkgroups(most int) { ex.workgroups.Limit(most) }

// Err returns the first error that a kernel has reported since the last call of
// Err or Wait. It waits for nothing, so it covers only the kernels that have finished.
func (ex *Exchange) Err() error {
	if err := ex.life.Enter(); err != nil {
		return err
	}
	defer ex.life.Leave()
	if ex.reports != nil {
		if status, found := ex.reports.Take(); found {
			return ex.note(&plan.Fault{Status: status})
		}
	}
	return ex.life.Usable()
}

// FailStream has the exchange's later kernels act as under [shmem.Config.FailStream], for good.
// It first returns any error that Err would. No other call of the exchange may be under way.
func (ex *Exchange) FailStream() error {
	if err := ex.Err(); err != nil || ex.reports == nil {
		return err
	}
	ex.reports.FailStream(ex.gpu, ex.explain)
	return nil
}

// Wait waits for the work on stream and for the rows of the tiled batches that were received on it, and returns Err.
func (ex *Exchange) Wait(stream shmem.Stream) error {
	rows := func(e plan.Executor) error { return e.SettleOn(stream) }
	if err := cmp.Or(ex.life.Sync(stream), ex.settle(rows)); err != nil {
		return err
	}
	return ex.Err()
}

// Close frees the exchange, broken or not. Its work must be done: Wait on any stream but the PE's own.
// It waits for no other PE, and the heap's memory is reused once all have closed. Closing twice is harmless.
func (ex *Exchange) Close() error {
	if ex != ex.owner {
		return nil
	}
	return errors.Join(ex.settle(plan.Executor.Settle), ex.life.Close())
}
