package abi

const (
	MaxTopK       = 32
	MaxExperts    = 4096
	MaxWorkgroups = 256
	ScaleGroup    = 128

	// A segment's chunks double in length, so the longest has fewer than this many.
	MaxChunks = 24

	// A small batch has a bit for each token at each expert and PE, in at most this many words.
	SmallBatchWords = 2304

	// AlwaysWait is the DispatchArgs.CountsWaitNs of a send that waits for the counts like any other wait.
	AlwaysWait = 0xFFFFFFFF

	// A dispatch flag has, from its lowest bit: the rows, two bits, the caller's tag, the arrivals and
	// the end of the epoch. Arrivals is zero once every workgroup of the source has added its share.
	// Across machines that field counts the last batch's combines instead.
	FlagRows         = 1<<17 - 1
	FlagError        = 1 << 17 // the source refused its tokens
	FlagLanded       = 1 << 18 // the rows are in the source's landing region
	FlagTagShift     = 19
	FlagArrivalShift = 51
	FlagEpochShift   = 59

	// A combine flag is (epoch<<RoundBits | round)<<RoundShift | ResultsPushed | arrivals.
	// Arrivals is zero once every workgroup of the source has added its share.
	RoundBits     = 20
	RoundShift    = 9
	ResultsPushed = MaxWorkgroups // no result is to be pulled: any are in the inbox

	// A count word is epoch<<CountBits | count, so it is its own flag.
	CountBits = 17

	// A route is (PE or expert)<<RouteBits | place among this PE's tokens.
	RouteBits = 16
	NoRoute   = 0xFFFFFFFF

	BlameUnknown = 1
	Blame        = 2
	// Two turns of 1/BlameShare of a deadline are kept for finding out who was at fault.
	BlameShare = 16

	// A batch's form is choices<<FormBits | tokens.
	FormBits = 20

	// A meeting's word is its number<<OriginBits | the batch's origin, mixed with the round. No batch has the origin 0.
	// Origins are odd, and Reopen gives one less, so that it cannot pair with a Resume.
	OriginBits = 44

	PhaseSend    = 1
	PhaseReceive = 2
	// PhaseAwait is the waiting of a receive and no more, for a launch of one workgroup before it.
	PhaseAwait = 4
)

// Mailbox holds what one source PE tells one lane. Each word has that one writer.
type Mailbox struct {
	Dispatched uint64
	Combined   uint64
	Released   uint64    // epoch<<RoundBits | the last batch's combines: the source is ready for that epoch's rows
	Broken     uint64    // the source has given up, and no longer guards its results: BlameUnknown, or Blame plus a PE
	Met        [2]uint64 // by the meeting's parity
	Message    [2]uint64 // Dispatched for a gateway's whole machine, by the epoch's parity
	Started    uint64    // the epoch of a dispatch whose workgroups are all running
	Declined   uint64    // the combine flag of a round that the source will not send, plus the PE whose results were refused
	_          [6]uint64
}

// LaneState is a lane's private state. It lives in device memory, so that graph
// replays advance it.
type LaneState struct {
	Epoch    uint64
	Masked   uint64 // AllMasked's first word, which is enough on one machine
	Pending  uint32 // sent and not yet received
	Combined uint32 // every peer has begun this batch's combine
	Round    uint32 // combines of this batch
	Meetings uint32
	Broken   uint32 // a wait ran out, so the PEs are out of step for good
	Tickets  uint32 // workgroups that have read this state
	Taken    uint32 // pieces that waves have taken beyond their first
	UsedRows uint32 // rows of the expert layout that carry an id

	AllMasked   [MaxPEs / 64]uint64 // a bit for each PE that is neither sent to nor waited for
	Returning   uint32              // across machines: results were sent, and those of the peers not yet awaited
	Started     uint32              // workgroups of a dispatch that are running
	SumsTaken   uint32              // as Taken, in a combine's sum
	SumsDone    uint32              // workgroups that have ended theirs
	Voiding     uint32              // workgroups of a combine that have found its batch failed
	_           uint32
	Generation  uint64                // of the job's membership, as the lane knows it
	Dropped     uint64                // tokens that lost an expert to a mask
	SentFlags   [2][MaxNearPEs]uint64 // by the epoch's parity
	SentResults [MaxNearPEs]uint64    // the last combine flag to each PE
	Released    [MaxNearPEs]uint64    // workgroup 0's copy of each Mailbox.Released in host memory
	Delivery    uint64                // epoch<<1, plus 1 if that dispatch's rows go straight to their experts
	Queued      [MaxNearPEs]uint32    // results to that PE may still be in its ring
	BlocksDone  [MaxNearPEs]uint32
	PiecesDone  [MaxNearPEs][MaxChunks]uint32

	// A saved routing has all from here up to Lane.Routes.
	Origin uint64 // names the dispatch, alike on every PE
	Form   uint32
	Void   uint32         // the batch failed on every PE
	Owed   [MaxPEs]uint32 // result rows that go back to each PE
}

