package collective

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// AllReduce reduces the members' src into each one's dst, which is as long, and may be src.
func (c *Communicator) AllReduce(stream shmem.Stream, dst, src shmem.Buffer, typ Type, op Op) error {
	return c.run(stream, signature{kind: allReduce, typ: typ, op: op}, dst, src, nil, nil)
}

// ReduceScatter reduces the members' src, which has a chunk for each rank, and gives each its
// chunk in dst. dst may be that chunk of src.
func (c *Communicator) ReduceScatter(stream shmem.Stream, dst, src shmem.Buffer, typ Type, op Op) error {
	return c.run(stream, signature{kind: reduceScatter, typ: typ, op: op}, dst, src, nil, nil)
}

// AllGather fills dst with the members' src, in rank order. src may be this member's chunk of dst.
func (c *Communicator) AllGather(stream shmem.Stream, dst, src shmem.Buffer, typ Type) error {
	return c.run(stream, signature{kind: allGather, typ: typ}, dst, src, nil, nil)
}

// AllToAll sends each rank its chunk of src, and fills dst with what the ranks send. dst may be src.
func (c *Communicator) AllToAll(stream shmem.Stream, dst, src shmem.Buffer, typ Type) error {
	return c.run(stream, signature{kind: allToAll, typ: typ}, dst, src, nil, nil)
}

// AllToAllV is an AllToAll whose chunks differ: receives and sends have the number of elements from
// and to each rank, packed in rank order at the start of dst and src. dst may be src if the two are equal.
func (c *Communicator) AllToAllV(stream shmem.Stream, dst, src shmem.Buffer, typ Type, receives, sends []int64) error {
	return c.run(stream, signature{kind: allToAllV, typ: typ}, dst, src, receives, sends)
}

// Broadcast copies the buffer of the member with rank root to the others'.
func (c *Communicator) Broadcast(stream shmem.Stream, buffer shmem.Buffer, typ Type, root int) error {
	return c.run(stream, signature{kind: broadcast, typ: typ, root: root}, buffer, buffer, nil, nil)
}

// Reduce reduces the members' src into the dst of the member with rank root, which may be src. The others' dst is ignored.
func (c *Communicator) Reduce(stream shmem.Stream, dst, src shmem.Buffer, typ Type, op Op, root int) error {
	return c.run(stream, signature{kind: reduce, typ: typ, op: op, root: root}, c.onRoot(dst, root), src, nil, nil)
}

// Gather fills the dst of the member with rank root with the members' src, in rank order. The others' dst is ignored.
// The root's src may be its chunk of dst.
func (c *Communicator) Gather(stream shmem.Stream, dst, src shmem.Buffer, typ Type, root int) error {
	return c.run(stream, signature{kind: gather, typ: typ, root: root}, c.onRoot(dst, root), src, nil, nil)
}

// Scatter fills each member's dst with its chunk of the src of the member with rank root. The others' src is ignored.
// The root's dst may be its chunk of src.
func (c *Communicator) Scatter(stream shmem.Stream, dst, src shmem.Buffer, typ Type, root int) error {
	return c.run(stream, signature{kind: scatter, typ: typ, root: root}, dst, c.onRoot(src, root), nil, nil)
}

func (c *Communicator) onRoot(b shmem.Buffer, root int) shmem.Buffer {
	if c.rank != root {
		return shmem.Buffer{}
	}
	return b
}

// Barrier waits until every member has called it. Unlike shmem's barriers, it completes no puts.
func (c *Communicator) Barrier(stream shmem.Stream) error {
	return c.run(stream, signature{kind: barrier}, shmem.Buffer{}, shmem.Buffer{}, nil, nil)
}

// Refuse stands in for a call whose arguments a layer above has refused. The other members' call then fails with a
// mismatch and does not wait, and their next call pairs with this member's next. The methods above do this themselves
// when they refuse arguments.
func (c *Communicator) Refuse(stream shmem.Stream) error {
	err := c.run(stream, signature{kind: refused}, shmem.Buffer{}, shmem.Buffer{}, nil, nil)
	if _, expected := errors.AsType[*shmem.MismatchError](err); expected {
		return nil
	}
	return err
}

