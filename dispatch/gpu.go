package dispatch

import (
	"fmt"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

const defaultWorkgroups = 16

// chooseWorkgroups sees to it that workgroups that wait never keep out those they
// wait for. Each fills a multiprocessor.
func chooseWorkgroups(c Config, sharers, units int) (int, error) {
	workgroups := c.Workgroups
	if workgroups == 0 {
		workgroups = max(1, min(defaultWorkgroups, units/(sharers*c.Lanes)))
	}
	if sharers*workgroups > units {
		return 0, fmt.Errorf("dispatch: %d PEs share a GPU that holds %d workgroups, so they cannot have %d each: "+
			"lower Config.Workgroups to %d, or use fewer PEs", sharers, units, workgroups, units/sharers)
	}
	return workgroups, nil
}

// gpuLane launches the kernels in kernels/src.
type gpuLane struct {
	*plan
	geometry     abi.Geometry
	workgroups   int
	dispatchCall hip.Call[abi.DispatchArgs]
	combineCall  hip.Call[abi.CombineArgs]
}

func newGPULane(ex *Exchange, at abi.Lane, workgroups int) *gpuLane {
	shape, variant := ex.plan.shape(ex.info.Threshold), string(ex.plan.Layout)
	if ex.plan.packets {
		variant += "_packets"
	}
	l := &gpuLane{
		plan: ex.plan, geometry: ex.gpu.Geometry, workgroups: workgroups,
		dispatchCall: hip.NewCall[abi.DispatchArgs](ex.gpu.Kernels["dispatch_"+variant]),
		combineCall:  hip.NewCall[abi.CombineArgs](ex.gpu.Kernels["combine_"+variant]),
	}
	*l.dispatchCall.Args = abi.DispatchArgs{
		Shape: shape, Lane: at, Reporter: ex.reports.Reporter, Context: ex.gpu.Context,
		Expand: l.cutForTiles(l.rowBytes, false, 1),
	}
	*l.combineCall.Args = abi.CombineArgs{Shape: shape, Lane: at, Reporter: ex.reports.Reporter, Context: ex.gpu.Context}
	return l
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
func (l *gpuLane) piecesEach(tokens, rowBytes, leastBytes int) int {
	waves := l.workgroups * int(l.geometry.Threads/l.geometry.WaveSize)
	return max(1, min(waves/max(tokens, 1), rowBytes/leastBytes))
}

func (l *gpuLane) dispatch(stream shmem.Stream, t Tokens, phases uint32, refused bool) error {
	// The bulk copy unit is quickest on whole rows. Only quantising gains by more waves.
	pieces := 1
	if l.Rows == FP8 {
		pieces = l.piecesEach(t.Count, l.inputBytes, 4096)
	}
	args := l.dispatchCall.Args
	args.Rows, args.Scales = uint64(t.Rows.DevicePtr()), uint64(t.Scales.DevicePtr())
	args.IDs, args.Weights = uint64(t.IDs.DevicePtr()), uint64(t.Weights.DevicePtr())
	args.Tokens, args.WideIDs, args.Phases, args.Refused = uint32(t.Count), uint32(one(t.WideIDs)), phases, uint32(one(refused))
	args.Send = l.cutForTiles(l.inputBytes, l.Rows == FP8, pieces)
	workgroups := l.workgroups
	if !l.byExpert {
		workgroups = max(1, min(workgroups, t.Count*int(args.Send.Count)))
	}
	return l.dispatchCall.Launch(stream, workgroups)
}

func (l *gpuLane) combine(stream shmem.Stream, out shmem.Buffer, tokens int, phases uint32) error {
	step := 16 * int(l.geometry.WaveSize)
	bytes := size.RoundUp(ceilDiv(l.resultBytes, l.piecesEach(tokens, l.resultBytes, step)), step)
	args := l.combineCall.Args
	args.Out, args.Tokens, args.Phases = uint64(out.DevicePtr()), uint32(tokens), phases
	args.Sum = abi.Pieces{Count: uint32(ceilDiv(l.resultBytes, bytes)), Bytes: uint32(bytes)}
	workgroups := l.workgroups
	if !l.packets || phases == abi.PhaseReceive {
		workgroups = max(1, min(workgroups, tokens*int(args.Sum.Count)*one(phases != abi.PhaseSend)))
	}
	return l.combineCall.Launch(stream, workgroups)
}
