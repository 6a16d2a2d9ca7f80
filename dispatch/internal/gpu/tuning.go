package gpu

import (
	"slices"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/size"
)

// These were measured on an H200. None changes a result.
const (
	// A batch with fewer bytes of rows is copied sooner than counts can cross a link and come back.
	leastDirectBytes = 160 << 10
	// A send without its receive waits for counts about as long as the copy would take, and never long.
	copyBytesPerNs, longestCountsWaitNs = 128, 20000
	// The small-batch kernel by expert takes up to this many tokens.
	mostSmallTokens = 256
	// From this many tokens on, the scan of the ids takes long enough to matter.
	leastLargeTokens = 1024
	// A launch that only waits costs 2 µs, which a call with this many bytes of rows wins back.
	leastBytesToWaitApart = 512 << 10
	// With less output than this, a combine gains by dropping results from the cache once they are read.
	smallOutputBytes = 8 << 20
	// With fewer slices than this for each wave, sharing them out costs more than it evens out.
	leastSlicesToShareOut = 12
	// This many workgroups fill the link to host memory. More only lengthen the queue that every poll waits in.
	hostHeapReaders = 2
	// Pulling takes about 25 µs of launches. With fewer bytes of rows on each PE, a link has carried them by then.
	leastPulledBytes = 4 << 20
	// Half of a dispatch's workgroups pull rows. With a quarter, a GEMM waits long for its first expert's, which bring the most.
	besideShare = 2
	// Threads 0 to 63 poll the peers' flags and others update the state, so a workgroup has at least 128.
	leastThreads = 2 * abi.MaxNearPEs
)

// firstChunkBytes is how much of a long segment is staged before its link starts. A packet costs
// a proxy about as long as 200 KiB take on a link, and a hardware queue a quarter of that.
func firstChunkBytes(pe *endpoint.PE) int64 {
	thresholds := int64(16)
	if slices.ContainsFunc(pe.Links, func(link endpoint.Link) bool { return link.Queue == endpoint.HardwareQueue }) {
		thresholds = 4
	}
	return min(pe.Threshold, endpoint.Never/thresholds) * thresholds
}

// readers bounds the workgroups of a kernel that reads rows from the heap.
func (e *Executor) readers(workgroups int) int {
	if e.hostReaders != 0 && !e.workgroups.explicit {
		return min(workgroups, e.hostReaders)
	}
	return workgroups
}

// waitsApart says whether a call should leave its waiting to a launch of one workgroup, so that the rest
// may use more workgroups than can safely wait at once. Such a send is not launched early, as it
// would hold multiprocessors that another PE's receive needs.
func (e *Executor) waitsApart(rowBytes int) bool {
	return rowBytes >= leastBytesToWaitApart && 2*e.readers(e.workgroups.working()) >= 3*e.readers(e.workgroups.waiting())
}

// threads and waves are the most in a workgroup.
func (e *Executor) threads() int { return int(e.geometry.Threads) }
func (e *Executor) waves() int   { return int(e.geometry.Threads / e.geometry.WaveSize) }

// threadsFor returns a workgroup of about that many waves. Idle ones would lengthen the launch and every barrier.
func (e *Executor) threadsFor(waves int) int {
	return min(e.threads(), max(leastThreads, waves*int(e.geometry.WaveSize)))
}

// workgroupsForChoices gives each of a batch's choices a thread, as far as there are any.
func (e *Executor) workgroupsForChoices(shape plan.BatchShape) int {
	return max(1, min(e.workgroups.waiting(), plan.CeilDiv(shape.Tokens*max(shape.Choices, e.TopK), e.threads())))
}

// fragmentsEach returns into how many fragments, of at least leastBytes, to cut each row so that every wave has work.
func (e *Executor) fragmentsEach(workgroups, tokens, rowBytes, leastBytes int) int {
	return max(1, min(workgroups*e.waves()/max(tokens, 1), rowBytes/leastBytes))
}

// cutForTiles cuts a row into about wanted fragments, or more if they would not fit a tile with their scales.
func (e *Executor) cutForTiles(rowBytes int, quantizes bool, wanted int) abi.Fragments {
	const groupBytes = 2 * abi.ScaleGroup
	unit := 128
	if quantizes {
		unit = 4 * groupBytes // so that a fragment's scales are a multiple of 16 bytes
	}
	for ; ; wanted++ {
		bytes := size.RoundUp(plan.CeilDiv(rowBytes, wanted), unit)
		count := plan.CeilDiv(rowBytes, bytes)
		scaleBytes := size.RoundUp(plan.CeilDiv(e.ScaleBytes, count), 16)
		if quantizes {
			scaleBytes = bytes / groupBytes * e.Format.GroupScaleBytes()
		}
		if bytes+scaleBytes+e.Format.RowScaleBytes() <= int(e.geometry.TileBytes) {
			return abi.Fragments{Count: uint32(count), Bytes: uint32(bytes), ScaleBytes: uint32(scaleBytes)}
		}
	}
}

// cutBytes cuts a row that travels without scales into as few fragments as fit a tile.
func (e *Executor) cutBytes(rowBytes int) abi.Fragments {
	const unit = 128
	count := plan.CeilDiv(rowBytes, int(e.geometry.TileBytes)/unit*unit)
	bytes := size.RoundUp(plan.CeilDiv(rowBytes, count), unit)
	return abi.Fragments{Count: uint32(plan.CeilDiv(rowBytes, bytes)), Bytes: uint32(bytes)}
}

// cutSum cuts the tokens' outputs into slices for that many workgroups.
func (e *Executor) cutSum(args *abi.CombineArgs, tokens, workgroups int) {
	waves, small := workgroups*e.waves(), tokens*e.OutputBytes < smallOutputBytes
	step := 16 * int(e.geometry.WaveSize) // the output that a wave makes from one load of each result
	if e.FP8Results {
		step *= 2
	}
	longest := 4 * step
	if small {
		longest = 2 * step
	}
	// Short slices even out the waves, and have neighbours read the same pages of memory together.
	bytes := min(longest, size.RoundUp(plan.CeilDiv(e.OutputBytes, e.fragmentsEach(workgroups, 3*tokens, e.OutputBytes, step)), step))
	// One longer slice for every wave is better than a second slice for some.
	if each := waves / max(tokens, 1); 2*each > e.OutputBytes/bytes {
		bytes = max(bytes, size.RoundUp(plan.CeilDiv(e.OutputBytes, each), step))
	}
	args.Sum = abi.Fragments{Count: uint32(plan.CeilDiv(e.OutputBytes, bytes)), Bytes: uint32(bytes)}
	count := tokens * int(args.Sum.Count)
	args.Evict, args.Direct = plan.Bit(small), plan.Bit(bytes == 2*step && count <= waves)
	args.SharesOut = plan.Bit(args.Phases&abi.PhaseReceive != 0 && count > leastSlicesToShareOut*waves)
}
