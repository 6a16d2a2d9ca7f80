package gpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

// Dispatch is one launch, unless it pays to wait apart.
func (e *Executor) Dispatch(stream shmem.Stream, call plan.Dispatch, phases uint32) (err error) {
	if phases&abi.PhaseSend != 0 {
		e.sentBytes = call.Tokens * e.RowBytes
		if err := e.join(stream); err != nil {
			return err
		}
	}
	// The peers' batches are unknown, so this PE's own stands for them.
	switch {
	case e.Elastic:
		return e.elasticDispatch(stream, &call, phases)
	case e.pulls():
		return e.pullingDispatch(stream, &call, phases)
	case !e.waitsApart(e.sentBytes), e.ByExpert && !e.isSmall(0):
		return e.launchDispatch(stream, &call, phases, e.waitingDispatchers())
	case !e.ByExpert, phases == abi.PhaseSend: // by rank only one workgroup receives
		return e.sendWidely(stream, &call, phases)
	case phases == plan.BothPhases:
		err = e.sendWidely(stream, &call, abi.PhaseSend)
	}
	receive := plan.Dispatch{BatchShape: plan.BatchShape{Choices: e.TopK}, Totals: call.Totals}
	if err == nil {
		err = e.launchDispatch(stream, &receive, abi.PhaseAwait, 1)
	}
	if err == nil {
		err = e.launchDispatch(stream, &receive, abi.PhaseReceive, e.workgroups.working())
	}
	return err
}

// sendWidely waits for the last batch's release in a launch of its own, so that the send may use more workgroups.
func (e *Executor) sendWidely(stream shmem.Stream, call *plan.Dispatch, phases uint32) error {
	// The workgroups of a large batch by expert wait for each other, so they cannot be more.
	if phases == abi.PhaseReceive || e.ByExpert && !e.isSmall(call.Tokens) {
		return e.launchDispatch(stream, call, phases, e.waitingDispatchers())
	}
	if err := e.Control(stream, plan.Control{Op: abi.ControlRelease}); err != nil {
		return err
	}
	return e.launchDispatch(stream, call, phases, e.workgroups.working())
}

// waitingDispatchers returns the workgroups of a dispatch that waits for peers.
func (e *Executor) waitingDispatchers() int {
	if e.ByExpert {
		return e.readers(e.workgroups.waiting())
	}
	return e.workgroups.waiting()
}

func (e *Executor) mayPackRows(tokens int) bool {
	return e.StagesRows && int64(tokens)*int64(e.RowBytes) >= e.crossover
}

// isSmall says whether a batch by expert suits kernels/src/moe/small_batch.h.
func (e *Executor) isSmall(tokens int) bool {
	return plan.CeilDiv(tokens, 32)*(e.Experts+e.PEs) <= abi.SmallBatchWords && tokens <= mostSmallTokens && !e.mayPackRows(tokens)
}

// countsWaitNs weighs a wait for the peers' counts against the copy that they would save.
func (e *Executor) countsWaitNs(tokens int, phases uint32) uint32 {
	switch bytes := tokens * e.RowBytes; {
	case !e.ByExpert || e.Maskable || e.pulls() || bytes < e.LeastDirectBytes:
		return 0
	case phases == plan.BothPhases:
		return abi.AlwaysWait
	case e.mayPackRows(tokens):
		return 0
	default:
		return uint32(min(bytes/copyBytesPerNs, longestCountsWaitNs))
	}
}

func (e *Executor) setDispatchArgs(call *plan.Dispatch, phases uint32, workgroups int) *abi.DispatchArgs {
	// The bulk copy unit is quickest on whole rows. Only quantising gains by more waves, and
	// then it is best to leave a third of them free.
	fragments, leastBytes := 1, 4096
	if e.ByExpert {
		leastBytes = 2048
	}
	if e.Format.Quantizes() {
		fragments = e.fragmentsEach(workgroups, call.Tokens*3/2, e.InputBytes, leastBytes)
	}
	args := e.dispatch.Args
	args.Rows, args.Scales, args.Weights = address(call.Rows), address(call.Scales), address(call.Weights)
	args.IDs, args.ShownIDs, args.Load, args.Counts = idsOf(call.IDs), idsOf(call.ShownIDs), address(call.Load), address(call.Counts)
	args.Tokens, args.Choices, args.ChoiceReciprocal = uint32(call.Tokens), uint32(call.Choices), uint32(plan.CeilDiv(1<<31, call.Choices))
	args.Phases, args.Rejected, args.Tag = phases, plan.Bit(call.Rejected), call.Tag
	args.Send = e.cutForTiles(e.InputBytes, e.Format.Quantizes(), fragments)
	args.FirstSpan, args.CountsWaitNs = 0, e.countsWaitNs(call.Tokens, phases)
	return args
}

// launchDispatch chooses the kernel, and no more workgroups and waves than have work.
func (e *Executor) launchDispatch(stream shmem.Stream, call *plan.Dispatch, phases uint32, workgroups int) error {
	args, tokens, waves := e.setDispatchArgs(call, phases, workgroups), call.Tokens, e.waves()
	fragments := tokens * int(args.Send.Count)
	if !e.ByExpert || (phases == abi.PhaseSend && e.isSmall(tokens)) {
		workgroups = max(1, min(workgroups, fragments))
	}
	idsInVectors := (args.IDs.Words|uint64(4*call.Choices<<args.IDs.Wide))%16 == 0
	kernel := &e.dispatch
	switch {
	case e.mayPackRows(tokens):
		kernel = &e.packetDispatch
	case e.ByExpert && e.isSmall(tokens):
		kernel = &e.smallDispatch
		if phases == abi.PhaseAwait {
			waves = 1
		} else if phases&abi.PhaseSend != 0 && 3*fragments <= workgroups*waves {
			waves = 2 * waves / 3
		}
	case e.ByExpert:
		if tokens >= leastLargeTokens && idsInVectors {
			kernel = &e.largeDispatch
		}
	case tokens >= leastLargeTokens:
		// The rest of the ids are scanned while a fragment from every wave is on its way.
		args.FirstSpan = uint32(size.RoundUp(max(workgroups*waves/int(args.Send.Count), tokens/6), 64))
	case e.hostReaders != 0: // the small kernel has every wave poll the heap, which is slow in host memory
	case idsInVectors && tokens > 0 && max(tokens, e.PEs) <= int(e.geometry.WaveSize) && fragments+tokens <= workgroups*waves:
		kernel, waves = &e.smallDispatch, plan.CeilDiv(fragments+tokens, workgroups)+2
	case 3*fragments <= workgroups*waves:
		waves = 2 * waves / 3
	}
	if e.pulls() {
		kernel = e.offerLike(kernel)
	}
	if kernel.Args != args {
		*kernel.Args = *args
	}
	if phases&abi.PhaseSend != 0 && e.waitsApart(e.sentBytes) {
		return kernel.Launch(stream, workgroups)
	}
	return kernel.LaunchEarly(stream, workgroups, e.threadsFor(waves))
}
