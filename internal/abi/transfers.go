package abi

const (
	// MaxLaunchTransfers is how many sends and receives one kernel takes.
	MaxLaunchTransfers = 64

	// A transfer's description is its length, in BufferBits, and then these.
	TransferTypeShift    = 40
	TransferRefusedShift = 42 // its arguments were refused, so it only takes its turn
	TransferReceiveShift = 43

	// StripesShift places the writer's most stripes in a header's second word, above the tag.
	StripesShift = 32
	// SequenceShift places a transfer's number in a flag, above the count of its steps.
	SequenceShift = 32
	// AbortTransferShift places a transfer's description in PairMail.Abort, above the fields of CollectiveMail.Abort.
	AbortTransferShift = 20
	// EnteredShift leaves the low bits of ChannelState.Entered free to count workgroups.
	EnteredShift = 8

	// DirectStepBytes is the longest step that goes straight to a receiver's buffer.
	DirectStepBytes = 64 << 20
)

// The faults of a transfer.
const (
	FaultTransferMismatch = 80 + iota // transfer number Token was Value here, and Other on PE
	FaultPairAborted                  // Value is the abort word that this member shares with PE
)

// TransferHeader is what each end of a transfer tells the other. Each word has HeaderBits of content, and the low bits
// of the transfer's number above them.
type TransferHeader struct {
	Description uint64
	Terms       uint64 // the tag and the stripes
	Place       uint64 // the heap offset of a receiver's buffer, or 0 if the data must pass through its inbox
	_           uint64
}

// PairMail is what one member writes in another's heap, for the transfers between the two.
type PairMail struct {
	// Headers has those of the writer's sends and then those of its receives. Each kind is double-buffered, because
	// neither end can be two transfers ahead.
	Headers [2][2]TransferHeader
	Abort   uint64 // nonzero once either has given up on the other
	_       [15]uint64
	// Steps counts, for each stripe, the steps that the writer has sent, and then those that it has received.
	Steps [2][MaxCollectiveWorkgroups]uint64
}

// ChannelState is a member's state for its sends to one rank, or for its receives from one, in device memory.
type ChannelState struct {
	Entered  uint64    // the transfers of earlier launches << EnteredShift, plus this launch's workgroups that have read that
	Running  uint64    // as in CollectiveState
	Finished [2]uint64 // by a transfer's parity: the workgroups after the first that have finished it
}

// Transfer is a send or a receive, as a kernel takes it.
type Transfer struct {
	Buffer      uint64 `c:"u8*"`
	Description uint64
	Tag         uint32
	Peer        uint8 // a rank
	Stripes     uint8 // the most workgroups that this end gives it
	Direct      uint8 // the sender may write this receiver's buffer
	Packets     uint8
	Absent      uint32 // the peer is excluded, which the host has reported
	_           uint32
}

// TransfersArgs are the arguments of a group of transfers. Those of one channel are adjacent, and in order.
type TransfersArgs struct {
	States     uint64 `c:"ChannelState*"` // for each rank, that of the sends and then that of the receives
	Mail       uint64 // the heap offset of a PairMail for each rank
	Inboxes    uint64 // and that of an inbox for each
	Ticket     uint64 // as in CollectiveArgs
	InboxBytes uint32
	Rank       uint32
	Channels   uint32
	Team       Team
	FaultSink  FaultSink
	Starts     [MaxLaunchTransfers + 8]uint8 // each channel's first transfer, and then the number of transfers
	Transfers  [MaxLaunchTransfers]Transfer
	Context    Context
}

// PacketsArgs are the arguments of an all-gather or an all-to-all that the copy engine stages.
type PacketsArgs struct {
	Staged   StagedArgs
	Collects uint32 // packets may also copy from this member's slots to its destination
	_        uint32
}
