package plan

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Executor runs one slot's protocol on one kind of device. It trusts its arguments. The CPU's
// returns a *Fault when a call fails, and a GPU's kernels report the same record later.
// Calls are passed by value, since a pointer would escape and so allocate.
type Executor interface {
	// Prologue turns a placement, a mask or a handle into plain ids, in the slot's RoutedIDs.
	Prologue(stream shmem.Stream, call Prologue) error
	// Dispatch sends tokens, receives those for this PE's experts, or does both.
	Dispatch(stream shmem.Stream, call Dispatch, phases uint32) error
	// Epilogue moves data between the slot and the caller's arrays, after a dispatch or around a combine.
	Epilogue(stream shmem.Stream, call Epilogue) error
	// Arrange copies a batch in the external layout to the caller's arrays.
	Arrange(stream shmem.Stream, call Arrange) error
	// Combine returns results, sums those that come back, or does both.
	Combine(stream shmem.Stream, call Combine, phases uint32) error
	// Control saves or resumes a handle, reopens the results, declines a combine or aborts.
	Control(stream shmem.Stream, call Control) error
	// CopyMask writes an int32 for each PE, which says whether an elastic exchange goes on without it.
	CopyMask(stream shmem.Stream, masked shmem.Buffer) error
	// OpenTiles follows the receive of a tiled batch. It clears the done counters, and starts to pull the rows.
	OpenTiles(stream shmem.Stream) error
	// AwaitTiles waits until all results are signalled, for a combine that cannot send them as they come.
	AwaitTiles(stream shmem.Stream, shape BatchShape, done Done) error
	// Overlap describes the work that runs beside the experts.
	Overlap() Overlap
	// Settle waits on the host until the rows are pulled. Any goroutine may call it.
	Settle() error
	// SettleOn is Settle, but need not wait for a batch that was received on another stream.
	SettleOn(stream shmem.Stream) error
}

// BothPhases makes a whole call.
const BothPhases = abi.PhaseSend | abi.PhaseReceive

// BatchShape is the size of a batch on the PE that sends it.
type BatchShape struct {
	Tokens  int
	Choices int // that route each token
}

// Word packs the shape as abi.BatchState holds it.
func (s BatchShape) Word() uint32 { return uint32(s.Choices<<abi.BatchShapeBits | s.Tokens) }

// IDs is an array of expert ids, which are int64 if Wide and otherwise int32.
type IDs struct {
	Buffer shmem.Buffer
	Wide   bool
}

// Prologue has in Table the mask, the handle, or Width replicas for each of Logical experts.
type Prologue struct {
	Op uint32
	BatchShape
	IDs            IDs
	Table          shmem.Buffer
	Logical, Width int
}

// Totals are the caller's buffers for the tokens of each local expert. Either may be empty.
type Totals struct{ Load, Counts shmem.Buffer }

// Dispatch has one PE's tokens.
type Dispatch struct {
	BatchShape
	Totals
	Rows, Scales, Weights shmem.Buffer // NVFP4's Scales is its global scale
	// IDs say where tokens go, and ShownIDs are what receivers by rank see.
	IDs, ShownIDs IDs
	// Rejected tells the peers that the batch has failed.
	Rejected bool
	Tag      uint32
}

// Epilogue has the caller's arrays, any of which may be empty.
type Epilogue struct {
	Op uint32
	BatchShape
	Rows, Scales, IDs, Weights, Sources, Load shmem.Buffer
	// Capacity is the rows that the arrays have.
	Capacity int
	Weighted bool // weights go with the results, even if there are no rows, and no gateway sums them
}

// Combine has what the caller brings to one.
type Combine struct {
	BatchShape
	// Results are the caller's, and are empty if the slot holds them.
	Results shmem.Buffer
	// Weights are empty if the dispatch's apply.
	Weights, Out shmem.Buffer
	// IDs, if any, say which choices were dropped. If Indirect, they say no more than that.
	IDs      IDs
	Indirect bool
	// Biases start the sums, and Float32 keeps those from being rounded.
	Biases  [2]shmem.Buffer
	Float32 bool
	// Weighted says that weights go with the results, for the gateways to sum.
	Weighted bool
	// Scattered results are at their return addresses. Done says when they, or Results, are written.
	Scattered bool
	Done      Done
}

// ByTile says whether the send follows the row tiles.
func (c *Combine) ByTile() bool { return c.Scattered || c.Done.Threshold != 0 }

// Biased says whether the sums are other than the usual ones.
func (c *Combine) Biased() bool { return c.Float32 || c.Biases[0].Len() != 0 || c.Biases[1].Len() != 0 }

// Control has a handle's memory if it needs one. Rejected says that the host has found that unusable.
type Control struct {
	Op uint32
	BatchShape
	Handle   shmem.Buffer
	Rejected bool
	Tag      uint32
}
