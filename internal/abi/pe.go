// Package abi defines, once, every layout and constant that Go and device code share. The gen command renders them as
// C++, with an assertion for each offset, so run `make kernels` after any change here.
//
// A field tagged `c:"T*"` is an address as the device sees it.
package abi

//go:generate go run ./gen

const (
	MaxPEs = 256
	// MaxNearPEs bounds the PEs of one machine, which have consecutive numbers and share memory.
	MaxNearPEs = 64

	// SlotBytes is the unit in which a ring is reserved. A ring slot holds one COPY, one ATOMIC or two FENCE packets,
	// so no packet straddles the ring's end.
	SlotBytes = 32
	// MaxCopyBytes is the longest COPY that every SDMA 4.4 driver allows.
	MaxCopyBytes = 0x3FFFE0

	// MaxRegions bounds the ranges of local memory that a PE's packets can name.
	MaxRegions = 32
	// A put from any other memory goes through one of StagingSlots buffers of StagingSlotBytes. Each remote PE's ring
	// has as many of its own, of Context.RemoteBufferBytes, after its packets.
	StagingSlots     = 32
	StagingSlotBytes = 1 << 20

	// RemoteHeap is the address that packets give the heap of the remote PE whose ring they are in.
	RemoteHeap = 1 << 62
	// RemoteShortBytes is the longest put to a remote PE that is always staged, which frees its source at once.
	RemoteShortBytes = 4096
	// RemoteDroppedWord is the index, from a remote ring's read pointer, of a word that is set once its PE is excluded.
	RemoteDroppedWord = 1
	// RemoteWithdrawalWord is the index, in words from a remote ring's doorbell, of its Withdrawal.
	RemoteWithdrawalWord = 1
	// WordPacket is the operation of the one packet that SDMA lacks, for a remote PE's atomics.
	WordPacket = 0x7F

	// NoCrossover, in Context.Crossovers, says that no segment on a link becomes packets.
	NoCrossover = 0xFFFFFFFF

	// HeapReserve is the space at the start of each heap for the words of team barriers, and then ExcludedWord.
	// The network proxy uses its last bytes.
	HeapReserve = 4096
	// ExcludedWord is the offset of the word that survivors set in the heap of a PE which they exclude.
	ExcludedWord = 8 * MaxPEs
)

// The times that decide when a wait gives up.
const (
	// HealthyWaitNs is how long a wait that can do without its PE lasts before it reads whether that is excluded.
	HealthyWaitNs = 20_000
	// LongWaitNs is how long a wait lasts before it starts to read its PE's Liveness.
	LongWaitNs = 50_000_000
	// ClockSlackNs is how far Liveness.Clock may lag a wait's own time: LongWaitNs, plus the clock's steps.
	ClockSlackNs = 125_000_000
	// DeathGraceNs is a grace period. A PE's death ends a wait only when both are at least this old.
	DeathGraceNs = 200_000_000
	// ElasticTimeouts is how many timeouts an elastic wait may last, if its PE is alive and itself waiting.
	ElasticTimeouts = 3
)

// Comparisons of a wait, numbered as in rocSHMEM.
const (
	Equal = iota
	NotEqual
	Greater
	GreaterEqual
	Less
	LessEqual
)

// Operations on a signal word, numbered as in rocSHMEM.
const (
	SignalSet = iota
	SignalAdd
)

// The host's operations on a word.
const (
	AtomicAdd = iota
	AtomicAnd
	AtomicOr
	AtomicXor
	AtomicSet
	AtomicRead
	AtomicCompareSwap
)

