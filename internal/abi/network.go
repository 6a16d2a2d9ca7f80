package abi

// NetworkThreads is the size of the one workgroup that makes a network proxy's accesses.
const NetworkThreads = 256

// AccessCopy is the Op of an Access that is no atomic operation.
const AccessCopy = 0xFF

// Access is a copy, or an atomic operation on a word, that a network proxy needs in its GPU's memory.
type Access struct {
	To       uint64 `c:"u8*"`
	From     uint64 `c:"const u8*"` // of a copy
	Held     uint64 `c:"u64*"`      // gets the word's old value, unless it is null
	Value    uint64
	Expected uint64
	Bytes    uint32
	Op       uint32
}

// NetworkArgs name accesses in pinned memory, which take effect in order.
type NetworkArgs struct {
	Accesses uint64 `c:"const Access*"`
	Count    uint64
}
