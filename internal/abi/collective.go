package abi

const (
	MaxCollectiveWorkgroups = 128
	// MaxCollectiveThreads leaves each the registers for sixteen loads in flight.
	MaxCollectiveThreads = 512

	// A header's word has the epoch's low bits above HeaderBits of content.
	HeaderBits  = 44
	HeaderWords = 5
	// BufferBits bound a buffer's length.
	BufferBits = 40
	// MessageHeaderBytes start each slot of a team of several machines.
	MessageHeaderBytes = 128

	// TicketShift leaves room for a sum of tickets to count them.
	TicketShift = 16
	// FailedByte fills a failed call's output. In every floating-point type that makes NaN.
	FailedByte = 0xFF

	// StretchUnit divides what a workgroup takes of each range in one round.
	StretchUnit = 2048
	// FlatLaneBytes are what a lane stages at a time, as two words. A wave's are a tile.
	FlatLaneBytes = 8
	// FP8Group elements share a scale.
	FP8Group = 128
)

// The words of a header.
const (
	HeaderCall  = iota // what is called, and by which algorithm
	HeaderBytes        // in a ragged call, those sent to the reader
	HeaderSrc          // a heap offset; in a ragged call, a term of a sum that is 0 when all counts agree
	HeaderDst          // a heap offset; in a ragged call, the writer's longest range
	HeaderTag          // the caller's
)

// The types of elements.
const (
	TypeFloat32 = iota
	TypeBFloat16
	TypeFloat16
	TypeByte
)

// The reductions.
const (
	ReduceSum = iota
	ReduceAvg
	ReduceMin
	ReduceMax
	ReduceNone
)

// Where a staged call finds its output.
const (
	CollectInbox = iota // in the slots that the members have filled here
	CollectPeers        // in each member's own slot there
	CollectNone         // the reduction writes it
)

// The fields of CollectiveMail.Left, beside the PE that was waited for.
const (
	LeftWaiterShift = 8
	LeftForPeer     = 1 << 16
	LeftForQueue    = 2 << 16
	LeftForOverlap  = 4 << 16 // two of the waiter's own kernels ran at once
)

// Header is what a member tells each member as it begins a call.
type Header struct {
	Words [HeaderWords]uint64
	_     [3]uint64
}

// CollectiveMail starts a communicator's symmetric memory. It is indexed by the writer's rank.
type CollectiveMail struct {
	// Calls alternate between these: no member can be two ahead of another.
	Headers [2][MaxNearPEs]Header
	Done    [MaxNearPEs]uint64 // the last epoch whose direct transfers the member has finished
	Steps   [MaxCollectiveWorkgroups][MaxNearPEs]uint64
	Left    uint64 // nonzero once any member has given up waiting
	_       [15]uint64
}

// CollectiveState is a communicator's state in device memory. Each workgroup has its own
// copy of the epoch, so that none need wait for the others to have read it.
type CollectiveState struct {
	Claims   uint32
	Finished uint32 // workgroups of this call, or of this step
	Epochs   [MaxCollectiveWorkgroups]uint64
	Steps    [MaxCollectiveWorkgroups]uint64
	// Ended has twice the last epoch that each workgroup has ended, plus 1 if it failed.
	Ended [MaxCollectiveWorkgroups]uint64
	// Running sums the tickets of the workgroups that are running.
	Running uint64
	Told    uint32 // elects the workgroup that tells remote members of a failure
	_       uint32
}

// CollectiveArgs are the arguments that every collective's kernel takes.
type CollectiveArgs struct {
	State     uint64 `c:"CollectiveState*"`
	Dst       uint64 `c:"u8*"`
	Src       uint64 `c:"const u8*"`
	Mail      uint64 // a heap offset, as are the next
	Flat      uint64
	Header    [HeaderWords]uint64
	Chunk     uint64 // bytes in each part of a flat or direct call
	Output    uint64 // the bytes of Dst that a failed call fills with NaN
	Ticket    uint64 // a number that no other launch has, above TicketShift, plus 1
	FlatWords uint32 // in each half of Flat
	Rank      uint32
	Team      Team
	Type      uint32
	Reduction uint32
	Refused   uint32 // the caller has its error already
	// A flat call stages Parts of Src, and reads part Part of Sources members from rank First on.
	Parts, Part, First, Sources uint32
	FaultSink                   FaultSink
	// Context.Heaps is by rank here. Past the last it repeats this member's, so loads need no guard.
	Context Context
}

// DirectArgs are those of a call that reads or writes its peers' own buffers.
type DirectArgs struct {
	Common  CollectiveArgs
	SrcAt   uint64 // in a push, from one rank's part to the next
	DstAt   uint64
	Stretch uint64 // what a workgroup takes at a time
	// These have a bit for each rank that is written to.
	Stores, Packets uint64
}

// Range is a part of a buffer.
type Range struct {
	Offset uint64
	Bytes  uint64
}

// RoundArgs are those of a call that passes through slots of scratch memory, in rounds.
type RoundArgs struct {
	Common    CollectiveArgs
	Scratch   uint64 // a heap offset
	Longest   uint64 // of any member's ranges
	SlotBytes uint32
	Capacity  uint32 // bytes of a range that a slot holds
	ScalesAt  uint32 // in a slot of FP8
	Collect   uint32
	Ragged    uint32
	_         uint32
}

// StagedArgs are those of such a call on one machine. There each workgroup
// has two halves of the scratch, which rounds use in turn, with a slot for each rank.
type StagedArgs struct {
	Rounds   RoundArgs
	Sends    [MaxNearPEs]Range
	Receives [MaxNearPEs]Range
}

// PutsMail takes the place of CollectiveMail in a team of several machines. It is indexed by the writer's rank.
type PutsMail struct {
	// Steps alternate between these. Each is twice the step whose message is in place, plus 1 if that is shared.
	Flags   [2][MaxPEs]uint64
	Waiting [MaxPEs]uint64 // the last step in which the member has waited for half its time
	Left    uint64         // as in CollectiveMail
	_       [15]uint64
}

// PackedRanges are a range for each rank, one after another. Their starts have
// BufferBits, so that those of MaxPEs members fit in a kernel's arguments.
type PackedRanges struct {
	Low  [MaxPEs + 4]uint32
	High [MaxPEs + 8]uint8
}

// PutsArgs are those of every call of a team of several machines. Its scratch has two
// halves of inboxes and then two of outboxes, with a slot for each rank.
type PutsArgs struct {
	Rounds  RoundArgs // its Context is the PE's own
	Slice   uint64    // bytes that this member reduces or passes on
	Portion uint32    // what a workgroup takes of each slot
	Shared  uint32    // a round begins with one message for all, which is the range sent to oneself
	Root    uint32
	// NearRanks members, from FirstNear on, are on this machine.
	FirstNear, NearRanks uint32
	_                    uint32
	Gateways             [MaxPEs / 32]uint32 // a bit for each rank that takes in this member's shared messages
	Sends, Receives      PackedRanges
}