// SetTag gives this member's later calls a tag, such as a layer's number. It is 0 at first.
// Members whose calls differ in tag all get a [shmem.MismatchError]. A graph keeps the tags of its capture.
func (c *Communicator) SetTag(tag uint32) { c.tag.Store(tag) }

func (c *Communicator) run(stream shmem.Stream, s signature, dst, src shmem.Buffer, receives, sends []int64) error {
	if err := c.life.Enter(); err != nil {
		return err
	}
	defer c.life.Leave()
	c.turn.Lock()
	defer c.turn.Unlock()
	if err := c.takesCalls(); err != nil {
		return err
	}
	next := &c.call
	*next = call{signature: s, dst: dst, src: src, staged: stagedPlan{sends: next.staged.sends[:0], receives: next.staged.receives[:0]}}
	refusal := c.check(next, receives, sends)
	if refusal != nil {
		*next, refusal = call{}, fmt.Errorf("collective: %v: %w", s.kind, refusal)
	}
	status, err := c.start(stream)
	if err != nil && !c.capturing(stream) {
		// The stream was refused, here or by the driver. A refusal on the PE's own stream keeps the members in step.
		*next = call{}
		_, _ = c.start(c.pe.Stream()) // the first error says more
	}
	if status.Fault != 0 {
		err = c.explain(status)
	}
	if c.config.Elastic {
		return cmp.Or(refusal, err) // an excluded PE goes on alone
	}
	return cmp.Or(c.info.Excluded(), refusal, err)
}

func (c *Communicator) takesCalls() error {
	err := c.life.Usable()
	if err == nil && c.rank < 0 {
		return fmt.Errorf("collective: PE %d is not in the team %+v: only its members make calls", c.info.Me, c.config.Team)
	}
	return err
}

// start plans the current call and runs it. After an error, the other members have seen nothing of it.
func (c *Communicator) start(stream shmem.Stream) (abi.Status, error) {
	if c.gpu != nil {
		if err := c.gpu.CheckStream(stream); err != nil {
			return abi.Status{}, err
		}
	}
	c.plan(&c.call)
	return c.runner.run(stream, &c.call)
}

// capturing says that calls on stream are only recorded in a graph, so no member is waiting for them yet.
func (c *Communicator) capturing(stream shmem.Stream) bool {
	capturing, err := c.gpu.Device.Capturing(stream)
	return capturing && err == nil
}

// check refuses bad arguments. It finds the call's chunk or, for AllToAllV, its ranges.
func (c *Communicator) check(call *call, receives, sends []int64) error {
	switch {
	case call.typ > Byte:
		return fmt.Errorf("the type is %v: use one from Float32 to Byte", call.typ)
	case call.op > Max:
		return fmt.Errorf("the reduction is %v: use one from Sum to Max", call.op)
	case call.kind.reduces() && call.typ == Byte:
		return errors.New("bytes cannot be reduced: use Float32, BFloat16 or Float16")
	case call.root < 0 || call.root >= c.Size():
		return fmt.Errorf("the root is %d: use a rank from 0 to %d", call.root, c.Size()-1)
	}
	if err := cmp.Or(c.checkMemory("the destination", call.dst), c.checkMemory("the source", call.src)); err != nil {
		return err
	}
	if call.kind == allToAllV {
		return c.checkRanges(call, receives, sends)
	}
	dstParts, srcParts := c.parts(call.signature)
	name, bytes, parts := "source", call.src.Len(), srcParts
	if srcParts == 0 {
		name, bytes, parts = "destination", call.dst.Len(), dstParts
	}
	if call.chunk = bytes / parts; bytes%(parts*call.typ.bytes()) != 0 {
		return fmt.Errorf("the %s has %d bytes: give a multiple of %d, for whole elements of %v in each of its %d chunks",
			name, bytes, parts*call.typ.bytes(), call.typ, parts)
	}
	if call.dst.Len() != dstParts*call.chunk {
		return fmt.Errorf("the destination has %d bytes: give %d, for a source of %d and %d members", call.dst.Len(), dstParts*call.chunk, call.src.Len(), c.Size())
	}
	// In place, the shorter buffer is this member's chunk of the longer.
	inPlace := int64(cmp.Compare(srcParts, dstParts)*c.rank) * call.chunk
	if distance := separation(call.dst, call.src); call.dst.Overlaps(call.src) && distance != inPlace {
		return fmt.Errorf("the buffers overlap, with the destination %d bytes from the source: keep them apart, or work in place, at %d", distance, inPlace)
	}
	return nil
}