// Shape is an exchange's geometry.
type Shape struct {
	Experts          uint32
	TopK             uint32
	Choices          uint32 // that route a token: TopK, or under a mask the PEs
	MaxTokens        uint32
	Capacity         uint32 // rows that a PE can receive
	Alignment        uint32
	ExpertRows       uint32 // that every expert takes, if fixed
	InboxRows        uint32 // result rows that one PE can push to another, or across machines 0 if runs lie end to end
	InputBytes       uint32 // of a row as the caller gives it
	RowBytes         uint32 // of a row on the wire, padded to 16
	ScaleBytes       uint32
	ResultBytes      uint32 // of a result on the wire
	OutputBytes      uint32 // of a result as the caller gives it, and of a token's output
	PackResults      uint32 // results travel as packed FP8 rows
	ReturnBytes      uint32 // of a row in an inbox: from another machine, by rank, its weights follow it
	Quantize         uint32
	PowerOfTwo       uint32 // scales are rounded up to one
	CanOverflow      uint32 // a batch may need more than Capacity
	Maskable         uint32 // PEs may be masked
	ChunkRows        uint32 // in the first chunk of a segment of rows
	ResultChunkRows  uint32 // the same of results
	StagedResultRows uint32 // that Lane.StagedResults holds, or 0 if packets read Lane.Results

	// The first LargePEs hold SmallShare+1 experts and the rest SmallShare.
	// A reciprocal is 2^24 over the share, rounded up.
	SmallShare       uint32
	LargePEs         uint32
	SmallReciprocal  uint32
	LargeReciprocal  uint32
	ChoiceReciprocal uint32 // 2^31 over Choices, rounded up
}

// Lane locates a lane's buffers: heap offsets first, then private addresses.
// R is the PEs, M the most tokens, K top-k, E the experts, L the local experts.
type Lane struct {
	Mail          uint64 // [R]Mailbox
	ExpertCounts  uint64 // [2][R][E] count words
	LandRows      uint64 // [R][M] rows
	LandScales    uint64
	LandIDs       uint64 // [R][M][K] ids, or routes in the expert layout
	LandWeights   uint64
	LandTokens    uint64 // [R][M] each row's index on its source, or 0 if none is wanted
	Rows          uint64 // [Capacity]; the landing region in the rank layout
	Scales        uint64
	Results       uint64 // [Capacity] result rows
	Inbox         uint64 // [R][InboxRows] pushed result rows
	ResultWeights uint64 // [Capacity][K], in the rank layout
	Counts        uint64 // [R], or [L] in the expert layout
	Offsets       uint64 // the same
	RowExperts    uint64 // [Capacity]
	RowTokens     uint64 // [Capacity], with LandTokens
	SourceCounts  uint64 // [R][L], with LandTokens

	State         uint64 `c:"LaneState*"`
	Staging       uint64 `c:"u8*"`    // [R][M] rows
	StagedScales  uint64 `c:"u8*"`    // [R][M]
	StagedResults uint64 `c:"u8*"`    // [Shape.StagedResultRows]
	Routes        uint64 `c:"u32*"`   // [M][Choices], in the order of the sum
	Weights       uint64 `c:"float*"` // [M][K], beside the routes
	Places        uint64 `c:"u32*"`   // [M][K] a token's place among this PE's for that expert
	PullRows      uint64 `c:"u32*"`   // [E] this PE's first row at the expert's PE
	PushRows      uint64 `c:"u32*"`   // [E] the same in the inbox
	SegmentRows   uint64 `c:"u32*"`   // [R][L] each source's first row
	SegmentLens   uint64 `c:"u32*"`   // [R][L]
	Routed        uint64 `c:"i32*"`   // [M][Choices] ids that a pass has made
}

// Pieces says how a row is cut, so that a piece fits a wave's tile and a small
// batch still keeps every wave busy.
type Pieces struct {
	Count      uint32
	Bytes      uint32
	ScaleBytes uint32
}

// IDs is an array of expert ids.
type IDs struct {
	Words uint64 `c:"const u32*"`
	Wide  uint32 // 1 if an id has two words
	_     uint32
}

// ScaleLayout says where word w of row r goes, counting in words:
// r/BlockRows*BlockWords + r%BlockRows*RowWords + w*ColumnWords.
type ScaleLayout struct {
	BlockRows   uint32 // 0 leaves scales as they travelled
	BlockWords  uint32
	RowWords    uint32
	ColumnWords uint32
	Packed      uint32 // a word takes the exponents of four scales
	_           uint32
}

