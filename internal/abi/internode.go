package abi

// In a job of several machines, a PE packs its tokens for each machine into one message, and puts
// it in the heap of one PE there, the gateway. That machine's PEs take their rows from it.
//
// A message starts with running sums of the source's tokens for each target. A record for each
// token follows: its routes, ids and weights, its index, its scales and its row.
//
// A long message leaves in pieces as it is packed, and its flag is raised behind each. Until the last,
// the flag lacks FlagBuffered, and its rows are the records that have come.

// MaxPieces bounds the pieces of a message on a GPU.
const MaxPieces = 16

// WordForOwner, added to a Word packet's AtomicSet, says that no other GPU reads the word or the data that it announces.
const WordForOwner = 0x80

// NoGateway stands for a source or a machine that is excluded.
const NoGateway = 0xFFFFFFFF

// Gateway is where a message lies: in which PE's heap, and in which of its buffers.
type Gateway struct {
	PE     uint32
	Buffer uint32
}

// GatewayTable is what a PE knows of the job's machines. An elastic exchange changes its gateways as it goes.
type GatewayTable struct {
	MachineOf [MaxPEs]uint32
	To        [MaxPEs]Gateway // of this PE's message, by machine
	From      [MaxPEs]Gateway // of each source's message, on this machine
}

// MessageCounts is what one kernel of a dispatch leaves for the next.
type MessageCounts struct {
	FirstBad uint32 // the index of the first bad id
	_        uint32
	Sent     [MaxPEs]uint32            // records in this PE's message to each machine
	Posted   [MaxPEs]uint32            // those of them that left while it was being packed
	Landed   [MaxPEs]uint32            // the rows and FlagBuffered of each source's flag, when the batch was counted
	Received [MaxPEs]uint32            // records in each source's message, once it has been placed
	Tokens   [MaxExperts]uint32        // that this PE has for each target
	Packed   [MaxPEs][MaxPieces]uint32 // fragments of each piece for each machine
}

// Internode adds to a Shape and a Slot what several machines need. B is Buffers.
type Internode struct {
	Machines     uint32
	Targets      uint32 // PEs, or in a layout by expert the experts
	Buffers      uint32 // messages that a gateway has room for
	SumsFirst    uint32 // a gateway sums its machine's results, and sends one row for each token
	PackedInbox  uint32 // results lie end to end in an inbox, in the order of their experts
	PieceRecords uint32 // the fewest in any piece but the last. A message of less than twice that is not cut.
	Listed       uint32 // routes that a record has room for
	Weighted     uint32 // ids and weights that it has room for: as many, or none

	HeaderBytes  uint32
	RecordBytes  uint32
	ScalesAt     uint32 // in a record
	RowAt        uint32
	MessageBytes uint64

	Messages      uint64 // in the heap: [2][B], by the epoch's parity
	Gateways      uint64 `c:"GatewayTable*"`
	Counts        uint64 `c:"MessageCounts*"`
	Outbound      uint64 `c:"u8*"`  // [2][Machines] messages on their way out
	SendBuffer    uint64 `c:"u8*"`  // results on their way out
	RecordIndices uint64 `c:"u32*"` // [M][choices] a token's record in the message for that choice
	InboxOffsets  uint64 `c:"u32*"` // [R] the row where this PE's results start in each packed inbox, or 0
	PartialRoutes uint64 `c:"u32*"` // [M][choices] a route to each machine's sum, with SumsFirst
	RelayedRows   uint64 `c:"u32*"` // [B][E] the FirstRows of each message's source, with SumsFirst

	// With SumsFirst a gateway keeps a relay of each message, so that a batch can be combined after later ones
	// have come. It has the number of records, and then each one's routes and, by expert, weights.
	Relays     uint64 `c:"u8*"` // [B]
	RelayBytes uint32
	RelayWords uint32 // for each record
}

// RelayHeader bytes start a relay.
const RelayHeader = 16

// A gateway sends many sums in chunks. The flag behind each but the last has in its arrivals field how many
// units of sums have come. A unit is MaxTokens/SumUnits rows, rounded up.
const SumUnits = ResultsPushed - 1

// InternodeDispatchArgs are the arguments of a dispatch's kernels.
type InternodeDispatchArgs struct {
	Call      DispatchArgs
	Internode Internode
}

// InternodeCombineArgs are the arguments of a combine's kernels.
type InternodeCombineArgs struct {
	Call      CombineArgs
	Internode Internode

	// Only SumsFirst uses the rest. A long combine then sends and receives in passes, which overlap the network.
	Pass       uint32
	Passes     uint32
	Weighted   uint32 // weights go with the results
	_          uint32
	WeightSums uint64 `c:"float*"`
}

// InternodeControlArgs are the arguments of the kernels that come before a resume and after a save.
type InternodeControlArgs struct {
	Call      ControlArgs
	Internode Internode

	// With SumsFirst these lie in the handle.
	SavedPartialRoutes uint64 `c:"u8*"`
	SavedRelays        uint64 `c:"u8*"`
}
