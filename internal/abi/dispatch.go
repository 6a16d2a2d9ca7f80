package abi

// A launch does one or both halves of a dispatch or a combine.
const (
	PhaseSend    = 1
	PhaseReceive = 2
	// PhaseAwait is only the waiting of a receive, for a launch of one workgroup before it.
	PhaseAwait = 4
)

// A codec is how a sender turns the caller's row into bytes on the wire.
const (
	CodecCopy          = iota
	CodecFP8           // BF16 to E4M3, with a float32 scale for each ScaleGroup channels
	CodecFP8PowerOfTwo // the same, with each scale rounded up to a power of two
	CodecMXFP8         // BF16 to E4M3, with an exponent byte for each 32 channels
	CodecMXFP4         // BF16 to E2M1, with the same
	CodecNVFP4         // BF16 to E2M1, with an E4M3 scale for each 16 channels, under the caller's global scale
	CodecNVFP4PerToken // the same under a global scale for each row, whose inverse follows the row's scales
)

const (
	// ScaleGroup channels have a whole number of 32-bit words of scales on the wire.
	ScaleGroup = 128

	// SwizzleRows rows of swizzled scales lie together.
	SwizzleRows = 128

	// SmallBatchWords bounds a small batch, which has a bit for each token at each expert and PE.
	SmallBatchWords = 2304

	// AlwaysWait is the DispatchArgs.CountsWaitNs of a send that waits for counts until the timeout.
	AlwaysWait = 0xFFFFFFFF
)

// What only an exchange reports. These follow the faults of a Status.
const (
	FaultLogicalID    = iota + 32 // Token has the id Value, and there are Other logical experts
	FaultNoReplica                // Token's logical expert Value has no usable replica
	FaultHandle                   // the caller's memory holds no handle of this exchange
	FaultMixed                    // PE resumed another batch
	FaultShortRows                // the caller's buffers have Other rows, and need Value
	FaultShortResults             // the caller's results need Value rows
	FaultTag                      // dispatch number Value has the tag Token here, and Other on PE
	FaultDeclined                 // PE's results were unusable
	FaultSkipped                  // PE has begun the dispatch after number Value, without this combine
	FaultUnweighted               // PE sent no weights with its results
	FaultRowMap                   // the caller's map names a row that its results lack
	FaultChangedID                // Token has the id Value at the combine, and had another at the dispatch
)

// Shape is an exchange's geometry.
type Shape struct {
	Experts     uint32
	TopK        uint32
	MaxTokens   uint32
	Capacity    uint32 // rows that a PE can receive
	Alignment   uint32
	ExpertRows  uint32 // that every expert takes, or 0 if each takes what it needs
	InboxRows   uint32 // that one PE's region of an inbox holds
	HandleBytes uint32 // of a BatchState and the tables behind it
	ByExpert    uint32
	Sources     uint32 // each row brings its token's index
	CanOverflow uint32 // a batch may need more than Capacity
	Maskable    uint32 // PEs may be excluded
	Elastic     uint32 // even in the middle of a call
	CountStride uint32 // words between two sources' counts, which may be more than Experts
	Listed      uint32 // ids or routes that travel with a token, which may be more than TopK
	Tag         uint32 // is never 0, and tells apart shapes whose rows lie in different places

	// The first LargePEs hold SmallShare+1 experts, and the rest SmallShare.
	// A reciprocal is 2^24 over the share, rounded up.
	SmallShare      uint32
	LargePEs        uint32
	SmallReciprocal uint32
	LargeReciprocal uint32
}

// Format is what a dispatched row's bytes are.
type Format struct {
	InputBytes uint32 // of a row as the caller gives it
	RowBytes   uint32 // of a row on the wire, padded to 16
	ScaleBytes uint32 // of its scales on the wire
	ChunkRows  uint32 // in the first chunk of a segment that goes as packets
	Codec      uint32
	Shrink     uint32 // the codec makes 2^Shrink bytes of input into one
}

// ResultFormat is the same for a combine's results.
type ResultFormat struct {
	Codec       uint32 // CodecCopy, or CodecFP8 with the scales behind the row
	OutputBytes uint32 // of a result as the caller gives it, and of a token's output
	RowBytes    uint32 // of a result on the wire
	InboxBytes  uint32 // of a row in an inbox: across machines by rank, the row's weights follow it
	ChunkRows   uint32
	StagedRows  uint32 // that Slot.StagedResults holds, or 0 if packets read Slot.Results
}

