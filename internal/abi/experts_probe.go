package abi

// ProbedTile is some rows that one workgroup of the experts' probe serves.
type ProbedTile struct {
	Row, Rows uint32
	Counter   uint32 // the index of their row tile, or of the caller's counter
	Signal    uint32 // what it adds to that
}

// ExpertsProbeArgs are the arguments of the kernel that plays the experts in tests of row tiles.
type ExpertsProbeArgs struct {
	Tiles                             uint64 `c:"RowTiles*"`         // if the layout has any
	Work                              uint64 `c:"const ProbedTile*"` // ends with one that has no rows
	Rows                              uint64 `c:"const u8*"`
	Scales                            uint64 `c:"const u8*"`
	SeenRows                          uint64 `c:"u8*"` // these two get what had arrived when the wait ended
	SeenScales                        uint64 `c:"u8*"`
	Given                             uint64 `c:"const u8*"` // the results to write
	Results                           uint64 `c:"u8*"`       // where to write them, or null for their return addresses
	Counters                          uint64 `c:"u32*"`      // the caller's, or null for those of Tiles
	DelayNs                           uint64 // before each write
	RowBytes, ScaleBytes, ResultBytes uint32
	_                                 uint32
}
