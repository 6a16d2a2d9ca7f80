package dispatch

import (
	"cmp"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

// gpuLane launches the kernels in kernels/src.
type gpuLane struct {
	*plan
	geometry           abi.Geometry
	policy             *workgroupPolicy
	combinesAlone      bool // with one workgroup
	stamp, keptWeights uint64
	dispatchCall       hip.Call[abi.DispatchArgs]
	specialCall        hip.Call[abi.DispatchArgs] // for few tokens by rank, or many by expert
	combineCall        hip.Call[abi.CombineArgs]
	passCall, packCall hip.Call[abi.PassArgs]
}

func newGPULane(ex *Exchange, at abi.Lane) *gpuLane {
	p := ex.plan
	shape, variant, special := p.shape(ex.info.Threshold), "rank", "dispatch_rank_few"
	if p.byExpert {
		variant, special = "expert", "dispatch_expert_many"
	}
	combineVariant := variant + "_fp8"
	if p.packets {
		variant += "_packets"
	}
	if p.Results != FP8 {
		combineVariant = variant
	}
	context := ex.gpu.Context
	context.TimeoutNs, context.Reporter = uint64(patience(ex.info)), ex.reports.Reporter
	l := &gpuLane{
		plan: p, geometry: ex.gpu.Geometry, policy: &ex.workgroups,
		combinesAlone: !ex.workgroups.explicit && p.packets && ex.info.HostHeap,
		stamp:         p.routingStamp(ex.info.Me), keptWeights: at.Weights,
		dispatchCall: hip.NewCall[abi.DispatchArgs](ex.gpu.Kernels["dispatch_"+variant]),
		specialCall:  hip.NewCall[abi.DispatchArgs](ex.gpu.Kernels[special]),
		combineCall:  hip.NewCall[abi.CombineArgs](ex.gpu.Kernels["combine_"+combineVariant]),
		passCall:     hip.NewCall[abi.PassArgs](ex.gpu.Kernels["pass"]),
		packCall:     hip.NewCall[abi.PassArgs](ex.gpu.Kernels["pack"]),
	}
	*l.dispatchCall.Args = abi.DispatchArgs{
		Shape: shape, Lane: at, Reporter: ex.reports.Reporter, Context: context,
		Expand: l.cutForTiles(l.rowBytes, false, 1),
	}
	*l.combineCall.Args = abi.CombineArgs{Shape: shape, Lane: at, Reporter: ex.reports.Reporter, Context: context}
	*l.passCall.Args = abi.PassArgs{
		ByExpert: uint32(one(p.byExpert)), KeptBytes: uint32(p.keptBytes),
		Shape: shape, Lane: at, Reporter: ex.reports.Reporter, Context: context,
	}
	*l.packCall.Args = *l.passCall.Args
	return l
}

func (l *gpuLane) workgroups() int { return l.policy.waiting() }

// A waiting workgroup's looks at a heap in host memory queue up in front of the
// engine's copies. One fills that link, and 16 make the combine several times slower.
func (l *gpuLane) combineWorkgroups() int {
	if l.combinesAlone {
		return 1
	}
	return l.workgroups()
}

// waves returns the most in a workgroup.
func (l *gpuLane) waves() int { return int(l.geometry.Threads / l.geometry.WaveSize) }

// devicePtr is 0 for an empty buffer, which kernels take as missing.
func devicePtr(b shmem.Buffer) uint64 { return uint64(b.DevicePtr()) * uint64(one(b.Len() > 0)) }

func (ids idArray) onDevice() abi.IDs {
	return abi.IDs{Words: devicePtr(ids.words), Wide: uint32(one(ids.wide))}
}

func (f form) setIn(shape *abi.Shape) (tokens uint32) {
	shape.Choices, shape.ChoiceReciprocal = uint32(f.choices), uint32(ceilDiv(1<<31, max(f.choices, 1)))
	return uint32(f.tokens)
}

// cutForTiles cuts a row into about wanted pieces, or more if they would not fit a tile.
func (l *gpuLane) cutForTiles(rowBytes int, quantize bool, wanted int) abi.Pieces {
	unit := 128
	if quantize {
		unit = 4 * 2 * abi.ScaleGroup // so that a piece's scales are a multiple of 16 bytes
	}
	for ; ; wanted++ {
		bytes := size.RoundUp(ceilDiv(rowBytes, wanted), unit)
		count := ceilDiv(rowBytes, bytes)
		scaleBytes := size.RoundUp(ceilDiv(l.scaleBytes, count), 16)
		if quantize {
			scaleBytes = bytes / (2 * abi.ScaleGroup) * 4
		}
		if bytes+scaleBytes <= int(l.geometry.TileBytes) {
			return abi.Pieces{Count: uint32(count), Bytes: uint32(bytes), ScaleBytes: uint32(scaleBytes)}
		}
	}
}

// piecesEach returns into how many pieces, of at least leastBytes, to cut each
// token's row so that every wave has work.
func (l *gpuLane) piecesEach(workgroups, tokens, rowBytes, leastBytes int) int {
	return max(1, min(workgroups*l.waves()/max(tokens, 1), rowBytes/leastBytes))
}

func (l *gpuLane) setDispatchArgs(out *outgoing, phases uint32) *abi.DispatchArgs {
	// The bulk copy unit is quickest on whole rows. Only quantising gains by more
	// waves, and then it is best to leave a third of them free.
	pieces := 1
	if l.Rows == FP8 {
		pieces = l.piecesEach(l.workgroups(), out.tokens*3/2, l.inputBytes, 4096)
	}
	args := l.dispatchCall.Args
	args.Rows, args.Scales, args.Weights, args.Load = devicePtr(out.rows), devicePtr(out.scales), devicePtr(out.weights), devicePtr(out.load)
	args.IDs, args.Cargo = out.ids.onDevice(), out.cargo.onDevice()
	args.Tokens, args.Phases, args.Refused = out.setIn(&args.Shape), phases, uint32(one(out.refused))
	args.Send = l.cutForTiles(l.inputBytes, l.Rows == FP8, pieces)
	return args
}

// A kernel keeps its books on other threads than the 64 that may wait for PEs.
const leastThreads = 2 * abi.MaxNearPEs

// threadsFor returns a workgroup of about that many waves. Idle ones would only lengthen the launch and every barrier.
func (l *gpuLane) threadsFor(waves int) int {
	return min(int(l.geometry.Threads), max(leastThreads, waves*int(l.geometry.WaveSize)))
}

func (l *gpuLane) dispatch(stream shmem.Stream, out outgoing, phases uint32) error {
	// From this many tokens on, the scan takes long enough to matter.
	const manyTokens = 1024
	args, workgroups := l.setDispatchArgs(&out, phases), l.workgroups()
	waveSize, waves := int(l.geometry.WaveSize), l.waves()
	pieces := out.tokens * int(args.Send.Count)
	if !l.byExpert {
		workgroups = max(1, min(workgroups, pieces))
	}
	idsInVectors := (args.IDs.Words|uint64(4*out.choices<<args.IDs.Wide))%16 == 0
	call := &l.dispatchCall
	switch args.FirstSpan = 0; {
	case l.packets:
	case l.byExpert:
		if out.tokens >= manyTokens && idsInVectors {
			call = &l.specialCall
		}
	case out.tokens >= manyTokens:
		// The rest is scanned while a piece from every wave is on its way.
		args.FirstSpan = uint32(size.RoundUp(max(workgroups*waves/int(args.Send.Count), out.tokens/6), 64))
	case idsInVectors && out.tokens > 0 && max(out.tokens, l.pes) <= waveSize && pieces+out.tokens <= workgroups*waves:
		call, waves = &l.specialCall, ceilDiv(pieces+out.tokens, workgroups)+2
	case 3*pieces <= workgroups*waves:
		waves = 2 * waves / 3
	}
	if call.Args != args {
		*call.Args = *args
	}
	return call.LaunchEarly(stream, workgroups, l.threadsFor(waves))
}

func (l *gpuLane) setCombineArgs(f form, weights, out shmem.Buffer, phases uint32) *abi.CombineArgs {
	// With less output than this, short pieces even out the waves, and it pays to spare the cache.
	const smallBytes = 8 << 20
	workgroups, step := l.combineWorkgroups(), 16*int(l.geometry.WaveSize)<<one(l.Results == FP8)
	bytes := size.RoundUp(ceilDiv(l.outputBytes, l.piecesEach(workgroups, 3*f.tokens, l.outputBytes, step)), step)
	small := f.tokens*l.outputBytes < smallBytes
	if small {
		bytes = min(bytes, 2*step)
	}
	args := l.combineCall.Args
	args.Out, args.Weights = devicePtr(out), cmp.Or(devicePtr(weights), l.keptWeights)
	args.Tokens, args.Phases, args.Evict = f.setIn(&args.Shape), phases, uint32(one(small))
	args.Sum = abi.Pieces{Count: uint32(ceilDiv(l.outputBytes, bytes)), Bytes: uint32(bytes)}
	args.Direct = uint32(one(bytes == 2*step && f.tokens*int(args.Sum.Count) <= workgroups*l.waves()))
	return args
}

func (l *gpuLane) combine(stream shmem.Stream, f form, weights, out shmem.Buffer, phases uint32) error {
	args := l.setCombineArgs(f, weights, out, phases)
	workgroups, threads := l.combineWorkgroups(), int(l.geometry.Threads)
	if !l.packets || phases == abi.PhaseReceive {
		pieces := f.tokens * int(args.Sum.Count) * one(phases != abi.PhaseSend)
		workgroups = max(1, min(workgroups, pieces))
		threads = l.threadsFor(ceilDiv(pieces, workgroups) + 1) // the last wave keeps the books
	}
	return l.combineCall.LaunchEarlyLean(stream, workgroups, threads)
}

func (l *gpuLane) pass(stream shmem.Stream, p pass) error {
	call := &l.passCall
	if p.op == abi.PassCollect && l.Results == FP8 {
		call = &l.packCall
	}
	args := call.Args
	args.Op, args.Tokens, args.Stamp = p.op, p.setIn(&args.Shape), l.stamp^uint64(p.word())
	args.IDs, args.Table, args.Load = p.ids.onDevice(), devicePtr(p.table), devicePtr(p.load)
	args.Logical, args.Width, args.Scales = uint32(p.logical), uint32(p.width), p.scales
	args.Flat = abi.Flat{
		Rows: devicePtr(p.flat.rows), Scales: devicePtr(p.flat.scales), IDs: devicePtr(p.flat.ids),
		Weights: devicePtr(p.flat.weights), Sources: devicePtr(p.flat.sources),
		Capacity: uint32(p.flat.capacity), Compact: uint32(one(p.flat.compact)),
	}
	workgroups, threads := l.workgroups(), int(l.geometry.Threads)
	switch p.op {
	case abi.PassSave, abi.PassReopen, abi.PassResume:
		workgroups = 1
	case abi.PassPlace, abi.PassFilter, abi.PassMask, abi.PassRepeat, abi.PassSumWeights:
		workgroups = max(1, min(workgroups, ceilDiv(p.tokens*max(p.choices, l.TopK), threads)))
	}
	return call.LaunchEarly(stream, workgroups, threads)
}
