package gpu

import (
	"cmp"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Combine is one launch, unless it pays to wait apart.
func (e *Executor) Combine(stream shmem.Stream, call plan.Combine, phases uint32) error {
	if e.Elastic {
		return e.elasticCombine(stream, &call, phases)
	}
	if call.ByTile() {
		return e.tiledCombine(stream, &call, phases)
	}
	return e.combineInLaunches(stream, &call, phases)
}

func (e *Executor) combineInLaunches(stream shmem.Stream, call *plan.Combine, phases uint32) (err error) {
	// The kernel for biased sums only receives.
	if phases == plan.BothPhases && call.Biased() {
		if err = e.combineInLaunches(stream, call, abi.PhaseSend); err != nil {
			return err
		}
		phases = abi.PhaseReceive
	}
	switch {
	case phases == abi.PhaseSend:
		return e.launchCombine(stream, call, phases, e.workgroups.working())
	case !e.waitsApart(call.Tokens * e.RowBytes):
		return e.launchCombine(stream, call, phases, e.workgroups.waiting())
	}
	if phases&abi.PhaseSend != 0 && e.movesResults(call) {
		err, phases = e.launchCombine(stream, call, abi.PhaseSend, e.workgroups.working()), abi.PhaseReceive
	}
	if err == nil {
		err = e.launchCombine(stream, call, phases&abi.PhaseSend|abi.PhaseAwait, 1)
	}
	if err == nil {
		err = e.launchCombine(stream, call, abi.PhaseReceive, e.workgroups.working())
	}
	return err
}

// mayPackResults knows only a bound, since the peers' batches decide how many results leave. Another
// shape of the slot may have left packets too, which only the kernel for packets drains.
func (e *Executor) mayPackResults() bool {
	return max(int64(e.MostResultRows())*int64(e.ResultBytes), int64(plan.OnlyIf(e.Reshapes(), e.InboxStride))) >= e.crossover
}

// movesResults says whether a send may have rows for its waves to copy.
func (e *Executor) movesResults(call *plan.Combine) bool {
	return call.Results.Len() != 0 || e.Elastic || (!call.Scattered && e.StagedResultRows != 0 && e.mayPackResults())
}

func (e *Executor) setCombineArgs(call *plan.Combine, phases uint32, workgroups int) *abi.CombineArgs {
	args := e.combine.Args
	args.Out, args.Weights = address(call.Out), cmp.Or(address(call.Weights), args.Slot.Weights)
	args.Results, args.ResultRows = address(call.Results), uint32(min(call.Results.Len()/int64(e.ResultBytes), int64(e.Capacity)))
	// An elastic exchange pushes even the results that are in the slot.
	if args.Compact = plan.Bit(e.Compacts); e.Elastic && args.Results == 0 {
		e.pushOwnResults(args)
	}
	args.IDs, args.Indirect = idsOf(call.IDs), plan.Bit(call.Indirect)
	args.Bias, args.SecondBias, args.Float32 = address(call.Biases[0]), address(call.Biases[1]), plan.Bit(call.Float32)
	args.Tokens, args.Choices, args.Phases = uint32(call.Tokens), uint32(call.Choices), phases
	e.cutSum(args, call.Tokens, workgroups)
	return args
}

// pushOwnResults has the kernel take the slot's results for the caller's.
func (e *Executor) pushOwnResults(args *abi.CombineArgs) {
	args.Results = args.Context.Heaps[args.Context.Me-args.Context.First] + args.Slot.Results
	args.ResultRows, args.Compact = uint32(e.Capacity), 0
}

func (e *Executor) launchCombine(stream shmem.Stream, call *plan.Combine, phases uint32, workgroups int) error {
	workgroups = e.readers(workgroups)
	args, kernel, threads := e.setCombineArgs(call, phases, workgroups), &e.combine, e.threads()
	sends := phases&abi.PhaseSend != 0
	moves := sends && e.movesResults(call)
	if !moves {
		slices := plan.OnlyIf(phases&abi.PhaseReceive != 0, call.Tokens*int(args.Sum.Count))
		workgroups = max(1, min(workgroups, slices))
		threads = e.threadsFor(plan.CeilDiv(slices, workgroups) + 1) // the last wave updates the state
	}
	switch {
	case sends && call.Scattered:
		e.tiled.sum.Args.Call = *args
		return e.tiled.sum.LaunchEarlyLean(stream, workgroups, threads)
	case phases&abi.PhaseReceive != 0 && call.Biased():
		kernel = &e.biasedCombine
	// The pushing kernel also backs off while it waits, which spares the link to a heap in host memory.
	case moves || e.mayPackResults() && (sends || e.hostReaders != 0):
		kernel = &e.pushCombine
	}
	if kernel.Args != args {
		*kernel.Args = *args
	}
	if moves && e.waitsApart(call.Tokens*e.RowBytes) {
		return kernel.Launch(stream, workgroups)
	}
	return kernel.LaunchEarlyLean(stream, workgroups, threads)
}
