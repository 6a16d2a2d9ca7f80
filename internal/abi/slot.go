package abi

// The limits of an exchange.
const (
	MaxTopK       = 32
	MaxExperts    = 4096
	MaxWorkgroups = 256

	// MaxChunks bounds the chunks of a segment. On a GPU they double in length, so even the longest segment has fewer.
	MaxChunks = 24
)

// The words that PEs write to each other.
const (
	// A dispatch flag has, from its lowest bit: the rows, two bits, the caller's tag, the arrivals and the
	// epoch's low bits. The arrivals are zero once every workgroup of the source has added its share.
	// Across machines that field counts the last batch's combines instead.
	FlagRows         = 1<<17 - 1
	FlagRejected     = 1 << 17 // the source's tokens were unusable
	FlagBuffered     = 1 << 18 // the rows are in the receive buffer or a message, and not yet at their experts
	FlagTagShift     = 19
	FlagArrivalShift = 51
	FlagEpochShift   = 59

	// A combine flag is (epoch<<RoundBits | round)<<RoundShift | ResultsPushed | arrivals.
	// A round is one combine of a batch, which may be combined several times.
	RoundBits  = 20
	RoundShift = 9
	// ResultsPushed says that any results are in the inbox, so none is to be pulled. Across machines
	// only an elastic exchange sets it, and only if there are results.
	ResultsPushed = MaxWorkgroups

	// A count word is epoch<<CountBits | count, so it needs no flag.
	CountBits = 17

	// A posted word is epoch<<GatewayBits | the PE that the source's message went to.
	GatewayBits = 8

	// A route is target<<RouteBits | index. The target is a PE, or in a layout by expert an expert.
	// The index counts this PE's earlier tokens for that target.
	RouteBits = 16
	NoRoute   = 0xFFFFFFFF

	// A PE that aborts first writes AbortPending, and then AbortedFor plus the PE that it holds at fault.
	AbortPending = 1
	AbortedFor   = 2
	// GraceShare divides the timeout into grace periods. The last two are kept for finding the PE at fault.
	GraceShare = 16

	// A batch's shape is choices<<BatchShapeBits | tokens.
	BatchShapeBits = 20

	// A rendezvous word is its number<<DispatchIDBits | a dispatch id, mixed with the round.
	// Dispatch ids are odd, and Reopen sends one less, so that it cannot pair with a Resume.
	DispatchIDBits = 44
	// An opening is the first rendezvous after a dispatch, in an exchange that may do without it. Its number is
	// the epoch's low bits with OpeningBit, so that a cleared word has none.
	OpeningBit = 1 << (63 - DispatchIDBits)
	// SlotIDShift mixes a slot's offset into the high bits of a dispatch id, clear of the epoch's low ones.
	SlotIDShift = 13

	// HandleHeader bytes start a handle, and hold its fingerprint.
	HandleHeader = 16
)

// Mailbox holds what one source PE tells one slot. Each word has that one writer.
type Mailbox struct {
	Dispatched uint64    // a dispatch flag
	Combined   uint64    // a combine flag
	Released   uint64    // epoch<<RoundBits | the last batch's rounds: the source is ready for that epoch's rows
	Aborted    uint64    // nonzero once the source has given up, after which it may overwrite its results
	Rendezvous [2]uint64 // by the parity of the rendezvous
	Message    [2]uint64 // the dispatch flag of a message to a gateway, by the epoch's parity
	Started    uint64    // the epoch of a dispatch whose workgroups are all running
	Declined   uint64    // the combine flag of a round that the source will not send, plus the PE at fault
	Weighted   uint64    // the combine flag of the last round whose results had weights beside them
	Posted     [2]uint64 // the posted word of an elastic exchange, by the epoch's parity
	Opening    uint64    // the rendezvous word of an opening, which its reader clears
	_          [2]uint64
}

