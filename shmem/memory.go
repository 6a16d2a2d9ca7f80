package shmem

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// Malloc allocates symmetric memory, aligned to 128 bytes. It is collective. Size
// 0 gives the empty Buffer. A full heap gives a *heap.FullError, and stays usable.
func (pe *PE) Malloc(bytes int64) (Buffer, error) {
	return pe.allocate(fmt.Sprintf("Malloc(%d)", bytes), bytes, 0)
}

// Calloc is Malloc of zeros.
func (pe *PE) Calloc(bytes int64) (Buffer, error) {
	b, err := pe.allocate(fmt.Sprintf("Calloc(%d)", bytes), bytes, 0)
	if err != nil {
		return Buffer{}, err
	}
	return pe.keepIfFilled(b, pe.Fill(b, 0))
}

// keepIfFilled ends a call that fills a new block, and frees the block if that failed on any PE. It waits for all PEs,
// so that none puts into a block that is still being filled.
func (pe *PE) keepIfFilled(b Buffer, failure error) (Buffer, error) {
	err := pe.info.FirstFailure(failure)
	if err == nil || b.Len() == 0 {
		return b, err
	}
	offset, _ := pe.symmetric("the block", b)
	pe.info.Blocks.Release(uint64(offset - abi.HeapReserve))
	return Buffer{}, err
}

// Align is Malloc at a multiple of alignment: a power of two from 8 to 4096.
func (pe *PE) Align(alignment, bytes int64) (Buffer, error) {
	return pe.allocate(fmt.Sprintf("Align(%d, %d)", alignment, bytes), bytes, cmp.Or(alignment, -1))
}

func (pe *PE) allocate(call string, bytes, alignment int64) (Buffer, error) {
	if err := pe.collective(call); err != nil {
		return Buffer{}, err
	}
	switch {
	case bytes < 0:
		return Buffer{}, fmt.Errorf("shmem: %s: the size must not be negative", call)
	case alignment < 0 || alignment > abi.HeapReserve:
		// Heaps are mapped at page boundaries, so no offset gives more on every PE.
		return Buffer{}, fmt.Errorf("shmem: %s: give an alignment from 8 to %d", call, abi.HeapReserve)
	case bytes == 0:
		return Buffer{}, nil
	}
	offset, err := pe.info.Blocks.Alloc(uint64(bytes), uint64(alignment))
	if err != nil {
		return Buffer{}, heapError(call, err)
	}
	return pe.block(offset, bytes), nil
}

// Realloc resizes a block, and keeps as many of its first bytes as both sizes have. It is collective. With the empty
// Buffer it is Malloc, and with size 0 it is Free. If it fails, the block is kept. A block that was allocated before a
// PE was excluded always moves, to where that PE's late writes cannot reach it.
func (pe *PE) Realloc(b Buffer, bytes int64) (Buffer, error) {
	switch {
	case b.Len() == 0:
		return pe.Malloc(bytes)
	case bytes == 0:
		return Buffer{}, pe.Free(b)
	}
	old, call, err := pe.agreeOnBlock("Realloc", b, fmt.Sprintf(", %d", bytes))
	if err != nil {
		return Buffer{}, err
	}
	if bytes < 0 {
		return Buffer{}, fmt.Errorf("shmem: %s: the size must not be negative", call)
	}
	oldBytes, _ := pe.info.Blocks.Held(old)
	offset, err := pe.info.Blocks.Resize(old, uint64(bytes))
	if err != nil {
		return Buffer{}, heapError(call, err)
	}
	if offset == old {
		return pe.block(offset, bytes), nil
	}
	kept := min(int64(oldBytes), bytes)
	moved, err := pe.keepIfFilled(pe.block(offset, bytes), pe.Copy(pe.block(offset, kept), pe.block(old, kept)))
	if err == nil {
		pe.info.Blocks.Release(old)
	}
	return moved, err
}

// Free frees a block once every PE has finished its puts. It is collective. A block that was allocated before a PE was
// excluded is not reused until that PE is admitted again, because it may still write to it.
func (pe *PE) Free(b Buffer) error {
	if b.Len() == 0 {
		return pe.collective("Free(nothing)")
	}
	offset, _, err := pe.agreeOnBlock("Free", b, "")
	if err == nil {
		pe.info.Blocks.Release(offset)
	}
	return err
}

// agreeOnBlock begins a call on a block that every PE holds.
func (pe *PE) agreeOnBlock(verb string, b Buffer, rest string) (offset uint64, call string, err error) {
	at, refusal := pe.symmetric("the block", b)
	offset = uint64(at - abi.HeapReserve)
	call = fmt.Sprintf("%s(offset %d%s)", verb, offset, rest)
	if refusal != nil {
		call = verb + "(memory outside the heap)"
	} else if _, held := pe.info.Blocks.Held(offset); !held {
		refusal = fmt.Errorf("shmem: %s: no block starts there: pass a whole buffer from Malloc, and free it only once", call)
		call += ", where it has no block"
	}
	return offset, call, errors.Join(refusal, pe.collective(call))
}

