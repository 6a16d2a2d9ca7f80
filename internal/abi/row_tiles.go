package abi

// RowTiles is what the experts' kernels know of a batch in the tiled layout. It lies in the PE's memory, and never moves.
type RowTiles struct {
	Pending   uint64 `c:"u32*"`       // [row tiles] fragments of rows that have yet to arrive
	Returns   uint64 `c:"u8* const*"` // [Capacity] where each used row's result belongs
	Done      uint64 `c:"u32*"`       // [row tiles] what the experts have added since the dispatch
	TimeoutNs uint64
	Aborted   uint64 // 1 plus a row tile whose wait was given up, or 0
	TileRows  uint64
}