// SlotState is the protocol's private state. It lives in device memory, so that graph replays advance it.
type SlotState struct {
	Epoch      uint64 // counts dispatches, and only grows
	Excluded   uint64 // the first word of AllExcluded, which is enough on one machine
	Pending    uint32 // the batch has been sent and not yet received
	Combined   uint32 // the Shape.Tag, once every peer has begun this batch's combine and so is done with its rows
	Round      uint32 // counts this batch's combines
	Rendezvous uint32 // counts the Reopens and Resumes
	Broken     uint32 // a wait timed out, so the PEs are out of step until they recover
	Tickets    uint32 // workgroups that have read this state
	Taken      uint32 // fragments that waves have taken beyond their first
	UsedRows   uint32 // rows by expert that carry an id

	AllExcluded   [MaxPEs / 64]uint64   // a bit for each PE that is neither sent to nor waited for
	Lacking       [MaxPEs / 64]uint64   // those, and any others whose results the last combine went without
	Returning     uint32                // across machines: results were sent, and the peers' not yet awaited
	Started       uint32                // workgroups of a dispatch that are running
	SlicesTaken   uint32                // as Taken, in a combine's sum
	SumsDone      uint32                // workgroups that have ended their sums
	Failing       uint32                // workgroups of a combine that have found its batch failed
	Opened        uint32                // the epoch of the last opening
	Generation    uint64                // of the job's membership, as the slot knows it
	Dropped       uint64                // tokens that lost an expert to an excluded PE
	SentFlags     [2][MaxNearPEs]uint64 // the dispatch flag to each PE, by the epoch's parity
	SentResults   [MaxNearPEs]uint64    // the last combine flag to each PE
	Released      [MaxNearPEs]uint64    // workgroup 0's copy of each Mailbox.Released in host memory
	Delivery      uint64                // epoch<<1, plus 1 if that dispatch's rows go straight to their experts
	Queued        [MaxNearPEs]uint32    // results to that PE may still be in its ring
	BlocksDone    [MaxNearPEs]uint32    // workgroups that have sent their share to that PE
	FragmentsDone [MaxNearPEs][MaxChunks]uint32
	Exclusions    uint64 // Slot.Exclusions, as it was when the prologue last took in the job's mask
}

// BatchState is what a slot knows of its current batch. A handle is a copy of it and of the tables behind it.
type BatchState struct {
	DispatchID    uint64 // names the dispatch, alike on every PE
	Shape         uint32
	Failed        uint32         // the batch failed, on every PE
	ReceiveCounts [MaxPEs]uint32 // rows from each PE, which is also the results that go back to it
	ArrangedRows  uint32         // that the caller's results need, if they are by expert
	ArrangedShape uint32         // the shape tag of the dispatch, in a handle from an arrangement
}

// RecvRegion has a heap offset, or a distance, for each array of the receive buffer.
type RecvRegion struct{ Rows, Scales, IDs, Weights, Tokens uint64 }

// Slot locates the buffers of one batch in flight: heap offsets first, and then private addresses.
// R is the number of PEs, M the most tokens, K top-k, E the experts and L the local experts.
type Slot struct {
	Mailboxes     uint64 // [R]Mailbox
	CountTable    uint64 // [2][R][Shape.CountStride] count words
	RecvRows      uint64 // [R][M] the receive buffer, in which each source has rows of its own
	RecvScales    uint64
	RecvIDs       uint64 // [R][M][Shape.Listed] ids, or routes in a layout by expert
	RecvWeights   uint64
	RecvTokens    uint64 // [R][M] each row's index on its source, with Shape.Sources
	Rows          uint64 // [Capacity]; in a layout by rank this is the receive buffer
	Scales        uint64
	Results       uint64 // [Capacity]
	Inbox         uint64 // [R][InboxRows] results that were pushed here
	ResultWeights uint64 // [Capacity][K], by rank
	Counts        uint64 // [R], or [L] by expert
	Offsets       uint64 // the same
	RowExperts    uint64 // [Capacity], or 0 if rows have no ids
	RowTokens     uint64 // [Capacity], with Shape.Sources
	SourceCounts  uint64 // [R][L], with Shape.Sources

	// These are the bytes from one source's region to the next. A packed inbox has none.
	RecvStrides RecvRegion
	InboxStride uint64

	State          uint64 `c:"SlotState*"`
	Batch          uint64 `c:"BatchState*"`
	StagedRows     uint64 `c:"u8*"`    // [R][M] rows that leave as packets
	StagedScales   uint64 `c:"u8*"`    // [R][M]
	StagedResults  uint64 `c:"u8*"`    // [ResultFormat.StagedRows]
	Routes         uint64 `c:"u32*"`   // [M][choices], in the order of the sum
	Weights        uint64 `c:"float*"` // [M][K], beside the routes
	Indices        uint64 `c:"u32*"`   // [M][choices] the index part of each route
	FirstRows      uint64 `c:"u32*"`   // [E] this PE's first row at each expert, where its rows are stored and its results pulled from
	FirstInboxRows uint64 `c:"u32*"`   // [E] the first row of that expert's results in the inbox
	SourceRows     uint64 `c:"u32*"`   // [R][L] each source's first row at each local expert
	SourceLens     uint64 `c:"u32*"`   // [R][L]
	RoutedIDs      uint64 `c:"i32*"`   // [M][choices] ids that the prologue has made

	// Only an elastic exchange has the rest, of which the last three are in host memory.
	Chosen      uint64 `c:"u32*"`       // [M][choices] those ids, with the ones of excluded PEs
	JobExcluded uint64 `c:"const u64*"` // the machine's PESet of excluded PEs
	Exclusions  uint64 `c:"const u64*"` // a count that grows with that set
	Losses      uint64 `c:"u32*"`       // a word that says there are some, and [M] bits of lacking choices
}