func heapError(call string, err error) error {
	if _, full := errors.AsType[*heap.FullError](err); full {
		return fmt.Errorf("shmem: %s: %w: raise Config.HeapBytes (MOESHMEM_HEAP_SIZE)", call, err)
	}
	return fmt.Errorf("shmem: %s: %w", call, err)
}

func (pe *PE) block(offset uint64, bytes int64) Buffer {
	return Buffer{pe.info.Heaps[pe.info.Me].Slice(abi.HeapReserve+int64(offset), bytes)}
}

// symmetric returns b's offset in this PE's heap, or an error if it lies elsewhere.
func (pe *PE) symmetric(name string, b Buffer) (int64, error) {
	own := pe.info.Heaps[pe.info.Me]
	offset := int64(b.Address() - own.Address())
	if b.Len() == invalidLen {
		return 0, badSlice(name)
	}
	if offset < abi.HeapReserve || offset > own.Len || b.Len() > own.Len-offset {
		return 0, fmt.Errorf("shmem: %s, %d bytes at %#x, is not in the heap of PE %d: take it from this PE's Malloc",
			name, b.Len(), b.Address(), pe.info.Me)
	}
	return offset, nil
}

func badSlice(name string) error {
	return fmt.Errorf("shmem: %s was sliced past the end of its buffer: check the offset and length given to Slice", name)
}

// Ptr returns peer's copy of symmetric memory, for direct loads and stores. It is empty if peer is on another machine.
func (pe *PE) Ptr(b Buffer, peer int) (Buffer, error) {
	offset, err := pe.offsetOn("the buffer", b, peer)
	if err == nil {
		err = pe.guard(func() error { return nil })
	}
	if err != nil || !pe.info.Near(peer) {
		return Buffer{}, err
	}
	return Buffer{pe.info.Heaps[peer].Slice(offset, b.Len())}, nil
}

// Alloc allocates memory that only this PE uses, on its GPU if it has one. It is
// not collective, and its contents are undefined. Long puts from it need no staging.
func (pe *PE) Alloc(bytes int64) (Buffer, error) {
	switch {
	case pe.closed.Load():
		return Buffer{}, ErrClosed
	case bytes < 0:
		return Buffer{}, fmt.Errorf("shmem: Alloc(%d): the size must not be negative", bytes)
	case bytes == 0:
		return Buffer{}, nil
	}
	span, err := pe.endpoint.Alloc(bytes)
	if err != nil {
		return Buffer{}, err
	}
	pe.mu.Lock()
	defer pe.mu.Unlock()
	pe.private[span.Address()] = bytes
	return Buffer{span}, nil
}

// Release completes this PE's puts and frees what Alloc returned. Close does so too.
func (pe *PE) Release(b Buffer) error {
	if err := pe.Quiet(); err != nil || b.Len() == 0 {
		return err
	}
	pe.mu.Lock()
	defer pe.mu.Unlock()
	if pe.private[b.Address()] != b.Len() {
		return fmt.Errorf("shmem: Release of %d bytes at %#x: give it a whole buffer from this PE's Alloc, once", b.Len(), b.Address())
	}
	delete(pe.private, b.Address())
	return pe.endpoint.Release(b.span)
}

// Copy copies all of src to the start of dst, between any kinds of local memory.
// It follows the work on the PE's stream, and returns when it is done.
func (pe *PE) Copy(dst, src Buffer) error {
	if err := errors.Join(pe.checkCopyable("the destination", dst), pe.checkCopyable("the source", src)); err != nil {
		return err
	}
	if dst.Len() < src.Len() {
		return tooShort("Copy", dst, src)
	}
	return pe.whileOpen(func() error { return pe.endpoint.Copy(dst.span.Slice(0, src.Len()), src.span) })
}

// Fill sets every byte of dst to value, and is ordered as Copy is.
func (pe *PE) Fill(dst Buffer, value byte) error {
	if err := pe.checkCopyable("the destination", dst); err != nil {
		return err
	}
	return pe.whileOpen(func() error { return pe.endpoint.Fill(dst.span, value) })
}

func (pe *PE) checkCopyable(name string, b Buffer) error {
	if pe.gpu != nil && b.span.Host != nil && !pe.closed.Load() {
		return nil
	}
	return pe.checkLocal(name, b.span)
}

// checkLocal checks that the PE's own loads and stores can reach s.
func (pe *PE) checkLocal(name string, s endpoint.Span) error {
	switch {
	case pe.closed.Load():
		return ErrClosed
	case s.Len == invalidLen:
		return badSlice(name)
	case s.Len == 0:
	case pe.gpu != nil && s.Device == 0:
		return fmt.Errorf("shmem: %s is Go memory, which a GPU cannot use: Copy it to a buffer from Alloc", name)
	case pe.gpu == nil && s.Host == nil:
		return fmt.Errorf("shmem: %s is GPU memory, but the back end is the CPU: set Config.Backend to GPU", name)
	}
	return nil
}

func tooShort(call string, dst, src Buffer) error {
	return fmt.Errorf("shmem: %s of %d bytes into %d: give a longer destination, or Slice the source", call, src.Len(), dst.Len())
}