// The faults that a Status can report. The comments name its fields.
const (
	FaultTimeout      = iota + 1 // PE did not answer
	FaultQueue                   // the queue to PE did not drain
	FaultBadID                   // Token has the expert id Value
	FaultPeerRejected            // PE's input to the batch was rejected
	FaultCapacity                // PE needs Value rows
	FaultBatchFailed             // a combine of a batch that failed
	FaultBroken                  // a call on a slot that has lost a peer
	FaultPeerAborted             // PE aborted while its results were being read; in a collective, Value is the abort word
	FaultOrder                   // graphs replayed a slot's calls out of order
	FaultWordsTimeout            // a wait on several words timed out
	FaultMismatch                // collective number Token was the call Value here, and Other on PE
	FaultCounts                  // an all-to-all expected Value bytes from PE, which sent Other
)

// Status is a fault record in pinned host memory, so that the host reads it
// without synchronising. The device fills it only while Posted equals Taken.
type Status struct {
	Posted uint32 // records written by the device
	Taken  uint32 // records read by the host
	Missed uint32 // set when a fault found the record in use
	Fault  uint32
	PE     int32
	Token  int32
	Value  int64
	Other  int64     // a second value, for the few faults that need one
	Tags   [2]uint32 // of mismatched calls: this PE's, and then PE's

	FailsStream uint32 // a kernel that reports must then trap
	Logged      uint32 // set once the host has logged why, and aborted the job
}

// FaultSink is what a kernel needs to fill a Status.
type FaultSink struct {
	Status uint64 `c:"Status*"`
	Claims uint64 `c:"u32*"` // in device memory: elects the thread that writes
}

// Queue is the producers' side of one SDMA ring. Cursors count bytes and only grow.
type Queue struct {
	Ring      uint64 `c:"u8*"`
	ReadPtr   uint64 `c:"u64*"`
	WritePtr  uint64 `c:"u64*"`
	Doorbell  uint64 `c:"u64*"`
	RingBytes uint64
	Reserved  uint64
	Committed uint64
	Drained   uint64 // a recent *ReadPtr, which is slow to read
}

// Losses records what a ring may have failed to carry. A loss fails every quiet until the host has been told of it.
type Losses struct {
	Abandoned   uint64 // bytes reserved by producers that gave up; bit 0 is set if one gave up before reserving
	Gets        uint64 // gets started from a remote PE
	GetsChecked uint64 // how many of those a quiet has seen answered
	Withdrawing uint64 // a lock for the ring's Withdrawal
}

// Withdrawal asks the proxy of a remote ring to stop using a range of local memory for the packets submitted so far. A
// kernel asks after a timeout, because its caller may then reuse that memory.
type Withdrawal struct {
	Asked uint64 // counts the requests
	Done  uint64 // counts the requests that the proxy has served
	Base  uint64
	Bytes uint64
}

// Liveness is what a PE's host tells its long waits, in pinned host memory.
type Liveness struct {
	Clock       uint64 // nanoseconds for which the process has run, and not been stopped
	Lost        uint64 // bit p: the process of near PE p has ended, and that PE is not excluded
	Excluded    uint64 // nonzero once this PE is excluded or dead
	Interrupted uint64 // waits that were long by this time have outlasted a Ctrl-C
	Stuck       uint64 // set by such a wait, to have the host abort the job

	Skipped      [MaxPEs / 64]uint64 // a bit for each PE that team barriers go on without
	AwaitedSince [MaxPEs]uint64      // the Clock at which an elastic wait for that PE became long, or 0
}

// Traffic counts what a PE has moved over one link.
type Traffic struct {
	StorePuts   uint64
	StoreBytes  uint64
	Packets     uint64
	PacketBytes uint64
}

// Stopwatch counts the time in which at least one thread was waiting for something.
type Stopwatch struct {
	Ns    uint64
	Until uint64 // the clock at the end of what has been counted
}

// Waits counts what a PE has waited for on one link.
type Waits struct {
	Peer     Stopwatch // for the PE at its other end
	Queue    Stopwatch // for its own queue
	RingFull uint64    // submissions that found no room
}

// Region is a range of local memory that packets can name.
type Region struct {
	Base  uint64
	Bytes uint64
}

// StagingSlot says who may fill a staging buffer, and which packet read it last.
type StagingSlot struct {
	Turn   uint64
	Cursor uint64
	PE     uint64
}

