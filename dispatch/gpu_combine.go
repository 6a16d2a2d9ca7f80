package dispatch

import (
	"cmp"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

// cutResults cuts a result into as few pieces as fit a tile.
func (l *gpuLane) cutResults() abi.Pieces {
	const unit = 128
	count := ceilDiv(l.resultBytes, int(l.geometry.TileBytes)/unit*unit)
	bytes := size.RoundUp(ceilDiv(l.resultBytes, count), unit)
	return abi.Pieces{Count: uint32(ceilDiv(l.resultBytes, bytes)), Bytes: uint32(bytes)}
}

// setSum cuts the tokens' outputs into pieces for that many waves.
func (l *gpuLane) setSum(args *abi.CombineArgs, tokens, workgroups int) {
	// With less output than this, it pays to spare the cache.
	const smallBytes = 8 << 20
	// With fewer pieces than this for each wave, sharing them out costs more than it evens out.
	const manyPieces = 12
	step, waves, small := 16*int(l.geometry.WaveSize)<<one(l.Results == FP8), workgroups*l.waves(), tokens*l.outputBytes < smallBytes
	// Short pieces even out the waves, and have neighbours read the same pages of memory together.
	bytes := size.RoundUp(ceilDiv(l.outputBytes, l.piecesEach(workgroups, 3*tokens, l.outputBytes, step)), step)
	bytes = min(bytes, 4*step>>one(small))
	// One longer piece for every wave is better than a second piece for some.
	if each := waves / max(tokens, 1); 2*each > l.outputBytes/bytes {
		bytes = max(bytes, size.RoundUp(ceilDiv(l.outputBytes, each), step))
	}
	args.Sum = abi.Pieces{Count: uint32(ceilDiv(l.outputBytes, bytes)), Bytes: uint32(bytes)}
	pieces := tokens * int(args.Sum.Count)
	args.Evict, args.Direct = uint32(one(small)), uint32(one(bytes == 2*step && pieces <= waves))
	args.SharesOut = uint32(one(args.Phases&abi.PhaseReceive != 0 && pieces > manyPieces*waves))
}

func (l *gpuLane) setCombineArgs(r *returning, phases uint32, workgroups int) *abi.CombineArgs {
	args := l.combineCall.Args
	args.Out, args.Weights = devicePtr(r.out), cmp.Or(devicePtr(r.weights), l.keptWeights)
	args.Results, args.ResultRows = devicePtr(r.results), uint32(min(r.results.Len()/int64(l.resultBytes), int64(l.capacity)))
	args.IDs, args.Indirect = r.ids.onDevice(), uint32(one(r.indirect))
	args.Tokens, args.Phases = r.setIn(&args.Shape), phases
	l.setSum(args, r.tokens, workgroups)
	return args
}

func (l *gpuLane) combine(stream shmem.Stream, r returning, phases uint32) (err error) {
	switch {
	case phases == abi.PhaseSend:
		return l.launchCombine(stream, &r, phases, l.policy.working())
	case !l.awaitsApart(r.tokens * l.rowBytes):
		return l.launchCombine(stream, &r, phases, l.policy.waiting())
	}
	if phases&abi.PhaseSend != 0 && l.movesResults(&r) {
		err, phases = l.launchCombine(stream, &r, abi.PhaseSend, l.policy.working()), abi.PhaseReceive
	}
	if err == nil {
		err = l.launchCombine(stream, &r, phases&abi.PhaseSend|abi.PhaseAwait, 1)
	}
	if err == nil {
		err = l.launchCombine(stream, &r, abi.PhaseReceive, l.policy.working())
	}
	return err
}

// The peers' batches decide how many results leave, so only the bound is known here.
func (l *gpuLane) mayPackResults() bool {
	return int64(l.mostResultRows())*int64(l.resultBytes) >= l.crossover
}

// movesResults says whether a send may have rows for its waves to copy.
func (l *gpuLane) movesResults(r *returning) bool {
	return r.results.Len() != 0 || (l.stagedResults != 0 && l.mayPackResults())
}

func (l *gpuLane) launchCombine(stream shmem.Stream, r *returning, phases uint32, workgroups int) error {
	workgroups = l.readers(workgroups)
	args, call, threads := l.setCombineArgs(r, phases, workgroups), &l.combineCall, int(l.geometry.Threads)
	sends := phases&abi.PhaseSend != 0
	if !sends || !l.movesResults(r) {
		pieces := r.tokens * int(args.Sum.Count) * one(phases&abi.PhaseReceive != 0)
		workgroups = max(1, min(workgroups, pieces))
		threads = l.threadsFor(ceilDiv(pieces, workgroups) + 1) // the last wave keeps the books
	}
	// The pushing kernel also spares the link to a heap in host memory while it waits.
	if sends && l.movesResults(r) || l.mayPackResults() && (sends || l.hostReaders != 0) {
		call = &l.pushCall
		*call.Args = *args
	}
	if sends && l.movesResults(r) && l.awaitsApart(r.tokens*l.rowBytes) {
		return call.Launch(stream, workgroups)
	}
	return call.LaunchEarlyLean(stream, workgroups, threads)
}
