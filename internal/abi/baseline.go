package abi

const (
	// BaselineThreads are in each workgroup of the benchmarks' transposes and arithmetic.
	BaselineThreads = 256
	// TransposeTile divides the rows that a PE holds.
	TransposeTile = 64
)

// Where a step of a transpose writes.
const (
	ToPacked = iota // this PE's buffer, a block for each PE
	ToPeers         // the final place on each PE
	ToOwn           // the final place here, from blocks that have arrived
)

// BaselineArgs are the arguments of the kernels that the benchmarks compare the collectives with.
type BaselineArgs struct {
	Context Context
	Dst     uint64 `c:"float*"`
	Src     uint64 `c:"const float*"`
	Inbox   uint64 `c:"float*"` // of the ring, as long as Src
	Flags   uint64 `c:"u64*"`   // for each workgroup, the steps received and those awaited
	Count   uint64 // elements in a PE's slice of the ring, rows of the matrix on a PE, or steps of arithmetic
	To      uint64
}
