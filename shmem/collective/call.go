package collective

import (
	"fmt"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Type is the type of a call's elements.
type Type uint32

// The types.
const (
	Float32  Type = abi.TypeFloat32
	BFloat16 Type = abi.TypeBFloat16
	Float16  Type = abi.TypeFloat16
	Byte     Type = abi.TypeByte // anything that is only moved, and never in low precision
)

func (t Type) bytes() int64 { return [...]int64{Float32: 4, BFloat16: 2, Float16: 2, Byte: 1}[t] }

func (t Type) String() string { return name(t, "Type", "Float32", "BFloat16", "Float16", "Byte") }

// Op is a reduction. A NaN in any member's element gives a NaN.
type Op uint32

// The reductions.
const (
	Sum Op = abi.ReduceSum
	Avg Op = abi.ReduceAvg // the sum, divided by the number of members before it is rounded
	Min Op = abi.ReduceMin
	Max Op = abi.ReduceMax
)

func (op Op) String() string { return name(op, "Op", "Sum", "Avg", "Min", "Max") }

func name[T ~uint32](value T, kind string, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return fmt.Sprintf("%s(%d)", kind, uint32(value))
}

type kind uint32

const (
	refused kind = iota // stands in for a call with bad arguments, so that no member waits for it
	barrier
	allReduce
	reduceScatter
	allGather
	allToAll
	allToAllV
	broadcast
	reduce
	gather
	scatter
)

func (k kind) String() string {
	return name(k, "call", "refused", "Barrier", "AllReduce", "ReduceScatter", "AllGather", "AllToAll", "AllToAllV", "Broadcast", "Reduce", "Gather", "Scatter")
}

func (k kind) reduces() bool { return k == allReduce || k == reduceScatter || k == reduce }

func (k kind) hasRoot() bool { return k >= broadcast }

// algorithm is how a call moves its data. The header of the same name in src/ explains each.
type algorithm uint32

const (
	flat algorithm = iota
	staged
	direct
	lowPrecision // staged or puts, as FP8
	puts
	packets
)

// signature is what all members' calls must share, beside their length.
type signature struct {
	kind      kind
	typ       Type
	op        Op
	root      int
	algorithm algorithm
}

func (s signature) word() uint64 {
	return uint64(s.kind) | uint64(s.typ)<<4 | uint64(s.op)<<6 | uint64(s.root)<<8 | uint64(s.algorithm)<<16
}

// describe formats a call from its summary, which has the signature's word above the chunk's length.
func describe(summary uint64) string {
	word := summary >> abi.HeaderBits
	s := signature{kind(word & 15), Type(word >> 4 & 3), Op(word >> 6 & 3), int(word >> 8 & 255), algorithm(word >> 16)}
	text := fmt.Sprintf("%v(%d %v", s.kind, int64(summary&headerMask)/s.typ.bytes(), s.typ)
	switch s.kind {
	case refused:
		return "a collective with bad arguments (its own error says why)"
	case barrier:
		return "Barrier()"
	case allToAllV:
		return fmt.Sprintf("AllToAllV(%v)", s.typ)
	case reduceScatter, allGather, allToAll, gather, scatter:
		text += " a member"
	}
	if s.kind.hasRoot() {
		text += fmt.Sprintf(", root %d", s.root)
	}
	whyStaged := ", outside the heap)"
	if s.kind.reduces() {
		text, whyStaged = text+", "+s.op.String(), ", outside the heap or unaligned)"
	} else if s.kind == allToAll {
		whyStaged = ", outside the heap or in place)"
	}
	if s.kind > broadcast {
		whyStaged = ")"
	}
	return text + [...]string{flat: ")", staged: whyStaged, direct: ", in the heap)", lowPrecision: ", as FP8)", puts: ")", packets: whyStaged}[s.algorithm]
}

// header describes a call to the other members. Its words are abi.HeaderCall and the rest.
type header = [abi.HeaderWords]uint64

const headerMask = 1<<abi.HeaderBits - 1

// call is a checked call, with the plan that either back end follows.
type call struct {
	signature
	dst, src shmem.Buffer
	// chunk is how many bytes a member takes from, or gives to, one other member.
	chunk  int64
	header header

	flat   flatPlan
	direct directPlan
	staged stagedPlan
}

// flatPlan stages parts chunks of src, and reads chunk part of sources members from rank first on.
type flatPlan struct{ parts, part, first, sources int }

// directPlan either reduces bytes of the members' sources from srcAt on, or pushes bytes from rank*srcAt of its own
// source to each rank. It writes at dstAt in the destinations of the ranks that have a bit in stores or packets. A
// reduction with no such bit writes to the start of its own destination.
type directPlan struct {
	bytes, srcAt, dstAt int64
	stores, packets     uint64
	throughStaging      bool // packets cannot name the source
}

// stagedPlan sends a range of src to each rank, and collects a range of dst from each.
type stagedPlan struct {
	sends, receives []abi.Range
	longest         int64
	collect         uint32

	// shared says that, across machines, a round begins with one message for all. It is the range sent to oneself.
	shared bool
	slice  int64 // the bytes that this member reduces or passes on
}

// isTree says that a round of puts has two steps: the first scatters slices, and the second shares them.
func (p *stagedPlan) isTree() bool { return p.collect == abi.CollectPeers && !p.shared }

// output returns what the call writes, which is NaN if it fails. A broadcast's root only reads.
func (c *call) output(rank int) shmem.Buffer {
	if c.kind == broadcast && c.root == rank {
		return shmem.Buffer{}
	}
	return c.dst
}

func (c *call) reduction() uint32 {
	// A flat call with no sources only stages its input.
	if c.kind.reduces() && (c.algorithm != flat || c.flat.sources > 0) {
		return uint32(c.op)
	}
	return abi.ReduceNone
}
