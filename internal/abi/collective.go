package abi

const (
	MaxCollectiveWorkgroups = 128
	// MaxCollectiveThreads leaves each thread enough registers for sixteen loads in flight.
	MaxCollectiveThreads = 512

	// Each word of a header has HeaderBits of content, and the epoch's low bits above them.
	HeaderBits  = 44
	HeaderWords = 5
	// BufferBits is the width of a buffer's length.
	BufferBits = 40
	// MessageHeaderBytes is the room for the header before each slot of a multinode team.
	MessageHeaderBytes = 128

	// TicketShift leaves the low bits of a sum of tickets free to count them.
	TicketShift = 16
	// FailedByte fills a failed call's output. In every floating-point type that makes NaN.
	FailedByte = 0xFF

	// StripeUnit divides the length of a stripe, which is what a workgroup takes of each range in one round.
	StripeUnit = 2048
	// FlatLaneBytes is what a lane stages at a time, as two words. A whole wave stages a tile.
	FlatLaneBytes = 8
	// FP8Group is how many elements share a scale.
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

// The fields of CollectiveMail.Abort. Its low byte is the PE that was waited for, and its next the PE that waited.
const (
	AbortWaiterShift = 8
	AbortForPeer     = 1 << 16
	AbortForQueue    = 2 << 16
	AbortForOverlap  = 4 << 16 // two of the waiter's own kernels ran at once
)

// Header is what a member tells each member as it begins a call.
type Header struct {
	Words [HeaderWords]uint64
	_     [3]uint64
}

// CollectiveMail is a member's mailbox, at the start of a communicator's symmetric memory. Its arrays are indexed by
// the writer's rank.
type CollectiveMail struct {
	// Headers is double-buffered by epoch parity, because no member can be two calls ahead of another.
	Headers [2][MaxNearPEs]Header
	Done    [MaxNearPEs]uint64 // the last epoch whose direct transfers the member has finished
	Steps   [MaxCollectiveWorkgroups][MaxNearPEs]uint64
	Abort   uint64 // nonzero once any member has aborted a call
	_       [15]uint64
}

// CollectiveState is a communicator's state in device memory. Each workgroup has its own copy of the epoch, so that it
// can advance that without waiting for the others to have read it.
type CollectiveState struct {
	Claims   uint32
	Finished uint32 // counts the workgroups that have finished this call, or this step
	Epochs   [MaxCollectiveWorkgroups]uint64
	Steps    [MaxCollectiveWorkgroups]uint64
	// Ended has twice the last epoch that each workgroup has ended, plus 1 if it failed.
	Ended [MaxCollectiveWorkgroups]uint64
	// Running sums the tickets of the workgroups that are running.
	Running  uint64
	Aborting uint32 // elects the workgroup that tells remote members of a failure
	_        uint32
}

// CollectiveArgs are the arguments that every collective's kernel takes.
type CollectiveArgs struct {
	State     uint64 `c:"CollectiveState*"`
	Dst       uint64 `c:"u8*"`
	Src       uint64 `c:"const u8*"`
	Mail      uint64 // the mailbox's offset in the heap
	Flat      uint64
	Header    [HeaderWords]uint64
	Chunk     uint64 // bytes in each part of a flat or direct call
	Output    uint64 // the bytes of Dst that a failed call fills with NaN
	Ticket    uint64 // the launch's own number << TicketShift, plus 1
	FlatWords uint32 // in each half of Flat
	Rank      uint32
	Team      Team
	Type      uint32
	Reduction uint32
	Refused   uint32 // the host has returned this call's error already
	// A flat call stages Parts chunks of Src, and reads chunk Part of Sources members from rank First on.
	Parts, Part, First, Sources uint32
	FaultSink                   FaultSink
	// On one machine, Context.Heaps is indexed by rank here. Entries past the last rank repeat this member's heap, so
	// that loads need no bounds check.
	Context Context
}

// DirectArgs are the arguments of a call that reads or writes its peers' own buffers.
type DirectArgs struct {
	Common CollectiveArgs
	SrcAt  uint64 // where a reduction starts in each source; in a push, the distance between the ranks' chunks
	DstAt  uint64
	Stripe uint64 // what a workgroup takes at a time
	// These have a bit for each rank that is written to.
	Stores, Packets uint64
}

// Range is a part of a buffer.
type Range struct {
	Offset uint64
	Bytes  uint64
}

// RoundArgs are the arguments of a call that passes through scratch slots, in rounds.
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

// StagedArgs are the arguments of such a call on one machine. Each workgroup has two sets of scratch slots, which
// rounds use in turn, with a slot for each rank.
type StagedArgs struct {
	Rounds   RoundArgs
	Sends    [MaxNearPEs]Range
	Receives [MaxNearPEs]Range
}

// PutsMail replaces CollectiveMail in a multinode team. Its arrays are indexed by the writer's rank.
type PutsMail struct {
	// Flags is double-buffered by step parity. A flag is twice the step whose message has arrived, plus 1 if the
	// message is shared.
	Flags   [2][MaxPEs]uint64
	Waiting [MaxPEs]uint64 // the last step in which the member waited for half of the timeout
	Abort   uint64         // as in CollectiveMail
	_       [15]uint64
}

// PackedRanges are adjacent ranges, one for each rank. Each start is stored in BufferBits, so that those of MaxPEs
// members fit in a kernel's arguments.
type PackedRanges struct {
	Low  [MaxPEs + 4]uint32
	High [MaxPEs + 8]uint8
}

// PutsArgs are the arguments of every call of a multinode team. Its scratch has two sets of inboxes and then two of
// outboxes, each with a slot for every rank.
type PutsArgs struct {
	Rounds  RoundArgs // its Context is the PE's own
	Slice   uint64    // bytes that this member reduces or passes on
	Portion uint32    // what a workgroup takes of each slot
	Shared  uint32    // a round begins with one message for all, which is the range sent to oneself
	Root    uint32
	// NearRanks members, from FirstNear on, are on this machine.
	FirstNear, NearRanks uint32
	_                    uint32
	Gateways             [MaxPEs / 32]uint32 // a bit for each rank that receives this member's shared messages
	Sends, Receives      PackedRanges
}

// The faults of an elastic call, beside those of every Status.
const (
	FaultMemberLost = 64 + iota // PE was excluded during the call
	FaultRootAbsent             // PE, the root of a broadcast, was excluded before it
)

// EpochShift places the epoch in an elastic call's flags, above the step. Flags are compared by their difference, so
// the epoch may wrap.
const EpochShift = 32

// View is what a member of an elastic team knows of a call.
type View struct {
	Absent PESet  // the ranks that did not begin it
	Fault  uint32 // why it has failed, or 0
	PE     int32  // the cause of that, or -1
}

// ElasticHeader precedes each slot of an elastic team.
type ElasticHeader struct {
	Words [HeaderWords]uint64
	View  View
}

// ElasticMail replaces CollectiveMail in an elastic team. Its arrays are indexed by the writer's rank.
type ElasticMail struct {
	Sent  [MaxPEs]uint64 // the epoch and step of the last message
	Voted [MaxPEs]uint64 // the epoch of the last vote
	Votes [MaxPEs]View
}

// ElasticState is what one workgroup of an elastic call decides for all, in device memory.
type ElasticState struct {
	Common  CollectiveState
	View    View
	Skipped PESet  // the ranks that this member no longer sends to or waits for
	Decided uint64 // the epoch and step that those two are for
	Abort   uint64 // as in CollectiveMail, but this member tells no other
}

// ElasticArgs are the arguments of every call of an elastic team.
type ElasticArgs struct {
	Puts      PutsArgs // its Common.State is that of an ElasticState
	Excluded  uint64   `c:"const PESet*"` // the machine's excluded PEs, in host memory
	NeedsRoot uint32
	_         uint32
}
