// Package gpu launches the kernels of kernels/src/moe. It chooses each call's kernel, workgroups and
// fragments. No call waits for the GPU or allocates, so all can be captured in graphs.
package gpu

import (
	"cmp"
	"math"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

// Executor implements plan.Executor for one slot on one machine.
type Executor struct {
	*plan.Plan
	// LeastDirectBytes is the smallest batch by expert whose rows go straight to their experts.
	LeastDirectBytes int
	// LeastPulledBytes is the smallest tiled exchange whose rows are pulled.
	LeastPulledBytes int

	geometry    abi.Geometry
	workgroups  *Workgroups
	crossover   int64 // no shorter segment goes as packets
	hostReaders int   // workgroups that fill the link to a heap in host memory, or 0 if it is not there
	sentBytes   int   // of the last batch's rows
	fingerprint uint64

	dispatch, smallDispatch, largeDispatch, packetDispatch hip.Call[abi.DispatchArgs]
	combine, pushCombine, biasedCombine                    hip.Call[abi.CombineArgs]
	prologue                                               hip.Call[abi.PrologueArgs]
	arrange                                                hip.Call[abi.ArrangeArgs]
	epilogue, fp8Epilogue, sumIn                           hip.Call[abi.EpilogueArgs]
	control                                                hip.Call[abi.ControlArgs]
	elastic                                                elasticKernels
	tiled                                                  tiledCalls
}

// New returns the executor of a slot, whose kernels report their faults to sink.
func New(p *plan.Plan, pe *endpoint.GPU, placed *plan.Slot, workgroups *Workgroups, sink abi.FaultSink) *Executor {
	e := &Executor{
		Plan: p, LeastDirectBytes: leastDirectBytes, LeastPulledBytes: leastPulledBytes, geometry: pe.Geometry, workgroups: workgroups,
		crossover: pe.LeastCrossover(), fingerprint: p.Fingerprint(pe.Me),
		hostReaders: plan.OnlyIf(pe.HostHeap, plan.CeilDiv(hostHeapReaders, pe.Sharers)),
	}
	if pe.Sharers == p.PEs {
		e.LeastPulledBytes = math.MaxInt // within one GPU's memory there is no transfer to hide
	}
	names := dispatchKernels(p)
	if p.FP8Results {
		names.Combine, names.PushCombine = names.FP8Combine, names.FP8Combine
	} else if e.mayPackResults() {
		names.PushCombine = names.PacketCombine
	}

	shape, slot, context, chunkBytes := p.Shape(), placed.Slot, pe.Context, firstChunkBytes(pe.PE)
	context.TimeoutNs, context.FaultSink = uint64(plan.WaitLimit(pe.Timeout)), sink
	if p.OverlapsHostHeap() {
		// Kernels add the heap's address to these.
		for _, array := range []*uint64{&slot.Rows, &slot.Scales, &slot.RowExperts, &slot.RowTokens, &slot.Counts, &slot.Offsets} {
			*array -= context.Heaps[pe.Me]
		}
	}
	rows, results := p.RowFormat(chunkBytes), p.ResultFormat(chunkBytes)
	dispatch := abi.DispatchArgs{
		Place: e.cutForTiles(p.RowBytes, false, 1), Region: placed.Region(pe.Me), ScaleLayout: p.DispatchScaleLayout(),
		Format: rows, Shape: shape, Slot: slot, FaultSink: sink, Context: context,
	}
	e.dispatch, e.packetDispatch = prepare(pe, names.Dispatch, dispatch), prepare(pe, names.PacketDispatch, dispatch)
	e.smallDispatch, e.largeDispatch = prepare(pe, names.SmallDispatch, dispatch), prepare(pe, names.LargeDispatch, dispatch)
	combine := abi.CombineArgs{
		Send: e.cutBytes(p.ResultBytes), Format: results, Shape: shape, Slot: slot, FaultSink: sink, Context: context,
	}
	e.combine, e.pushCombine = prepare(pe, names.Combine, combine), prepare(pe, names.PushCombine, combine)
	e.biasedCombine = prepare(pe, names.BiasedCombine, combine)
	e.arrange = prepare(pe, "arrange", abi.ArrangeArgs{
		ShapeTag: p.ShapeTag(), Place: e.cutBytes(p.RowBytes), Format: rows, Shape: shape, Slot: slot, FaultSink: sink, Context: context,
	})
	epilogue := abi.EpilogueArgs{
		ScaleLayout: p.ScaleLayout(), Format: rows, ResultFormat: results, Shape: shape, Slot: slot, FaultSink: sink, Context: context,
	}
	e.epilogue, e.fp8Epilogue = prepare(pe, "epilogue", epilogue), prepare(pe, "epilogue_fp8", epilogue)
	e.sumIn = prepare(pe, "sum_in", epilogue)
	e.prologue = prepare(pe, "prologue", abi.PrologueArgs{Shape: shape, Slot: slot, FaultSink: sink, Context: context})
	e.control = prepare(pe, "control", abi.ControlArgs{
		ShapeTag: p.ShapeTag(), Opens: plan.Bit(p.Opens()), Shape: shape, Slot: slot, FaultSink: sink, Context: context,
	})
	return e
}

// prepare fills in the arguments that no call changes.
func prepare[Args any](pe *endpoint.GPU, kernel string, args Args) hip.Call[Args] {
	call := hip.NewCall[Args](pe.Kernels[kernel])
	*call.Args = args
	return call
}

// address is 0 for an empty buffer, which kernels take as missing.
func address(b shmem.Buffer) uint64 {
	if b.Len() <= 0 {
		return 0
	}
	return uint64(b.DevicePtr())
}

func idsOf(ids plan.IDs) abi.IDs {
	return abi.IDs{Words: address(ids.Buffer), Wide: plan.Bit(ids.Wide)}
}

// Prologue implements plan.Executor.
func (e *Executor) Prologue(stream shmem.Stream, call plan.Prologue) error {
	args := e.prologue.Args
	args.Op, args.Tokens, args.Choices = call.Op, uint32(call.Tokens), uint32(call.Choices)
	args.IDs, args.Table, args.Fingerprint = idsOf(call.IDs), address(call.Table), e.fingerprint^uint64(call.Word())
	args.Logical, args.Width = uint32(call.Logical), uint32(call.Width)
	if e.Elastic {
		if routed, err := e.elasticPrologue(stream, call.BatchShape); routed || err != nil {
			return err
		}
	}
	return e.prologue.LaunchEarly(stream, e.workgroupsForChoices(call.BatchShape), e.threads())
}

// Epilogue implements plan.Executor.
func (e *Executor) Epilogue(stream shmem.Stream, call plan.Epilogue) error {
	kernel, workgroups := &e.epilogue, e.workgroups.waiting()
	if call.Op == abi.SumWeights {
		workgroups = e.workgroupsForChoices(call.BatchShape)
	} else if call.Op == abi.PermuteIn && e.FP8Results {
		kernel = &e.fp8Epilogue
	} else if call.Op == abi.SumIn {
		kernel, workgroups = &e.sumIn, e.workgroups.working()
		kernel.Args.ResultRows = uint32(min(call.Rows.Len()/int64(e.ResultBytes), math.MaxInt32))
	}
	args := kernel.Args
	args.Op, args.Tokens, args.Choices, args.Load = call.Op, uint32(call.Tokens), uint32(call.Choices), address(call.Load)
	args.Weighted = plan.Bit(call.Weighted)
	args.Arrays = abi.Arrays{
		Rows: address(call.Rows), Scales: address(call.Scales), IDs: address(call.IDs), Weights: address(call.Weights),
		Sources: address(call.Sources), Capacity: uint32(call.Capacity), Compact: plan.Bit(e.Compacts),
	}
	return kernel.LaunchEarly(stream, workgroups, e.threads())
}

// Arrange implements plan.Executor.
func (e *Executor) Arrange(stream shmem.Stream, call plan.Arrange) error {
	args := e.arrange.Args
	args.Rows, args.Scales, args.IDs, args.Weights = address(call.Rows), address(call.Scales), address(call.IDs), address(call.Weights)
	args.Map, args.Totals, args.Handle, args.TokenIDs = address(call.Map), address(call.Totals), address(call.Handle), idsOf(call.TokenIDs)
	args.Tokens, args.Choices, args.Fingerprint = uint32(call.Tokens), uint32(call.Choices), e.fingerprint^uint64(call.Word())
	args.SavedIDs = address(call.SavedIDs)
	args.Capacity, args.MapTokens, args.RankStride = uint32(call.Capacity), uint32(call.MapTokens), uint32(call.RankStride)
	args.ByExpert, args.Alignment, args.ZeroPadding = plan.Bit(call.ByExpert), uint32(call.Alignment), plan.Bit(call.ZeroPadding)
	args.RowWords, args.ColumnWords = uint32(call.RowWords), uint32(call.ColumnWords)
	workgroups := 1
	if call.Rows.Len() != 0 || call.Handle.Len() != 0 {
		workgroups = e.readers(e.workgroups.working())
	}
	return e.arrange.LaunchEarly(stream, workgroups, e.threads())
}

// Control implements plan.Executor.
func (e *Executor) Control(stream shmem.Stream, call plan.Control) error {
	args, threads := e.control.Args, e.threadsFor(1)
	args.Op, args.Tokens, args.Choices, args.Rejected = call.Op, uint32(call.Tokens), uint32(call.Choices), plan.Bit(call.Rejected)
	args.Handle, args.Fingerprint, args.Tag = address(call.Handle), e.fingerprint^uint64(call.Word()), call.Tag
	if call.Op <= abi.ControlReopen {
		threads = e.threads() // to copy a handle, or to wait for many PEs
	}
	err := cmp.Or(e.join(stream), e.control.LaunchEarly(stream, 1, threads))
	if err != nil || !e.Tiled || call.Op != abi.ControlReopen {
		return err
	}
	return e.tiled.clear.LaunchEarly(stream, 1, e.threads()) // full counters would pass for the next results' signals
}
