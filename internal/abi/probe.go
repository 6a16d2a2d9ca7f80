package abi

// The groups that a probe kernel issues its calls from.
const (
	ProbeThread = iota
	ProbeWave
	ProbeWorkgroup
	ProbeTiled
)

// The calls that it makes.
const (
	ProbePut = iota
	ProbeGet
	ProbePutSignal
	ProbeGetNBI
)

// ProbeWords is what the threads of every PE update on one of them.
type ProbeWords struct {
	Sum     int64
	Mixed   uint64
	Swapped uint64 // with SwapSum, holds each thread's value once
	SwapSum uint64
	Tickets uint32
	Cleared uint32
	Counter uint32 `c:"float"` // raised by compare-and-swap
	Last    int32
	Claimed [64]uint64 // a bit for each ticket
}

// ProbeArgs are the arguments of the kernels that test and time the device API.
type ProbeArgs struct {
	Context Context
	Dst     uint64 `c:"u8*"`
	Src     uint64 `c:"u8*"`
	Word    uint64 `c:"u64*"`
	Result  uint64 `c:"u64*"`
	Bytes   uint64
	Value   uint64
	Rounds  uint32
	Group   uint32
	Op      uint32
	PE      uint32
}
