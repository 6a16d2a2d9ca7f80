package dispatch

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

func (l *gpuLane) setDispatchArgs(out *outgoing, phases uint32, workgroups int) *abi.DispatchArgs {
	// The bulk copy unit is quickest on whole rows. Only quantising gains by more
	// waves, and then it is best to leave a third of them free.
	pieces := 1
	if l.Rows == FP8 {
		pieces = l.piecesEach(workgroups, out.tokens*3/2, l.inputBytes, 4096>>one(l.byExpert))
	}
	args := l.dispatchCall.Args
	args.Rows, args.Scales, args.Weights, args.Load = devicePtr(out.rows), devicePtr(out.scales), devicePtr(out.weights), devicePtr(out.load)
	args.IDs, args.Metadata, args.Counts = out.ids.onDevice(), out.metadata.onDevice(), devicePtr(out.counts)
	args.Tokens, args.Phases, args.Refused = out.setIn(&args.Shape), phases, uint32(one(out.refused))
	args.Send = l.cutForTiles(l.inputBytes, l.Rows == FP8, pieces)
	args.Tag, args.FirstSpan, args.CountsWaitNs = out.tag, 0, l.countsWaitNs(out.tokens, phases)
	return args
}

// Fewer bytes of rows than this are copied sooner than counts can cross and come back.
const leastDirectBytes = 160 << 10

// countsWaitNs weighs a wait for the peers' counts against the copy that they would save.
func (l *gpuLane) countsWaitNs(tokens int, phases uint32) uint32 {
	// A send on its own waits about as long as the copy would take, and never long.
	const bytesPerNs, longestNs = 128, 20000
	bytes := tokens * l.rowBytes
	switch {
	case !l.byExpert || l.Maskable || bytes < l.leastDirectBytes:
		return 0
	case phases == bothPhases:
		return abi.AlwaysWait
	case l.mayPackRows(tokens):
		return 0
	}
	return uint32(min(bytes/bytesPerNs, longestNs))
}

// isSmall says whether a batch by expert suits kernels/src/moe/small_batch.h.
func (l *gpuLane) isSmall(tokens int) bool {
	const mostTokens = 256
	return ceilDiv(tokens, 32)*(l.Experts+l.pes) <= abi.SmallBatchWords && tokens <= mostTokens && !l.mayPackRows(tokens)
}

func (l *gpuLane) dispatch(stream shmem.Stream, out outgoing, phases uint32) (err error) {
	if phases&abi.PhaseSend != 0 {
		l.sentBytes = out.tokens * l.rowBytes
	}
	// The peers' batches are unknown, so this PE's own stands for them.
	switch {
	case !l.awaitsApart(l.sentBytes), l.byExpert && !l.isSmall(0):
		return l.launchDispatch(stream, &out, phases, l.waitingFor())
	case !l.byExpert, phases == abi.PhaseSend: // by rank one workgroup receives
		return l.sendWidely(stream, &out, phases)
	case phases == bothPhases:
		err = l.sendWidely(stream, &out, abi.PhaseSend)
	}
	none := outgoing{form: form{0, l.TopK}, totals: out.totals}
	if err == nil {
		err = l.launchDispatch(stream, &none, abi.PhaseAwait, 1)
	}
	if err == nil {
		err = l.launchDispatch(stream, &none, abi.PhaseReceive, l.policy.working())
	}
	return err
}

func (l *gpuLane) mayPackRows(tokens int) bool { return int64(tokens)*int64(l.rowBytes) >= l.crossover }

// waitingFor returns the workgroups of a dispatch that waits for peers.
func (l *gpuLane) waitingFor() int {
	if l.byExpert {
		return l.readers(l.policy.waiting())
	}
	return l.policy.waiting()
}

// sendWidely leaves the wait for the last batch's release to a pass, so that the send may use more workgroups.
func (l *gpuLane) sendWidely(stream shmem.Stream, out *outgoing, phases uint32) error {
	// The workgroups of a large batch by expert wait for each other.
	if phases == abi.PhaseReceive || l.byExpert && !l.isSmall(out.tokens) {
		return l.launchDispatch(stream, out, phases, l.waitingFor())
	}
	if err := l.pass(stream, pass{op: abi.PassRelease}); err != nil {
		return err
	}
	return l.launchDispatch(stream, out, phases, l.policy.working())
}

func (l *gpuLane) launchDispatch(stream shmem.Stream, out *outgoing, phases uint32, workgroups int) error {
	// From this many tokens on, the scan takes long enough to matter.
	const manyTokens = 1024
	args := l.setDispatchArgs(out, phases, workgroups)
	waveSize, waves := int(l.geometry.WaveSize), l.waves()
	pieces := out.tokens * int(args.Send.Count)
	if !l.byExpert || (phases == abi.PhaseSend && l.isSmall(out.tokens)) {
		workgroups = max(1, min(workgroups, pieces))
	}
	idsInVectors := (args.IDs.Words|uint64(4*out.choices<<args.IDs.Wide))%16 == 0
	call := &l.dispatchCall
	switch {
	case l.mayPackRows(out.tokens):
		call = &l.packetsCall
	case l.byExpert && l.isSmall(out.tokens):
		call = &l.smallCall
		if phases == abi.PhaseAwait {
			waves = 1
		} else if phases&abi.PhaseSend != 0 && 3*pieces <= workgroups*waves {
			waves = 2 * waves / 3
		}
	case l.byExpert:
		if out.tokens >= manyTokens && idsInVectors {
			call = &l.largeCall
		}
	case out.tokens >= manyTokens:
		// The rest is scanned while a piece from every wave is on its way.
		args.FirstSpan = uint32(size.RoundUp(max(workgroups*waves/int(args.Send.Count), out.tokens/6), 64))
	case l.hostReaders != 0: // the kernel for few tokens has every wave look at the heap
	case idsInVectors && out.tokens > 0 && max(out.tokens, l.pes) <= waveSize && pieces+out.tokens <= workgroups*waves:
		call, waves = &l.smallCall, ceilDiv(pieces+out.tokens, workgroups)+2
	case 3*pieces <= workgroups*waves:
		waves = 2 * waves / 3
	}
	if call.Args != args {
		*call.Args = *args
	}
	if phases&abi.PhaseSend != 0 && l.awaitsApart(l.sentBytes) {
		return call.Launch(stream, workgroups)
	}
	return call.LaunchEarly(stream, workgroups, l.threadsFor(waves))
}
