package abi

// These follow the faults of dispatch.go.
const (
	FaultUnsignalled = iota + 48 // the row tile that has row Value was not signalled in time
	FaultTileWait                // the experts gave up waiting for the row tile Value
)

const (
	// An origin is (source<<RouteBits | the token's index in that source's region)<<32 | the token.
	// Only the first of a token's rows has one, and the others have NoOrigin.
	NoOrigin = 1 << 62

	// A progress word is epoch<<ProgressBits | the results that a source has put in the inbox so far.
	ProgressBits = 22
)

// TiledState is what the launches of one tiled batch pass on to each other.
type TiledState struct {
	Rows     uint32             // that are used, without padding
	Taken    uint32             // fragments that waves have taken to pull
	Pulling  uint32             // a workgroup of the exchange's own stream is running
	Pullers  uint32             // those that a gate has counted, less those that have ended
	Staged   [MaxNearPEs]uint64 `c:"u8*"` // where the results for each PE await their packets, or null
	Expected [MaxNearPEs]uint32 // results that each PE owes this one
}

// Tiling locates what the tiled layout adds to a slot.
type Tiling struct {
	Tiles       uint64 `c:"RowTiles*"`
	Pending     uint64 `c:"u32*"` // these three are as in RowTiles
	Done        uint64 `c:"u32*"`
	Returns     uint64 `c:"u8**"`
	State       uint64 `c:"TiledState*"`
	Origins     uint64 `c:"u64*"` // [TiledState.Rows] in the order of the rows
	Fetched     uint64 `c:"u8*"`  // a copy on the device of an inbox in host memory
	Progress    uint64 // the heap offset of [R] progress words, if there is such a copy
	ResultBytes uint32
	StagedRows  uint32 // as in ResultFormat
}

// Done says how the experts signal their results. The counter of row r is at
// r/Shape.ExpertRows*PerExpert + r%Shape.ExpertRows/Rows, or at r/Rows where experts have no fixed rows.
type Done struct {
	Counters  uint64 `c:"const u32*"`
	Threshold uint32 // 0 if nothing is awaited
	Rows      uint32
	PerExpert uint32
	_         uint32
}

// TiledDispatchArgs are the arguments of the kernels that receive a tiled batch.
type TiledDispatchArgs struct {
	Call   DispatchArgs
	Tiling Tiling
	Gates  uint32 // in the launch on the caller's stream, the workgroups of the one beside it
	_      uint32
}

// TiledCombineArgs are the arguments of the kernels that await done counters.
type TiledCombineArgs struct {
	Call   CombineArgs
	Tiling Tiling
	Done   Done
	Beside uint32 // the launch runs beside the experts, and not after them
	_      uint32
}
