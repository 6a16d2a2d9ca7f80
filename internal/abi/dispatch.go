package abi

const (
	MaxTopK       = 32
	MaxExperts    = 4096
	MaxWorkgroups = 256
	ScaleGroup    = 128

	// A run is cut into about ChunksPerRun packets, and never more than MaxChunks.
	ChunksPerRun = 16
	MaxChunks    = 2 * ChunksPerRun

	// A dispatch flag is epoch<<32 | arrivals<<24 | bits | rows. Arrivals is zero
	// once every workgroup of the source has added its share.
	FlagRows    = 1<<17 - 1
	FlagError   = 1 << 17 // the source refused its tokens
	FlagLanded  = 1 << 18 // the rows are in the source's landing region
	FlagArrival = 1 << 24

	// A combine flag is epoch<<RoundBits | round.
	RoundBits = 20

	// A count word is epoch<<CountBits | count, so it is its own flag.
	CountBits = 17

	// A route is (PE or expert)<<RouteBits | place among this PE's tokens.
	RouteBits = 16
	NoRoute   = 0xFFFFFFFF

	PhaseSend    = 1
	PhaseReceive = 2
)

// Mailbox holds what one source PE tells one lane. Each word has that one writer.
type Mailbox struct {
	Dispatched uint64
	Combined   uint64
	Released   uint64 // the epoch whose rows the source is ready to receive
	Broken     uint64 // the source has given up, and no longer guards its results
	_          [12]uint64
}

// LaneState is a lane's private state. It lives in device memory, so that graph
// replays advance it.
type LaneState struct {
	Epoch    uint64
	Pending  uint32 // sent and not yet received
	Combined uint32 // every peer has begun this batch's combine
	Round    uint32 // combines of this batch
	Tokens   uint32
	Void     uint32 // the batch failed on every PE
	Broken   uint32 // a wait ran out, so the PEs are out of step for good
	Tickets  uint32 // workgroups that have read this state
	UsedRows uint32 // rows of the expert layout that carry an id

	SentFlags  [2][MaxPEs]uint64 // by the epoch's parity
	Owed       [MaxPEs]uint32    // result rows that go back to each PE
	Due        [MaxPEs]uint32    // result rows that come back from each PE
	BlocksDone [MaxPEs]uint32
	PiecesDone [MaxPEs][MaxChunks]uint32
}

// Shape is an exchange's geometry.
type Shape struct {
	Experts      uint32
	TopK         uint32
	MaxTokens    uint32
	Capacity     uint32 // rows that a PE can receive
	Alignment    uint32
	InboxRows    uint32 // result rows that one PE can push to another
	InputBytes   uint32 // of a row as the caller gives it
	RowBytes     uint32 // of a row on the wire, padded to 16
	ScaleBytes   uint32
	ResultBytes  uint32
	Quantize     uint32
	MinChunkRows uint32 // rows that reach the SDMA threshold
	MinPushRows  uint32 // result rows that do

	// The first LargePEs hold SmallShare+1 experts and the rest SmallShare.
	// A reciprocal is 2^24 over the share, rounded up.
	SmallShare       uint32
	LargePEs         uint32
	SmallReciprocal  uint32
	LargeReciprocal  uint32
	ChoiceReciprocal uint32 // 2^31 over TopK, rounded up
}

// Lane locates a lane's buffers: heap offsets first, then private addresses.
// R is the PEs, M the most tokens, K top-k, E the experts, L the local experts.
type Lane struct {
	Mail         uint64 // [R]Mailbox
	ExpertCounts uint64 // [2][R][E] count words
	LandRows     uint64 // [R][M] rows
	LandScales   uint64
	LandIDs      uint64 // [R][M][K] ids, or routes in the expert layout
	LandWeights  uint64
	Rows         uint64 // [Capacity]; the landing region in the rank layout
	Scales       uint64
	Results      uint64 // [Capacity] result rows
	Inbox        uint64 // [R][InboxRows] pushed result rows

	State       uint64 `c:"LaneState*"`
	Staging     uint64 `c:"u8*"`    // [R][M] rows
	Routes      uint64 `c:"u32*"`   // [M][K], in the order of the sum
	Weights     uint64 `c:"float*"` // [M][K], beside the routes
	Places      uint64 `c:"u32*"`   // [M][K] a token's place among this PE's for that expert
	PullRows    uint64 `c:"u32*"`   // [E] this PE's first row at the expert's PE
	PushRows    uint64 `c:"u32*"`   // [E] the same in the inbox
	SegmentRows uint64 `c:"u32*"`   // [R][L] each source's first row
	SegmentLens uint64 `c:"u32*"`   // [R][L]
	Counts      uint64 `c:"u32*"`   // [R], or [L] in the expert layout
	Offsets     uint64 `c:"u32*"`   // [L]
	RowExperts  uint64 `c:"i32*"`   // [Capacity]
}

// Pieces says how a row is cut, so that a piece fits a wave's tile and a small
// batch still keeps every wave busy.
type Pieces struct {
	Count      uint32
	Bytes      uint32
	ScaleBytes uint32
}

// DispatchArgs are the dispatch kernels' arguments.
type DispatchArgs struct {
	Rows     uint64 `c:"const u8*"`
	Scales   uint64 `c:"const u8*"`
	IDs      uint64 `c:"const void*"`
	Weights  uint64 `c:"const float*"`
	Tokens   uint32
	WideIDs  uint32
	Phases   uint32
	Refused  uint32 // the host found the tokens unusable
	Send     Pieces
	Expand   Pieces
	Shape    Shape
	Lane     Lane
	Reporter Reporter
	Context  Context
}

// CombineArgs are the combine kernels' arguments.
type CombineArgs struct {
	Out      uint64 `c:"u8*"`
	Tokens   uint32
	Phases   uint32
	Sum      Pieces
	_        uint32
	Shape    Shape
	Lane     Lane
	Reporter Reporter
	Context  Context
}

// Geometry is how a code object's kernels want to be launched. It differs
// between GPUs, so the object reports it.
type Geometry struct {
	WaveSize    uint32
	TileBytes   uint32
	Threads     uint32 // in a workgroup, whose waves each own a tile
	SharedBytes uint32 // its dynamic shared memory
}
