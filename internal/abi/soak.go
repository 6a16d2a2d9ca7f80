package abi

// The steps of a soak's round, around its dispatch and combine.
const (
	SoakMake    = iota // after a random delay, makes the tokens and poisons the output
	SoakExperts        // after another, checks the received rows and writes their results
	SoakCheck          // checks the output
)

// SoakArgs are the soak kernel's arguments.
type SoakArgs struct {
	Rows        uint64 `c:"unsigned short*"`
	IDs         uint64 `c:"i32*"`
	Weights     uint64 `c:"float*"`
	Out         uint64 `c:"unsigned short*"`
	Received    uint64 `c:"const unsigned short*"`
	ReceivedIDs uint64 `c:"const i32*"`
	Results     uint64 `c:"unsigned short*"`
	Wrong       uint64 `c:"u64*"`

	Key      uint32 // differs in every round
	Step     uint32
	DelayNs  uint32
	Me       uint32
	Tokens   uint32
	Capacity uint32
	Hidden   uint32
	Experts  uint32
	Share    uint32 // experts on each PE
	TopK     uint32
	ByExpert uint32
	_        uint32
}
