package abi

// The collectives that the team probe calls. A reduction's name has the type of its elements.
const (
	TeamProbeBarrier = iota
	TeamProbeBroadcast
	TeamProbeAllGather
	TeamProbeAllToAll
	TeamProbeReduceInt32
	TeamProbeReduceUint64
	TeamProbeReduceFloat
	TeamProbeReduceDouble
)

// The operations of its reductions. The last three are for integers.
const (
	TeamProbeSum = iota
	TeamProbeProduct
	TeamProbeMin
	TeamProbeMax
	TeamProbeAnd
	TeamProbeOr
	TeamProbeXor
)

// TeamProbeStep is one collective call. The workgroup copies Input to Src just before it, and Dst to Output just after.
type TeamProbeStep struct {
	Input       uint64 `c:"const u8*"`
	Src         uint64 `c:"u8*"`
	Dst         uint64 `c:"u8*"`
	Output      uint64 `c:"u8*"`
	InputBytes  uint64
	OutputBytes uint64
	Count       uint64
	DelayNs     uint64
	Call        uint32
	Argument    uint32 // the root or the operation
}

// TeamProbeProgram is what one workgroup does.
type TeamProbeProgram struct {
	Steps  uint64 `c:"const TeamProbeStep*"`
	Memory uint64 `c:"u8*"`
	Team   Team
	Length uint32
}

// TeamProbeArgs are the arguments of the kernel that tests the collectives of the device API.
type TeamProbeArgs struct {
	Context  Context
	Programs uint64 `c:"const TeamProbeProgram*"` // one for each workgroup
}