// parts returns how many chunks a call's buffers have.
func (c *Communicator) parts(s signature) (dst, src int64) {
	all, onRoot := int64(c.Size()), int64(bit(s.root == c.rank))
	switch s.kind {
	case allGather:
		return all, 1
	case reduceScatter:
		return 1, all
	case allToAll:
		return all, all
	case reduce:
		return onRoot, 1
	case gather:
		return onRoot * all, 1
	case scatter:
		return 1, onRoot * all
	}
	return 1, 1
}

func (c *Communicator) checkMemory(name string, b shmem.Buffer) error {
	switch {
	case b.Len() < 0:
		return fmt.Errorf("%s was sliced past the end of its buffer: check the offset and length given to Slice", name)
	case b.Len() >= 1<<abi.BufferBits:
		return fmt.Errorf("%s has %d bytes: give fewer than %d", name, b.Len(), int64(1)<<abi.BufferBits)
	case b.Len() == 0:
	case c.gpu != nil && b.DevicePtr() == 0:
		return fmt.Errorf("%s is Go memory, which a GPU cannot use: Copy it to a buffer from Alloc", name)
	case c.gpu == nil && shmem.View[byte](b) == nil:
		return fmt.Errorf("%s is GPU memory, but the back end is the CPU: set shmem.Config.Backend to GPU", name)
	}
	if b.Overlaps(c.shared) {
		return fmt.Errorf("%s, of %d bytes, overlaps the communicator's own memory, from which it starts %d bytes: check its address and length",
			name, b.Len(), separation(b, c.shared))
	}
	return nil
}

func (c *Communicator) checkRanges(call *call, receives, sends []int64) (err error) {
	pack := func(ranges []abi.Range, name string, counts []int64, b *shmem.Buffer) []abi.Range {
		if len(counts) != c.Size() {
			err = fmt.Errorf("%s has %d counts: give one for each of the %d members", name, len(counts), c.Size())
		}
		var at int64
		for rank := 0; err == nil && rank < len(counts); rank++ {
			if left := (b.Len() - at) / call.typ.bytes(); counts[rank] < 0 || counts[rank] > left {
				err = fmt.Errorf("%s[%d] is %d: give 0 to %d, the elements left in its buffer", name, rank, counts[rank], left)
			}
			bytes := counts[rank] * call.typ.bytes()
			ranges, at = append(ranges, abi.Range{Offset: uint64(at), Bytes: uint64(bytes)}), at+bytes
		}
		*b = b.Slice(0, at)
		return ranges
	}
	call.staged.sends = pack(call.staged.sends, "sends", sends, &call.src)
	call.staged.receives = pack(call.staged.receives, "receives", receives, &call.dst)
	if err == nil && call.dst.Overlaps(call.src) && (separation(call.dst, call.src) != 0 || !slices.Equal(sends, receives)) {
		err = errors.New("the buffers overlap: keep them apart, or give one buffer and equal counts")
	}
	return err
}

// separation returns how many bytes after src's start dst starts.
func separation(dst, src shmem.Buffer) int64 { return int64(dst.Address() - src.Address()) }

// offsetOf returns where b lies in the PE's heap, if it does.
func (c *Communicator) offsetOf(b shmem.Buffer) (offset int64, inHeap bool) {
	own := c.info.Heaps[c.info.Me]
	offset = int64(c.info.HeapOffset(b.Address()))
	if offset < abi.HeapReserve || offset > own.Len-b.Len() {
		return 0, false
	}
	return offset, true
}
