package dispatch

import (
	"slices"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

// gpuLane launches the kernels in kernels/src.
type gpuLane struct {
	*plan
	geometry           abi.Geometry
	policy             *workgroupPolicy
	crossover          int64 // no shorter segment goes as packets
	hostReaders        int   // workgroups that fill the link to a heap in host memory, or 0 if it is not there
	sentBytes          int   // of the rows of the last batch
	leastDirectBytes   int
	stamp, keptWeights uint64

	// Each kind of batch has a kernel of its own, which keeps the short paths short.
	dispatchCall, packetsCall hip.Call[abi.DispatchArgs]
	smallCall, largeCall      hip.Call[abi.DispatchArgs]
	combineCall, pushCall     hip.Call[abi.CombineArgs]
	passCall, packCall        hip.Call[abi.PassArgs]
}

// kernelNames has the kernels that differ between the two protocols.
type kernelNames struct{ dispatch, packets, small, large, combine, push, pushPackets, packed string }

var (
	rankKernels = kernelNames{
		dispatch: "dispatch_rank", packets: "dispatch_rank_packets", small: "dispatch_rank_few", large: "dispatch_rank",
		combine: "combine_rank", push: "combine_rank_push", pushPackets: "combine_rank_packets", packed: "combine_rank_fp8",
	}
	expertKernels = kernelNames{
		dispatch: "dispatch_expert", packets: "dispatch_expert_packets", small: "dispatch_expert_small", large: "dispatch_expert_many",
		combine: "combine_expert", push: "combine_expert_push", pushPackets: "combine_expert_packets", packed: "combine_expert_fp8",
	}
)

func newGPULane(ex *Exchange, at abi.Lane) *gpuLane {
	p, names, kernels := ex.plan, rankKernels, ex.gpu.Kernels
	if p.byExpert {
		names = expertKernels
	}
	if int64(p.mostResultRows())*int64(p.resultBytes) >= ex.info.LeastCrossover() {
		names.push = names.pushPackets
	}
	if p.Results == FP8 {
		names.combine, names.push = names.packed, names.packed
	}
	shape, context, chunk := p.shape(), ex.gpu.Context, firstChunkBytes(ex.info)
	shape.ChunkRows, shape.ResultChunkRows = uint32(rowsToReach(chunk, p.rowBytes)), uint32(rowsToReach(chunk, p.resultBytes))
	context.TimeoutNs, context.FaultSink = uint64(waitTimeout(ex.info)), ex.reports.FaultSink
	l := &gpuLane{
		plan: p, geometry: ex.gpu.Geometry, policy: &ex.workgroups, crossover: ex.info.LeastCrossover(), hostReaders: ceilDiv(2, ex.gpu.Sharers) * one(ex.info.HostHeap),
		stamp: p.routingStamp(ex.info.Me), keptWeights: at.Weights, leastDirectBytes: leastDirectBytes,
		dispatchCall: hip.NewCall[abi.DispatchArgs](kernels[names.dispatch]),
		packetsCall:  hip.NewCall[abi.DispatchArgs](kernels[names.packets]),
		smallCall:    hip.NewCall[abi.DispatchArgs](kernels[names.small]),
		largeCall:    hip.NewCall[abi.DispatchArgs](kernels[names.large]),
		combineCall:  hip.NewCall[abi.CombineArgs](kernels[names.combine]),
		pushCall:     hip.NewCall[abi.CombineArgs](kernels[names.push]),
		passCall:     hip.NewCall[abi.PassArgs](kernels["pass"]),
		packCall:     hip.NewCall[abi.PassArgs](kernels["pack"]),
	}
	*l.dispatchCall.Args = abi.DispatchArgs{
		Shape: shape, Lane: at, FaultSink: ex.reports.FaultSink, Context: context,
		Expand: l.cutForTiles(l.rowBytes, false, 1), ScaleLayout: p.expertScales(),
	}
	*l.combineCall.Args = abi.CombineArgs{
		Shape: shape, Lane: at, FaultSink: ex.reports.FaultSink, Context: context,
		Send: l.cutResults(), Compact: uint32(one(p.Layout == Compact)),
	}
	*l.passCall.Args = abi.PassArgs{
		ByExpert: uint32(one(p.byExpert)), KeptBytes: uint32(p.keptBytes),
		Shape: shape, Lane: at, FaultSink: ex.reports.FaultSink, Context: context,
	}
	*l.packCall.Args = *l.passCall.Args
	return l
}

// firstChunkBytes is how much of a long segment is packed before its link starts. A packet costs
// a proxy about as long as 200 KiB take on a link, and a hardware queue a quarter of that.
func firstChunkBytes(pe *endpoint.PE) int64 {
	thresholds := int64(16)
	if slices.ContainsFunc(pe.Links, func(link endpoint.Link) bool { return link.Queue == endpoint.HardwareQueue }) {
		thresholds = 4
	}
	return min(pe.Threshold, endpoint.Never/thresholds) * thresholds
}

func (l *gpuLane) workgroups() int { return l.policy.waiting() }

// readers bounds the workgroups of a kernel that reads rows from the heap. Very few fill the link
// to host memory. More only lengthen its queue, which every look at a flag must wait through.
func (l *gpuLane) readers(workgroups int) int {
	if l.hostReaders != 0 && !l.policy.explicit {
		return min(workgroups, l.hostReaders)
	}
	return workgroups
}

// awaitsApart says whether a call for that many bytes of rows should leave its waiting to a launch of one
// workgroup. That costs 2 µs, and lets the rest use more workgroups than may wait at once.
// Such a send is not launched early, as it would hold multiprocessors that another PE's receive needs.
func (l *gpuLane) awaitsApart(bytes int) bool {
	return bytes >= 512<<10 && 2*l.readers(l.policy.working()) >= 3*l.readers(l.policy.waiting())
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

// A kernel keeps its books on other threads than the 64 that may wait for PEs.
const leastThreads = 2 * abi.MaxNearPEs

// threadsFor returns a workgroup of about that many waves. Idle ones would only lengthen the launch and every barrier.
func (l *gpuLane) threadsFor(waves int) int {
	return min(int(l.geometry.Threads), max(leastThreads, waves*int(l.geometry.WaveSize)))
}

func (l *gpuLane) pass(stream shmem.Stream, p pass) error {
	call := &l.passCall
	if p.op == abi.PassCollect && l.Results == FP8 {
		call = &l.packCall
	}
	args := call.Args
	args.Op, args.Tokens, args.Stamp = p.op, p.setIn(&args.Shape), l.stamp^uint64(p.word())
	args.IDs, args.Table, args.Load = p.ids.onDevice(), devicePtr(p.table), devicePtr(p.load)
	args.Logical, args.Width, args.Scales, args.Refused = uint32(p.logical), uint32(p.width), p.scales, uint32(one(p.refused))
	args.Flat = abi.Flat{
		Rows: devicePtr(p.flat.rows), Scales: devicePtr(p.flat.scales), IDs: devicePtr(p.flat.ids),
		Weights: devicePtr(p.flat.weights), Sources: devicePtr(p.flat.sources),
		Capacity: uint32(p.flat.capacity), Compact: uint32(one(p.flat.compact)),
	}
	workgroups, threads := l.workgroups(), int(l.geometry.Threads)
	switch p.op {
	case abi.PassSave, abi.PassReopen, abi.PassResume:
		workgroups = 1
	case abi.PassDecline, abi.PassLeave, abi.PassRelease:
		workgroups, threads = 1, l.threadsFor(1)
	case abi.PassPlace, abi.PassFilter, abi.PassMask, abi.PassRepeat, abi.PassSumWeights:
		workgroups = max(1, min(workgroups, ceilDiv(p.tokens*max(p.choices, l.TopK), threads)))
	}
	return call.LaunchEarly(stream, workgroups, threads)
}
