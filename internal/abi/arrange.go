package abi

const (
	// MaxArrangedExperts bounds the local experts that an arrangement can count, as each has counters in shared memory.
	MaxArrangedExperts = 1024
	// MapHeader words start a token's entry in a row map, and one for each choice follows.
	MapHeader = 2
)

// ArrangeArgs are the arguments of the kernel that gives the caller a batch. Any array may be missing.
type ArrangeArgs struct {
	Rows     uint64 `c:"u8*"`
	Scales   uint64 `c:"u32*"`
	IDs      uint64 `c:"i64*"`
	Weights  uint64 `c:"float*"`
	Map      uint64 `c:"u32*"`
	Totals   uint64 `c:"u32*"` // [R], and three of [L]
	Handle   uint64 `c:"u8*"`
	SavedIDs uint64 `c:"i64*"`
	TokenIDs IDs    // of the tokens that this PE sent, which order their sums

	Fingerprint uint64
	Tokens      uint32
	Choices     uint32
	Capacity    uint32 // rows that the arrays have
	MapTokens   uint32 // entries that Map has
	ByExpert    uint32
	Alignment   uint32
	ZeroPadding uint32
	RankStride  uint32 // between the numbers that Map gives to two PEs' first tokens
	RowWords    uint32 // between two rows' scales
	ColumnWords uint32 // between a row's words
	ShapeTag    uint32

	Place     Fragments
	Format    Format
	Shape     Shape
	Slot      Slot
	FaultSink FaultSink
	Context   Context
}