// DispatchArgs are the dispatch kernels' arguments.
type DispatchArgs struct {
	Rows     uint64 `c:"const u8*"`
	Scales   uint64 `c:"const u8*"`
	IDs      IDs    // [Tokens][Choices]: where tokens go
	Metadata IDs    // [Tokens][TopK]: what the rank layout's receivers see, if any
	Weights  uint64 `c:"const float*"` // if any
	Load     uint64 `c:"u32*"`         // [L] counters for the expert layout, if any
	Counts   uint64 `c:"u32*"`         // [L] for a copy of that layout's counts, if any
	// FirstSpan, if set, is how many tokens are scanned before any row leaves: a multiple of 64.
	FirstSpan uint32
	Tokens    uint32
	Phases    uint32
	Refused   uint32 // the host found the tokens unusable
	// CountsWaitNs is how long a send by expert waits for its peers' counts, which let it store
	// rows straight to their experts. Without them the rows land, and the receivers copy them all.
	CountsWaitNs uint32
	Tag          uint32
	Send         Pieces
	Expand       Pieces
	ScaleLayout  ScaleLayout // of the rows by expert
	Shape        Shape
	Lane         Lane
	FaultSink    FaultSink
	Context      Context
}

// CombineArgs are the combine kernels' arguments.
type CombineArgs struct {
	Out        uint64 `c:"u8*"`
	Weights    uint64 `c:"const float*"`
	IDs        IDs    // [Tokens][TopK] as they are now, if the caller may have dropped choices
	Results    uint64 `c:"const u8*"` // the caller's, or null if they are in the lane
	ResultRows uint32 // that Results holds
	Compact    uint32 // Results has no gaps between the sources' rows
	Tokens     uint32
	Phases     uint32
	Send       Pieces
	Sum        Pieces
	Evict      uint32 // results are better dropped from the cache once read
	Direct     uint32 // no wave has a second piece, so the tiles would only add latency
	SharesOut  uint32 // waves take pieces of the sum as they come to them
	Indirect   uint32 // IDs did not name the experts themselves, so only their signs count
	Shape      Shape
	Lane       Lane
	FaultSink  FaultSink
	Context    Context
}

// A pass is a kernel that runs before or after a dispatch or a combine, so that
// those stay lean for callers who need none.
const (
	PassPlace   = iota // turns logical ids into replicas
	PassFilter         // only drops the ids of masked PEs, as these all do
	PassMask           // turns a mask into ids
	PassRepeat         // turns a saved routing into ids
	PassArrange        // lays out what a dispatch received
	PassCollect        // copies in the caller's results, or packs them
	PassSumWeights
	PassSave
	PassDecline // stands in for a combine that was refused
	PassLeave   // breaks the lane
	PassRelease // awaits the release of the last batch, ahead of a send
	PassReopen
	PassResume

	// RoutingHeader bytes start a saved routing. They hold its stamp.
	RoutingHeader = 16
)

// What only an exchange reports. These follow the faults of a Status.
const (
	FaultLogicalID    = iota + 32 // Token has the id Value, and there are PE logical experts
	FaultNoReplica                // Token's logical expert Value has no usable replica
	FaultRouting                  // a saved routing is not one
	FaultMixed                    // PE resumed another batch
	FaultShortRows                // the caller's buffers have too few rows for Value
	FaultShortResults             // the same of results
	FaultTag                      // dispatch number Value has the tag Token here, and Other on PE
	FaultDeclined                 // PE's results were refused
	FaultSkipped                  // PE has begun the dispatch after number Value, without this combine
	FaultChangedID                // Token has the id Value at the combine, and had another at the dispatch
)

// Flat locates arrays that have a batch's rows. Any may be missing.
type Flat struct {
	Rows     uint64 `c:"u8*"`
	Scales   uint64 `c:"u8*"`
	IDs      uint64 `c:"u8*"`
	Weights  uint64 `c:"u8*"`
	Sources  uint64 `c:"u8*"`
	Capacity uint32
	Compact  uint32 // the rows have no gaps between them
}

// PassArgs are the pass kernel's arguments.
type PassArgs struct {
	Op        uint32
	ByExpert  uint32
	Tokens    uint32
	Logical   uint32 // experts in Table
	Width     uint32 // replicas of each
	KeptBytes uint32 // of a saved routing, before its routes
	Refused   uint32 // the host has said why the routing is unusable
	_         uint32
	Stamp     uint64 // tells a routing of this shape and form from other bytes
	IDs       IDs
	Table     uint64 `c:"u8*"` // replicas, a mask or a saved routing
	Load      uint64 `c:"u32*"`
	Flat      Flat
	Scales    ScaleLayout
	Shape     Shape
	Lane      Lane
	FaultSink FaultSink
	Context   Context
}

// Geometry is how a code object's kernels want to be launched. It differs
// between GPUs, so the object reports it.
type Geometry struct {
	WaveSize    uint32
	TileBytes   uint32
	Threads     uint32 // in a workgroup, whose waves each own a tile
	SharedBytes uint32 // its dynamic shared memory
}