// StagingTurns lends a set of staging buffers in turn.
type StagingTurns struct {
	Slots [StagingSlots]StagingSlot
	Next  uint64
}

// Local is a PE's mutable state in device memory.
type Local struct {
	Queues        [MaxPEs]Queue
	Traffic       [MaxPEs]Traffic
	Regions       [MaxRegions]Region
	NearStaging   StagingTurns
	Barriers      [MaxPEs]uint64 // how many this PE has shared with each, on whatever teams
	RegionCount   uint32         // entries of Regions ever used; a freed one has no bytes
	Claims        uint32
	Excluded      uint64 // replaces ExcludedWord if the heap is in host memory, which is slow to read
	Waits         [MaxPEs]Waits
	RemoteStaging [MaxPEs]StagingTurns
	OwnHeap       Region         // which the network proxy reaches, in whatever memory
	Receipts      [MaxPEs]uint64 // the cursor past the latest receipt in each hardware queue
	Losses        [MaxPEs]Losses
}

// Context describes a PE to its kernels. It never changes, so kernels take it by value and read it from constant
// memory. Its arrays and bit sets cover the near PEs, and are indexed by pe - First.
type Context struct {
	Local             uint64 `c:"Local*"`
	Staging           uint64 `c:"u8*"`
	Abort             uint64 `c:"u32*"`       // nonzero ends every wait
	Excluded          uint64 `c:"const u32*"` // nonzero once the others have excluded this PE
	FaultSink         FaultSink
	Threshold         uint64
	TimeoutNs         uint64
	PacketLinks       uint64 // bit p: long puts to PE p become packets
	AtomicLinks       uint64 // bit p: the link to PE p has native atomics
	Me                uint32
	PEs               uint32
	QueueAdds         uint32 // a queue's ATOMIC packet is a true atomic add
	First             uint32 // this machine has Near PEs, from First on
	Near              uint32
	RemoteBufferBytes uint32
	Heaps             [MaxNearPEs]uint64 `c:"u8*"`
	Crossovers        [MaxNearPEs]uint32 // the shortest segment that becomes packets on each link
	Liveness          uint64             `c:"Liveness*"`
	Needs             uint64             // bit p: waits end if the process of PE p does
}

// Team is Size PEs, Stride apart from Start on.
type Team struct {
	Start  uint32
	Stride uint32
	Size   uint32
}

// PESet has a bit for each PE of a job.
type PESet struct {
	Words [MaxPEs / 64]uint64
}

// Add adds pe to the set.
func (s *PESet) Add(pe int) { s.Words[pe/64] |= 1 << (pe % 64) }

// Has says whether pe is in the set.
func (s *PESet) Has(pe int) bool { return s.Words[pe/64]>>(pe%64)&1 != 0 }

// The operations of the kernel behind the host's one-sided calls.
const (
	HostPut = iota
	HostGet
	HostSignal
	HostAtomic
	HostWait
	HostTimedWait // gives up, with no fault, after Expected nanoseconds
	HostQuiet     // of the queues to Peers
	HostBarrier
	HostFinish // ends a transfer of the Bytes at Src, which was a HostPut or HostGet as Mode says
	HostReopen // clears the rings' Losses; with Mode HostGet, also the gets that an exclusion has cut off
)

// HostCall is one of those operations.
type HostCall struct {
	Dst      uint64 `c:"u8*"`
	Src      uint64 `c:"u8*"`
	Word     uint64 `c:"u64*"`
	Bytes    uint64 // to move, or in an atomic's word
	Value    uint64
	Expected uint64
	Peers    PESet
	Op       uint32
	Mode     uint32 // the comparison, or the signal's or atomic's operation
	PE       uint32
	Team     Team
	Fetches  uint32 // the host waits for a result
	_        uint32
}

// HostArgs are the arguments of the kernel that carries out a HostCall.
type HostArgs struct {
	Context Context
	Result  uint64 `c:"u64*"`
	Call    HostCall
}
