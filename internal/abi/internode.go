package abi

// In a job of several machines, a PE packs its tokens for each machine into one message, and
// puts it in the heap of a PE there, the gateway. That machine's PEs take their rows from it.
//
// A message starts with running sums of the source's tokens, by PE or by expert. An entry for
// each token follows: its routes, its index, its ids and weights, its scales and its row.

// NoGateway stands for a source or a machine that is masked.
const NoGateway = 0xFFFFFFFF

// Drop is where a message lies.
type Drop struct {
	Gateway uint32
	Slot    uint32
}

// Roads is what a PE knows of the job's machines. Only the host writes it.
type Roads struct {
	MachineOf [MaxPEs]uint32
	To        [MaxPEs]Drop // of this PE's message, by machine
	From      [MaxPEs]Drop // of each source's message, on this machine
}

// Tally is what one kernel of a dispatch leaves for the next.
type Tally struct {
	FirstBad uint32 // index into the ids
	_        uint32
	Entries  [MaxPEs]uint32     // in this PE's message for each machine
	Arrived  [MaxPEs]uint32     // the low half of each source's flag
	Tokens   [MaxExperts]uint32 // of this PE, for each PE or expert
}

// Internode adds to a Shape and a Lane what several machines need. S is Slots.
type Internode struct {
	Machines  uint32
	Targets   uint32 // PEs, or in the expert layout experts
	Slots     uint32 // messages that a gateway has room for
	Listed    uint32 // routes in an entry
	ByExpert  uint32
	SumsFirst uint32 // a gateway sums its machine's results, and sends one row for each token

	HeaderBytes  uint32
	EntryBytes   uint32
	ScalesAt     uint32 // in an entry
	RowAt        uint32
	MessageBytes uint64

	Messages uint64 // in the heap: [2][S], by the epoch's parity
	Roads    uint64 `c:"const Roads*"`
	Tally    uint64 `c:"Tally*"`
	Outbound uint64 `c:"u8*"`  // [2][Machines] messages on their way out
	Returns  uint64 `c:"u8*"`  // result rows on their way out
	Entries  uint64 `c:"u32*"` // [M][Choices] a token's entry in the message for that choice
	Inlets   uint64 `c:"u32*"` // [R] where this PE's results start in each inbox
	Partials uint64 `c:"u32*"` // [M][Choices] a route to each machine's sum, with SumsFirst
	Relayed  uint64 `c:"u32*"` // [S][E] PullRows of each message's source, with SumsFirst
}

// InternodeDispatchArgs are the arguments of a dispatch's kernels.
type InternodeDispatchArgs struct {
	Batch     DispatchArgs
	Internode Internode
}

// InternodeCombineArgs are the arguments of a combine's kernels.
type InternodeCombineArgs struct {
	Batch     CombineArgs
	Internode Internode
}