// Fragments says how a row is cut, so that a fragment fits a wave's tile and a small batch keeps every wave busy.
type Fragments struct {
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

// ScaleLayout says where the receiver puts word w of row r's scales, counting in words:
// r/BlockRows*BlockWords + r%BlockRows*RowWords + w*ColumnWords. If Swizzled, the
// rows of a block are taken SwizzleRows at a time, and row i of those adds i%32*4 + i/32.
type ScaleLayout struct {
	Enabled     uint32 // otherwise scales stay as they travelled
	Packed      uint32 // a word takes the exponents of four scales
	BlockRows   uint32
	BlockWords  uint32
	RowWords    uint32
	ColumnWords uint32
	// Only the kernels of block_scaled.cpp read the rest.
	Swizzled  uint32
	_         uint32
	RowScales uint64 // the heap offset of the array that takes each row's last word, or 0
}

// DispatchArgs are the dispatch kernels' arguments.
type DispatchArgs struct {
	Rows     uint64 `c:"const u8*"`
	Scales   uint64 `c:"const u8*"` // of opaque rows, or NVFP4's global scale
	IDs      IDs    // [Tokens][Choices]: where tokens go
	ShownIDs IDs    // [Tokens][TopK]: the ids that receivers by rank see, if any
	Weights  uint64 `c:"const float*"` // if any
	Load     uint64 `c:"u32*"`         // [L] counters to add to, if any
	Counts   uint64 `c:"u32*"`         // [L] for a copy of the counts, if any

	Tokens           uint32
	Choices          uint32 // that route each token: TopK, or under a mask the PEs
	ChoiceReciprocal uint32 // 2^31 over Choices, rounded up
	Phases           uint32
	Rejected         uint32 // the host found the tokens unusable
	Tag              uint32
	// FirstSpan, if set, is how many tokens are scanned before any row leaves. It is a multiple of 64.
	FirstSpan uint32
	// CountsWaitNs is how long a send by expert waits for its peers' counts, which let it store
	// rows straight to their experts. Without them the receivers copy every row.
	CountsWaitNs uint32

	Send        Fragments
	Place       Fragments
	Region      RecvRegion  // this PE's, in each peer's receive buffer
	ScaleLayout ScaleLayout // of the rows by expert
	Format      Format
	Shape       Shape
	Slot        Slot
	FaultSink   FaultSink
	Context     Context
}

// CombineArgs are the combine kernels' arguments.
type CombineArgs struct {
	Out        uint64 `c:"u8*"`
	Weights    uint64 `c:"const float*"`
	IDs        IDs    // [Tokens][TopK] as they are now, if the caller may have dropped choices
	Results    uint64 `c:"const u8*"` // the caller's, or null if they are in the slot
	ResultRows uint32 // that Results holds
	Compact    uint32 // Results has no gaps between the sources' rows
	Tokens     uint32
	Choices    uint32
	Phases     uint32
	Send       Fragments
	Sum        Fragments
	Evict      uint32 // results are better dropped from the cache once read
	Direct     uint32 // no wave has a second slice, so the tiles would only add latency
	SharesOut  uint32 // waves take slices of the sum as they come to them
	Indirect   uint32 // IDs did not name the experts themselves, so only their signs count
	Float32    uint32 // Out is float32
	Bias       uint64 `c:"const u8*"` // [Tokens] rows that start the sums, if any
	SecondBias uint64 `c:"const u8*"`
	Format     ResultFormat
	Shape      Shape
	Slot       Slot
	FaultSink  FaultSink
	Context    Context
}

// The prologue makes the ids that a dispatch follows. Every form drops those of excluded PEs.
const (
	PrologueFilter = iota // from plain ids
	ProloguePlace         // from logical ids and their replicas
	PrologueMask          // from a mask of PEs
	PrologueRepeat        // from a handle
)

// PrologueArgs are the prologue kernel's arguments.
type PrologueArgs struct {
	Op          uint32
	Tokens      uint32
	Choices     uint32
	Logical     uint32 // experts in Table
	Width       uint32 // replicas of each
	_           uint32
	Fingerprint uint64 // of a handle
	IDs         IDs
	Table       uint64 `c:"u8*"` // replicas, a mask or a handle
	Shape       Shape
	Slot        Slot
	FaultSink   FaultSink
	Context     Context
}

// The epilogue moves data between a slot's buffers and the caller's layout.
const (
	PermuteOut = iota // gives the caller what a dispatch received
	PermuteIn         // takes the caller's results, and quantises them if they travel in FP8
	SumIn             // takes the caller's results by expert, and sums each token's: Arrays.IDs is their map
	SumWeights        // sums the weights that came back with the results
)

// Arrays locates the caller's arrays for a batch's rows. Any may be missing.
type Arrays struct {
	Rows     uint64 `c:"u8*"`
	Scales   uint64 `c:"u8*"`
	IDs      uint64 `c:"u8*"`
	Weights  uint64 `c:"u8*"`
	Sources  uint64 `c:"u8*"`
	Capacity uint32
	Compact  uint32 // the rows have no gaps between them
}

// EpilogueArgs are the epilogue kernels' arguments.
type EpilogueArgs struct {
	Op           uint32
	Tokens       uint32
	Choices      uint32
	ResultRows   uint32 // that Arrays.Rows has, in SumIn
	Weighted     uint32 // weights go with the results, even if there are no rows
	_            uint32
	Load         uint64 `c:"u32*"`
	Arrays       Arrays
	ScaleLayout  ScaleLayout
	Format       Format
	ResultFormat ResultFormat
	Shape        Shape
	Slot         Slot
	FaultSink    FaultSink
	Context      Context
}

// The control kernel changes a slot's state, and moves no rows. It is one workgroup.
const (
	ControlSave    = iota // copies the batch's routing to a handle
	ControlResume         // makes a handle's batch the current one
	ControlReopen         // waits until no peer is reading the results
	ControlDecline        // stands in for a combine whose results were unusable
	ControlAbort          // breaks the slot
	ControlRelease        // waits for the release of the last batch, ahead of a send
)

// ControlArgs are the control kernel's arguments.
type ControlArgs struct {
	Op          uint32
	Tokens      uint32
	Choices     uint32
	Rejected    uint32 // the host has said why the handle is unusable
	ShapeTag    uint32 // tells the shapes of a slot apart, or is 0 if it has only one
	Tag         uint32 // the caller's, in a resume
	Opens       uint32 // the first rendezvous after a dispatch is an opening
	_           uint32
	Fingerprint uint64
	Handle      uint64 `c:"u8*"`
	Shape       Shape
	Slot        Slot
	FaultSink   FaultSink
	Context     Context
}

// Geometry is how a code object's kernels must be launched. It differs between GPUs, so the object reports it.
type Geometry struct {
	WaveSize    uint32
	TileBytes   uint32
	Threads     uint32 // in a workgroup, whose waves each own a tile
	SharedBytes uint32 // its dynamic shared memory
}
