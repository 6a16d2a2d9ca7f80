package gpu

import (
	"cmp"
	"errors"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// TiledKernels are those of kernels/src/tiled.cpp, by their names.
type TiledKernels map[string]hip.Kernel

// LoadTiled loads all that the plan's layout can need, so that none does in a graph's capture.
func LoadTiled(p *plan.Plan, module *hip.Module, geometry abi.Geometry) (_ TiledKernels, err error) {
	names, kernels := []string{"await", "copy"}, TiledKernels{}
	if p.Tiled {
		names = append(names, "offer", "offer_small", "offer_large", "list", "pull", "clear", "settle", "address", "return", "sum")
	}
	for _, name := range names {
		kernel, missing := module.Kernel("tiled_"+name, int(geometry.Threads), int(geometry.SharedBytes))
		kernels[name], err = kernel, errors.Join(err, missing)
	}
	return kernels, err
}

type tiledCalls struct {
	offer, smallOffer, largeOffer      hip.Call[abi.DispatchArgs]
	list, pull, clear, settle, address hip.Call[abi.TiledDispatchArgs]
	await, copy, scattered, sum        hip.Call[abi.TiledCombineArgs]
	// branch is the exchange's own stream, if its batches overlap.
	branch  *hip.Branch
	settled uint64 // the last capture that has waited for the pulling
}

// UseTiled gives the executor those kernels.
func (e *Executor) UseTiled(kernels TiledKernels, tiling abi.Tiling, branch *hip.Branch) {
	receiving := func(name string) hip.Call[abi.TiledDispatchArgs] {
		call := hip.NewCall[abi.TiledDispatchArgs](kernels[name])
		call.Args.Call, call.Args.Tiling = *e.dispatch.Args, tiling
		return call
	}
	returning := func(name string) hip.Call[abi.TiledCombineArgs] {
		call := hip.NewCall[abi.TiledCombineArgs](kernels[name])
		call.Args.Tiling = tiling
		return call
	}
	e.tiled = tiledCalls{await: returning("await"), copy: returning("copy"), branch: branch}
	if e.Tiled {
		e.tiled.list, e.tiled.pull, e.tiled.clear = receiving("list"), receiving("pull"), receiving("clear")
		e.tiled.settle, e.tiled.scattered = receiving("settle"), returning("return")
		e.tiled.address, e.tiled.sum = receiving("address"), returning("sum")
		offering := func(name string) hip.Call[abi.DispatchArgs] { return hip.NewCall[abi.DispatchArgs](kernels[name]) }
		e.tiled.offer, e.tiled.smallOffer, e.tiled.largeOffer = offering("offer"), offering("offer_small"), offering("offer_large")
	}
}

// pulls says whether rows arrive beside the experts. All PEs must agree, so it goes by the longest batch.
func (e *Executor) pulls() bool {
	return e.Overlaps() && (e.HostHeap || e.MaxTokens*e.RowBytes >= e.LeastPulledBytes)
}

// Overlap implements plan.Executor.
func (e *Executor) Overlap() plan.Overlap {
	overlap := plan.Overlap{Workgroups: e.workgroups.Beside(e.HostHeap)}
	switch {
	case e.OverlapsHostHeap():
		overlap.Returning = overlap.Workgroups
	case e.pulls() && e.Packets, e.Overlaps() && e.mayPackResults():
		overlap.Returning = 1
	}
	overlap.Signals = overlap.Returning != 0
	return overlap
}

// OwnStream returns the stream that runs beside the caller's.
func (e *Executor) OwnStream() shmem.Stream { return e.tiled.branch.Stream }

// join has stream follow what was started beside it.
func (e *Executor) join(stream shmem.Stream) error {
	if e.tiled.branch == nil {
		return nil
	}
	capture, err := e.tiled.branch.Join(stream)
	if err != nil || capture == 0 || capture == e.tiled.settled || !e.pulls() {
		return err
	}
	// Any replay may follow an eager dispatch whose rows are still being pulled.
	e.tiled.settled = capture
	return e.tiled.settle.LaunchEarlyLean(stream, 1, int(e.geometry.WaveSize))
}

// Settle implements plan.Executor.
func (e *Executor) Settle() error {
	if e.tiled.branch == nil { // New has failed to make it, and closes the exchange
		return nil
	}
	return e.tiled.branch.Sync()
}

// SettleOn implements plan.Executor.
func (e *Executor) SettleOn(stream shmem.Stream) error { return e.tiled.branch.SyncFork(stream) }

// offerLike returns the kernel that scans as the given one does, and leaves its rows to be pulled.
func (e *Executor) offerLike(kernel *hip.Call[abi.DispatchArgs]) *hip.Call[abi.DispatchArgs] {
	switch kernel {
	case &e.smallDispatch:
		return &e.tiled.smallOffer
	case &e.largeDispatch:
		return &e.tiled.largeOffer
	}
	return &e.tiled.offer
}

// pullingDispatch leaves the rows where they are. Its receive is only the counting.
func (e *Executor) pullingDispatch(stream shmem.Stream, call *plan.Dispatch, phases uint32) (err error) {
	if phases&abi.PhaseSend != 0 {
		err = e.launchDispatch(stream, call, abi.PhaseSend, e.workgroups.waiting())
	}
	if err != nil || phases&abi.PhaseReceive == 0 {
		return err
	}
	args := &e.tiled.list.Args.Call
	args.Phases, args.Load, args.Counts = abi.PhaseReceive, address(call.Load), address(call.Counts)
	// The peers' batches are unknown, so this PE's own stands for them.
	shape := plan.BatchShape{Tokens: e.sentBytes / e.RowBytes, Choices: e.TopK}
	return e.tiled.list.LaunchEarly(stream, e.workgroupsForChoices(shape), e.threads())
}

// OpenTiles implements plan.Executor. One workgroup on the caller's stream pulls rows until the others have
// started. So the experts' kernels cannot keep those out, and nothing depends on two streams running at once.
func (e *Executor) OpenTiles(stream shmem.Stream) error {
	if !e.Overlaps() {
		return e.tiled.clear.LaunchEarly(stream, 1, e.threads())
	}
	pull, branch := &e.tiled.pull, e.tiled.branch
	if !e.pulls() {
		waves := e.PEs * plan.CeilDiv(e.MaxTokens, mostSmallTokens)
		if err := e.tiled.address.LaunchEarlyLean(stream, 1, e.threadsFor(waves)); err != nil || !e.Overlap().Signals {
			return err
		}
		return branch.Fork(stream)
	}
	if err := branch.Fork(stream); err != nil {
		return err
	}
	workgroups := e.workgroups.Beside(e.HostHeap)
	pull.Args.Gates = 0
	if err := pull.Launch(branch.Stream, workgroups); err != nil {
		return err
	}
	pull.Args.Gates = uint32(workgroups)
	return pull.Launch(stream, 1)
}

func (e *Executor) setTiledArgs(args *abi.TiledCombineArgs, call *plan.Combine) {
	// The wait keeps the kernel from launching the next one early, which would take the experts' multiprocessors.
	args.Call, args.Beside = *e.setCombineArgs(call, abi.PhaseSend|abi.PhaseAwait, 1), 0
	args.Done = abi.Done{Counters: args.Tiling.Done, Threshold: uint32(call.Done.Threshold), Rows: uint32(e.Alignment)}
	if call.Done.Counters.Len() != 0 {
		perExpert, _ := e.DoneCounters(int(args.Call.Context.Me), call.Done.Rows)
		args.Done.Counters, args.Done.Rows, args.Done.PerExpert = address(call.Done.Counters), uint32(call.Done.Rows), uint32(perExpert)
	}
}

// AwaitTiles implements plan.Executor.
func (e *Executor) AwaitTiles(stream shmem.Stream, shape plan.BatchShape, done plan.Done) error {
	e.setTiledArgs(e.tiled.await.Args, &plan.Combine{BatchShape: shape, Done: done})
	return cmp.Or(e.join(stream), e.tiled.await.LaunchEarlyLean(stream, 1, e.threadsForItems(e.Experts)))
}

// tiledCombine sends beside the experts if they signal through the lane's counters, and if that can gain anything.
func (e *Executor) tiledCombine(stream shmem.Stream, call *plan.Combine, phases uint32) (err error) {
	if call.Scattered && !e.Overlap().Signals {
		return e.storedCombine(stream, call, phases)
	}
	kernel, workgroups, threads := &e.tiled.copy, e.workgroups.Beside(e.HostHeap), e.threads()
	beside := call.Done.Threshold != 0 && call.Done.Counters.Len() == 0 && e.tiled.branch != nil
	if beside {
		if beside, err = e.tiled.branch.IsForkOf(stream); err != nil {
			return err
		}
	}
	// All workgroups but the first bring an inbox in host memory to the device, as it fills.
	fetches := beside && call.Scattered && e.HostHeap && workgroups > 1 && phases == plan.BothPhases
	if call.Scattered {
		if kernel = &e.tiled.scattered; !fetches {
			workgroups, threads = 1, e.threadsForItems(plan.OnlyIf(!beside && call.Done.Threshold != 0, e.Experts))
		}
	}
	e.setTiledArgs(kernel.Args, call)
	args := &kernel.Args.Call
	if !call.Scattered && args.Results == 0 {
		e.pushOwnResults(args)
	}
	if kernel.Args.Beside = plan.Bit(beside); beside {
		err = cmp.Or(kernel.LaunchLean(e.tiled.branch.Stream, workgroups, threads), e.join(stream))
	} else {
		err = cmp.Or(e.join(stream), kernel.LaunchLean(stream, workgroups, threads))
	}
	if err != nil || phases&abi.PhaseReceive == 0 {
		return err
	}
	receive := *call
	if receive.Scattered, receive.Done = false, (plan.Done{}); fetches {
		return e.sumFetched(stream, &receive)
	}
	return e.Combine(stream, receive, abi.PhaseReceive)
}

// storedCombine has nothing to move, so its send is that of a combine whose results are pulled.
func (e *Executor) storedCombine(stream shmem.Stream, call *plan.Combine, phases uint32) error {
	err := e.join(stream)
	if err == nil && call.Done.Threshold != 0 {
		err = e.AwaitTiles(stream, call.BatchShape, call.Done)
	}
	if err != nil {
		return err
	}
	return e.combineInLaunches(stream, call, phases)
}

// sumFetched is a receive that reads the inbox's copy on the device. Every flag has come, so it waits for nothing.
func (e *Executor) sumFetched(stream shmem.Stream, call *plan.Combine) error {
	workgroups, kernel := e.workgroups.working(), &e.combine
	args := *e.setCombineArgs(call, abi.PhaseReceive, workgroups)
	if call.Biased() {
		kernel = &e.biasedCombine
	}
	*kernel.Args = args
	kernel.Args.Slot.Inbox = e.tiled.scattered.Args.Tiling.Fetched - args.Context.Heaps[args.Context.Me]
	defer func() { kernel.Args.Slot.Inbox = args.Slot.Inbox }()
	return kernel.Launch(stream, workgroups)
}
